// Joins the stream to the views.

/** @import { Mode } from "./playback.js" */

import { startActions } from "./actions.js";
import { setToken, token } from "./api.js";
import { renderControls, startControls } from "./controls.js";
import { byId, find, setText } from "./dom.js";
import { renderFigures } from "./figures.js";
import { History } from "./history.js";
import { Playback } from "./playback.js";
import { renderEvents, renderScene } from "./scene.js";
import { RECENT_SEGMENTS, Segments } from "./segments.js";
import { SetupView } from "./setup.js";
import { renderFreshness, renderStatus } from "./status.js";
import { Stream } from "./stream.js";
import { TeachView } from "./teach.js";
import { Timeline } from "./timeline.js";
import { TrustView } from "./trust.js";

/** Events arrive 25 times a second; drawing more often would only take CPU from the daemon. */
const FRAME_MS = 35;
/** A machine with no GPU draws less often, so that it keeps up with the messages and leaves the daemon its cores. */
const DRAWING_SHARE = 0.4;
const SLOWEST_FRAME_MS = 500;
const THEME_KEY = "goldeye-theme";
const VIEWS = ["live", "setup", "teach"];
/** @type {Topic[]} Every view hears all of these, so that a visit to another one leaves no hole. */
const RESULTS = ["status", "edges", "segments", "steps", "images", "measured_images"];
/** @type {Topic[]} A hidden tab does without these, which cost the daemon some work. */
const PICTURES = ["events", "step_images", "setup"];

let past = new History();
const playback = new Playback(past);
const timeline = new Timeline("trigger", { x: "chart-x", y: "chart-y" });
const segments = new Segments(playback);
const trust = new TrustView();
const setup = new SetupView();
const teach = new TeachView();
const stream = new Stream(receive);
const modes = [...byId("modes").querySelectorAll("input")];

let view = VIEWS[0];
let changed = true;
let nextDrawAt = 0;

/** @param {StreamMessage} message */
function receive(message) {
  changed = true;
  const before = past.status;
  if (message.type === "status" && before && before.run !== message.run) {
    // The daemon was upgraded, and this page with it.
    if (before.version !== message.version) location.reload();
    past = new History();
    playback.restart(past);
  }
  past.add(message);
  if (message.type !== "status" || !past.status) return;
  renderStatus(past.status);
  renderControls(past.status);
  setup.renderControls(past.status);
  if (view === "live" && !document.hidden) trust.render(past, past.status);
}

/** @param {number} now */
function draw(now) {
  requestAnimationFrame(draw);
  if (now < nextDrawAt) return;
  nextDrawAt = now + SLOWEST_FRAME_MS;
  // The timer fires once the browser has painted this frame.
  setTimeout(() => {
    nextDrawAt = Math.min(nextDrawAt, now + Math.max(FRAME_MS, (performance.now() - now) / DRAWING_SHARE));
  });
  const { status } = past;
  renderFreshness(stream, status);
  byId("unlock").hidden = stream.state !== "locked";
  setText("token-note", token() ? "That token was refused." : "");
  const moment = playback.now();
  if (!status || !(changed || moment.mode === "slow")) return;
  changed = false;
  if (view === "setup") return setup.render(past, status);
  if (view === "teach") return teach.render(past, status);

  for (const input of modes) input.checked = input.value === moment.mode;
  byId("replay").hidden = moment.mode === "live";
  setText("replay", moment.mode === "slow" ? "Replay" : "View paused");
  renderFigures(moment, status);
  renderEvents(moment);
  renderScene(moment);
  timeline.render(moment.history, moment.mode === "live" ? undefined : moment.segment);
  segments.render(moment);
}

/** Shows the view that the address names. */
function route() {
  const given = /^#token=(.+)/.exec(location.hash)?.[1];
  if (given) {
    setToken(new URLSearchParams(`token=${given.replaceAll("+", "%2B")}`).get("token") ?? "");
    history.replaceState(null, "", location.pathname);
  }
  view = VIEWS.find((name) => location.hash === `#${name}`) ?? VIEWS[0];
  document.body.dataset.view = view;
  for (const name of VIEWS) byId(`to-${name}`).ariaCurrent = name === view ? "page" : null;
  changed = true;
}

function subscribe() {
  stream.subscribe(document.hidden ? RESULTS : [...RESULTS, ...PICTURES], RECENT_SEGMENTS);
}

/** Dark unless light was chosen: a bright page spoils dark-adapted eyes, and the measurement. */
function applyTheme() {
  const light = localStorage.getItem(THEME_KEY) === "light";
  document.documentElement.dataset.theme = light ? "light" : "dark";
  setText("theme", light ? "Dark theme" : "Light theme");
}

byId("theme").addEventListener("click", () => {
  localStorage.setItem(THEME_KEY, document.documentElement.dataset.theme === "light" ? "dark" : "light");
  applyTheme();
});
byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(find("token", HTMLInputElement).value.trim());
  find("token", HTMLInputElement).value = "";
  stream.connect();
});
for (const input of modes)
  input.addEventListener("change", () => playback.setMode(/** @type {Mode} */ (input.value)));
for (const name of ["click", "input", "resize"]) addEventListener(name, () => (changed = true));
addEventListener("hashchange", () => {
  route();
  if (stream.state === "locked") stream.connect();
});
document.addEventListener("visibilitychange", subscribe);

startActions(async (status) => {
  receive({ type: "status", ...status });
  if (view === "teach") await teach.refresh();
});
startControls();
applyTheme();
route();
subscribe();
requestAnimationFrame(draw);
