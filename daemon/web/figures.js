// The row of figures. Each says what it is of: the present, a mean, or the segment that is held.

/** @import { Moment } from "./playback.js" */

import { byId, setText } from "./dom.js";
import { UNKNOWN, fixed, si } from "./format.js";

/** @type {[string, (summary: Segment) => number | null | undefined, (value: number) => string][]} */
const SEGMENT_FIGURES = [
  ["energy", ({ energy_j }) => energy_j, (value) => si(value, "J")],
  ["expected-iou", ({ expected_iou }) => expected_iou, (value) => fixed(value, 2)],
  ["iou", ({ score }) => score?.iou, (value) => fixed(value, 2)],
  ["track-error", ({ score }) => score?.track_mm, (value) => `${fixed(value, 2)} mm`],
  ["ssim", ({ score }) => score?.scene_ssim, (value) => fixed(value, 3)],
];

/**
 * @param {string} id
 * @param {string} value
 * @param {string} of
 */
function show(id, value, of) {
  setText(id, value);
  setText(/** @type {HTMLElement} */ (byId(id).nextElementSibling), of);
}

/**
 * @param {Readonly<Moment>} moment
 * @param {Status} status
 */
export function renderFigures({ mode, history, segment }, status) {
  const seconds = (/** @type {number} */ ms) => si(status.totals.steps ? ms / 1000 : null, "s");
  show("event-rate", si(status.rates.events_per_s, "ev/s"), "now");
  show("step-time", seconds(status.step_time.p50_ms), "now, median");
  show("latency", seconds(status.latency.p99_ms), "now, 99% within");

  const isHeld = mode !== "live";
  const own = isHeld && segment ? `segment ${segment.number}` : "";
  const summaries = (isHeld ? [segment] : history.segments)
    .flatMap((it) => (it?.summary?.steps ? [it.summary] : []))
    .filter(({ model }) => isHeld || model === status.model?.id);
  for (const [id, pick, format] of SEGMENT_FIGURES) {
    const values = summaries.flatMap((summary) => pick(summary) ?? []);
    const mean = values.reduce((sum, value) => sum + value, 0) / values.length;
    show(
      id,
      values.length ? format(mean) : UNKNOWN,
      own || (values.length ? `mean of the last ${values.length}` : ""),
    );
  }
  byId("expected-iou").classList.toggle("bad", isHeld && summaries[0]?.doubtful === true);
  const { drift, drifted } = (isHeld ? summaries[0] : status) ?? { drift: null, drifted: false };
  show("drift", fixed(drift, 2), own || "now; alarm at 1");
  byId("drift").classList.toggle("bad", drifted);
}
