// The state of the link and of the daemon: badges, notices and figures.

/** @import { Stream } from "./stream.js" */

import { byId, children, make, setItems, setRows, setText } from "./dom.js";
import { count, describeRegion, duration, fixed, shortId, si } from "./format.js";

const STALE_S = 2;

/** @type {[keyof Status["losses"], string][]} */
const LOSSES = [
  ["shed_events", "Events shed"],
  ["camera_dropped_events", "Events dropped by the camera"],
  ["skipped_steps", "Steps skipped"],
  ["damaged_segments", "Damaged segments"],
  ["trigger_faults", "Trigger faults"],
  ["clock_faults", "Clock faults"],
  ["dropped_results", "Results dropped"],
  ["disconnects", "Camera lost"],
];

/** @type {Record<string, [string, string]>} */
const BREAKS = {
  lost: ["Offline", "The daemon does not answer"],
  full: ["Full", "The daemon has too many clients. Close one, or raise http.max_clients"],
  blocked: ["Blocked", "The daemon answers, but its websocket does not get through. Check the proxy"],
};

/**
 * A word for the badge and, unless the data is fresh, the reason.
 * @param {Stream} stream
 * @param {Status | undefined} status
 * @returns {[string, string?]}
 */
function freshness(stream, status) {
  if (stream.state === "locked") return ["Locked", "This daemon needs its access token."];
  if (stream.state in BREAKS) {
    const [word, reason] = BREAKS[stream.state];
    const age = duration((performance.now() - stream.heardAt) / 1000);
    return [word, `${reason}; trying again.${stream.heardAt ? ` This data is ${age} old.` : ""}`];
  }
  if (!status) return ["Connecting", ""];
  const { kind, state, error, idle_s } = status.source;
  if (state === "ended") return ["Ended", "The recording is over. These are its last results."];
  if (state === "retrying") return ["No camera", `${error}. Trying again.`];
  if (state === "failed") return ["Failed", `The source has stopped: ${error}`];
  if (idle_s == null) return ["Waiting", "The source has sent nothing yet."];
  if (idle_s > STALE_S) return ["Stale", `The source has sent nothing for ${duration(idle_s)}.`];
  return [kind === "file" ? "Playing" : "Live"];
}

/**
 * @param {Stream} stream
 * @param {Status | undefined} status
 */
export function renderFreshness(stream, status) {
  const [word, reason] = freshness(stream, status);
  setText("state", word);
  setText("stale", reason ?? "");
  document.body.dataset.state = word.toLowerCase();
  document.body.classList.toggle("stale", reason !== undefined);
  document.title = reason === undefined ? "goldeye" : `${word} · goldeye`;
}

/** @param {Status} status */
export function renderStatus(status) {
  const { source, model, rates, activity } = status;
  byId("simulated").hidden = !source.simulated;
  byId("unvalidated").hidden = !status.unvalidated;
  byId("recording-badge").hidden = !status.recording.on;
  byId("teaching-badge").hidden = !status.teaching;
  byId("biases-badge").hidden = !status.camera?.biases_unlike_model.length;
  byId("drift-badge").hidden = !status.drifted;
  const limit = status.camera?.region;
  byId("limit-badge").hidden = !limit;
  byId("limit-badge").title = limit ? `The camera sends only ${describeRegion(limit)}` : "";
  document.body.classList.toggle("has-truth", source.kind === "bench");
  setText(
    "source",
    source.sensor ? `${source.name} · ${source.sensor.width} × ${source.sensor.height}` : source.name,
  );
  const warnings = status.warnings.filter((warning) => warning !== source.error);
  setItems("warnings", warnings);

  const rows = setRows(
    "losses",
    LOSSES.map(([key, name]) => [name, count(status.losses[key])]),
  );
  rows.forEach((row, at) => row.classList.toggle("bad", status.losses[LOSSES[at][0]] > 0));
  setRows("pipeline", [
    ["Steps", `${si(rates.steps_per_s)}/s`],
    ["Trigger edges", `${si(rates.edges_per_s)}/s`],
    ["Median latency", si(status.totals.steps ? status.latency.p50_ms / 1000 : null, "s")],
    ["Lag", si(status.lag_ms / 1000, "s")],
    ["Thread load", `${fixed(100 * rates.load, 0)}%`],
    ["Segments", count(status.totals.segments)],
    ["Doubtful images", count(status.totals.doubtful_segments)],
    ["Running for", duration(status.uptime_s)],
  ]);

  setText("model-note", model ? `${model.network} · ${shortId(model.id)}` : "no model");
  setText("model-facts", model ? describeModel(model, activity) : "");
  renderLayers(activity.layers);
}

/**
 * @param {Model} model
 * @param {Status["activity"]} activity
 */
function describeModel(
  { parameters, engine, simulated, medium, tile_size, grey_levels },
  { accumulates, multiply_accumulates },
) {
  return (
    `${si(parameters)} parameters on the ${engine} engine: ${si(accumulates)} accumulates and ` +
    `${si(multiply_accumulates)} multiply-accumulates a step. ` +
    `Images of ${tile_size} × ${tile_size}${grey_levels > 2 ? ` in ${grey_levels} greys` : ""}. ` +
    `Trained on ${simulated ? "simulated" : "recorded"} data.${medium ? ` Medium: ${medium}.` : ""}`
  );
}

/** @param {Status["activity"]["layers"]} layers */
function renderLayers(layers) {
  const full = Math.max(0.5, ...layers.map(({ rate }) => rate));
  const create = () => make("li", {}, make("span"), make("span", { className: "bar" }), make("span"));
  children(byId("layers"), layers.length, create).forEach((item, at) => {
    const [name, bar, value] = /** @type {HTMLElement[]} */ ([...item.children]);
    setText(name, layers[at].name);
    bar.style.setProperty("--share", `${(100 * layers[at].rate) / full}%`);
    setText(value, `${fixed(100 * layers[at].rate, 1)}%`);
  });
}
