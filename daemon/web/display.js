// The display page: its panel, and its exchange with the daemon for as long as it plays.

import { Refusal, Unauthorized, call, setToken } from "./api.js";
import { Player } from "./display-player.js";
import { byId, find, setText } from "./dom.js";

const POLL_MS = 100;
/** A page that is out of view gets no animation frames. After this long without one, it gives up its place. */
const STALL_MS = 1500;
const SAVED = "goldeye-display";

const canvas = find("square", HTMLCanvasElement);
const size = find("size", HTMLInputElement);
const photodiode = find("photodiode", HTMLInputElement);
const tokenField = find("token", HTMLInputElement);
const player = new Player(canvas, ({ inverted }, { shows }) => {
  document.body.classList.toggle("inverted", inverted);
  byId("patch").classList.toggle("lit", shows === "target");
});
const [name] = crypto.getRandomValues(new Uint32Array(1));
let playing = false;
/** Whether the daemon takes this page for its player. */
let attached = false;
let lastTick = -Infinity;

/** Gives the canvas one pixel for each of the screen's. */
function layOut() {
  const side = Math.round((Math.min(innerWidth, innerHeight) * devicePixelRatio * size.valueAsNumber) / 100);
  if (side !== canvas.width || side !== canvas.height) {
    Object.assign(canvas, { width: side, height: side });
    blank();
  }
  canvas.style.width = canvas.style.height = `${side / devicePixelRatio}px`;
  byId("patch").hidden = !photodiode.checked;
  setText("size-note", `${size.value}%`);
}

function blank() {
  player.clear();
  byId("patch").classList.remove("lit");
}

/** @param {number} now */
function tick(now) {
  requestAnimationFrame(tick);
  lastTick = performance.now();
  player.tick(now);
}

function start() {
  playing = true;
  setText("fault", "");
  document.body.classList.add("playing");
  // Without either, the page plays all the same.
  navigator.wakeLock?.request().catch(() => {});
}

function stop(fault = "") {
  playing = false;
  blank();
  setText("fault", fault);
  document.body.classList.remove("playing");
  if (document.fullscreenElement) document.exitFullscreen().catch(() => {});
}

/** @param {boolean} leaving */
async function exchange(leaving) {
  const played = [...player.played];
  /** @type {PlayerReport} */
  const report = {
    player: name,
    side: canvas.width,
    frame_us: Math.round(1000 * player.clock.frameMs),
    played,
    queued: player.queue.map(({ id }) => id),
    leaving,
  };
  const request = { method: "POST", body: JSON.stringify(report), keepalive: leaving };
  /** @type {PlayerOrder} */
  const { showings, display } = await (await call("api/display", request)).json();
  player.played.splice(0, played.length);
  attached = !leaving;
  if (playing && report.side === canvas.width) player.queue.push(...showings);
  const rate = (1000 / player.clock.frameMs).toFixed(2);
  setText(
    "tally",
    `${rate} frames a second. ${display.shown} targets shown, ${display.late} with a late frame.`,
  );
}

async function keepInTouch() {
  for (;;) {
    const isFit = playing && player.clock.frameMs > 0 && performance.now() - lastTick < STALL_MS;
    if (!isFit) blank();
    try {
      if (isFit || attached) await exchange(!isFit);
    } catch (error) {
      attached = false;
      if (error instanceof Unauthorized) byId("token-row").hidden = false;
      // A daemon that restarts finds the page still playing. Any word on the screen would be light on the medium.
      if (playing && error instanceof Refusal && error.status < 500)
        stop(`The daemon says: ${error.message}.`);
    }
    await new Promise((wake) => setTimeout(wake, POLL_MS));
  }
}

const given = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
const givenToken = given.get("token");
if (givenToken !== null) {
  setToken(givenToken);
  history.replaceState(null, "", given.has("start") ? "#start" : location.pathname);
}

// A model holds only for the size that it was taught at.
const saved = new URLSearchParams(localStorage.getItem(SAVED) ?? "");
size.value = saved.get("size") ?? size.value;
photodiode.checked = saved.get("photodiode") === "true";
byId("panel").addEventListener("input", () => {
  localStorage.setItem(SAVED, `size=${size.value}&photodiode=${photodiode.checked}`);
  layOut();
});
byId("panel").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (tokenField.value) setToken(tokenField.value.trim());
  tokenField.value = "";
  await document.documentElement.requestFullscreen?.().catch(() => {});
  start();
});
addEventListener("resize", layOut);
addEventListener("pointerdown", () => playing && stop());
addEventListener("keydown", ({ key }) => playing && key === "Escape" && stop());
addEventListener("fullscreenchange", () => playing && !document.fullscreenElement && stop());
addEventListener("pagehide", () => attached && exchange(true).catch(() => {}));

layOut();
requestAnimationFrame(tick);
if (given.has("start")) start();
void keepInTouch();
