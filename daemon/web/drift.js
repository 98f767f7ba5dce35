// The drift score: how unlike the model's training data the medium and the camera look.

import { axis, chart, line } from "./charts.js";
import { byId, setText } from "./dom.js";
import { fixed } from "./format.js";
import { pushBounded } from "./history.js";

const ALARM = 1;
const MAX_POINTS = 3600;

/** It follows the status, which a hidden tab and the set-up view also get, so its history has no holes. */
export class DriftView {
  /** @type {{ segments: number, score: number }[]} */
  #points = [];
  /** @type {string | undefined} */
  #model;
  #plot = chart("drift-chart", {
    padding: [8, 14, 0, 0],
    scales: { x: { time: false }, y: { range: (_, __, high) => [0, Math.max(2 * ALARM, Math.ceil(high))] } },
    axes: [
      axis({ size: 20, label: "segments since the start", grid: { show: false }, incrs: wholeSteps() }),
      axis({ size: 34, space: 22 }),
    ],
    series: [{}, line("bad", { width: 1, dash: [5, 4] }), line("accent")],
  });

  /** @param {Status} status */
  render({ model, drift, drifted, totals: { segments } }) {
    // Each model is held against its own training data, and a daemon that restarts counts from 0.
    if (model?.id !== this.#model || segments < (this.#points.at(-1)?.segments ?? 0)) this.#points = [];
    this.#model = model?.id;
    if (drift !== null && segments !== this.#points.at(-1)?.segments) {
      pushBounded(this.#points, { segments, score: drift }, MAX_POINTS);
    }
    byId("drift-badge").hidden = !drifted;
    byId("drift").classList.toggle("bad", drifted);
    setText("drift", fixed(drift, 2));
    const verdict = drifted
      ? "unlike the training data"
      : (drift ?? 0) > ALARM
        ? "too early to say"
        : "like the training data";
    setText("drift-note", drift === null ? "no score yet" : verdict);
    const points = this.#points;
    this.#plot.setData([
      points.map((it) => it.segments),
      points.map(() => ALARM),
      points.map((it) => it.score),
    ]);
  }
}

/** 1, 2, 5, 10, 20 and so on. */
function wholeSteps() {
  return Array.from({ length: 27 }, (_, at) => [1, 2, 5][at % 3] * 10 ** Math.floor(at / 3));
}
