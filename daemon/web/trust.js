// The running model's expected IoU and drift score, segment by segment.

/** @import { History } from "./history.js" */

import { axis, broken, chart, line } from "./charts.js";
import { colour, setText } from "./dom.js";
import { count } from "./format.js";

const ALARM = 1;

export class TrustView {
  #expected = chart("expected-chart", {
    padding: [6, 14, 6, 0],
    scales: { x: { time: false }, y: { range: [0, 1] } },
    axes: [{ show: false }, axis({ size: 34, space: 18 })],
    series: [
      {},
      line("accent", { width: 1.25 }),
      line("bad", { paths: () => null, points: { show: true, size: 5, fill: () => colour("bad") } }),
    ],
  });
  #drift = chart("drift-chart", {
    padding: [8, 14, 0, 0],
    scales: { x: { time: false }, y: { range: (_, __, high) => [0, Math.max(2 * ALARM, Math.ceil(high))] } },
    axes: [
      axis({ size: 20, label: "segment", grid: { show: false }, incrs: wholeSteps() }),
      axis({ size: 34, space: 22 }),
    ],
    series: [{}, line("bad", { width: 1, dash: [5, 4], spanGaps: true }), line("accent")],
  });

  /**
   * @param {History} history
   * @param {Status} status
   */
  render({ summaries }, { model, drift, drifted }) {
    const verdict = drifted
      ? "unlike the training data"
      : (drift ?? 0) > ALARM
        ? "too early to say"
        : "like the training data";
    setText("drift-note", drift === null ? "no score yet" : verdict);
    // Each model is held against its own training data.
    const own = summaries.slice(summaries.findLastIndex((summary) => summary.model !== model?.id) + 1);
    const { xs, rows } = broken(
      own,
      ({ segment }) => segment,
      (before, next) => next.segment === before.segment + 1,
    );
    this.#expected.setData([
      xs,
      rows.map((row) => row?.expected_iou ?? null),
      rows.map((row) => (row?.doubtful ? row.expected_iou : null)),
    ]);
    const judged = own.filter((summary) => summary.expected_iou !== null);
    const doubtful = judged.filter((summary) => summary.doubtful).length;
    setText(
      "doubtful-note",
      judged.length ? `${count(doubtful)} of ${count(judged.length)} doubtful` : "no estimate yet",
    );
    this.#drift.setData([xs, rows.map(() => ALARM), rows.map((row) => row?.drift ?? null)]);
  }
}

/** 1, 2, 5, 10, 20 and so on. */
function wholeSteps() {
  return Array.from({ length: 27 }, (_, at) => [1, 2, 5][at % 3] * 10 ** Math.floor(at / 3));
}
