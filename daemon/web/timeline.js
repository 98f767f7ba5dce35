// Charts against the sensor's clock: x, y, and the trigger inputs.

/** @import { History } from "./history.js" */

import { axis, broken, chart, line } from "./charts.js";
import { colour } from "./dom.js";

const Y_AXIS_PX = 34;
const MAX_LANES = 4;

/** A stretch of time that several charts share. Zero is its right edge. */
export class Timeline {
  /** @type {HeardSegment[]} Of the clock on show, as are the edges. */
  #segments = [];
  /** @type {Edge[]} */
  #edges = [];
  /** Until when no edge is missing after the last. */
  #heardUntilUs = 0;
  /** @type {HeardSegment | undefined} */
  #marked;
  #spanS = 2;
  #endUs = 0;
  #trigger;
  #positions;

  /**
   * @param {string} triggerId
   * @param {Partial<Record<"x" | "y", string>>} positionIds
   */
  constructor(triggerId, positionIds = {}) {
    /** @type {uPlot.Scale} */
    const time = { time: false, range: () => [-this.#spanS, 0] };
    const shade = (/** @type {uPlot} */ plot) => this.#shadeSegments(plot);
    this.#trigger = chart(triggerId, {
      padding: [2, 8, 0, Y_AXIS_PX],
      scales: { x: time, y: { range: [0, 1] } },
      axes: [axis({ size: 20, label: "sensor time (s)", grid: { show: false } }), { show: false }],
      series: [{}, {}],
      hooks: { drawClear: [shade], draw: [(plot) => this.#drawEdges(plot)] },
    });
    this.#positions = Object.entries(positionIds).map(([name, id]) => ({
      name: /** @type {"x" | "y"} */ (name),
      plot: chart(id, {
        padding: [6, 8, 6, 0],
        scales: { x: time, y: { range: (_, low, high) => positionRange(low, high) } },
        axes: [{ show: false }, axis({ size: Y_AXIS_PX, space: 22, incrs: [0.1, 0.2, 0.5] })],
        series: [{}, line("truth", { width: 3.5, alpha: 0.45 }), line("accent")],
        hooks: { drawClear: [shade] },
      }),
    }));
  }

  /**
   * @param {History} history
   * @param {HeardSegment} [marked] A segment to highlight and keep in view.
   */
  render(history, marked) {
    const clock = marked?.clock ?? history.clock;
    this.#segments = history.segments.filter((segment) => segment.clock === clock);
    this.#edges = history.edges.filter((edge) => edge.clock === clock);
    this.#marked = marked;
    this.#fitSpan();
    const isPresent = clock === history.clock;
    const lastUs = isPresent ? history.nowUs : (this.#segments.at(-1)?.summary?.end_us ?? 0);
    this.#endUs = Math.min(lastUs, (marked?.summary?.start_us ?? Infinity) + 0.9e6 * this.#spanS);
    this.#heardUntilUs = isPresent && history.hasLatestEdge ? lastUs : 0;

    const { xs: times, rows } = broken(
      this.#segments.flatMap(({ steps }) => steps),
      (step) => this.#seconds(step.t_us),
      (before, next) => next.segment === before.segment && next.step === before.step + 1,
    );
    for (const { name, plot } of this.#positions) {
      const truth = rows.map((step) => step?.truth?.[name] ?? null);
      plot.setData([times, truth, rows.map((step) => (step?.present ? step[name] : null))]);
    }
    this.#trigger.setData([
      [-this.#spanS, 0],
      [null, null],
    ]);
  }

  /** Shows 4 to 14 segments, and changes the scale only when that no longer holds. */
  #fitSpan() {
    const closed = this.#segments.flatMap(({ summary }) => summary ?? []);
    const first = closed[0];
    const last = closed[closed.length - 1];
    const period = first ? (last.start_us - first.start_us) / (last.segment - first.segment) / 1e6 : 0;
    if (period > 0 && (this.#spanS < 4 * period || this.#spanS > 14 * period)) {
      this.#spanS = Number((7 * period).toPrecision(1));
    }
  }

  /** @param {number} t_us */
  #seconds(t_us) {
    return (t_us - this.#endUs) / 1e6;
  }

  /**
   * The canvas column of a time, kept within the chart.
   * @param {uPlot} plot
   * @param {number} t_us
   */
  #column(plot, t_us) {
    const share = 1 + this.#seconds(t_us) / this.#spanS;
    return plot.bbox.left + plot.bbox.width * Math.min(Math.max(share, 0), 1);
  }

  /** @param {uPlot} plot */
  #shadeSegments(plot) {
    plot.ctx.save();
    for (const segment of this.#segments) {
      const { summary, steps } = segment;
      const left = this.#column(plot, summary?.start_us ?? steps[0]?.t_us ?? Infinity);
      const right = this.#column(plot, summary?.end_us ?? steps.at(-1)?.t_us ?? Infinity);
      const damaged = summary?.damaged ?? steps.at(-1)?.damaged;
      plot.ctx.fillStyle = colour(damaged ? "bad-wash" : segment === this.#marked ? "accent-wash" : "wash");
      plot.ctx.fillRect(left, plot.bbox.top, right - left, plot.bbox.height);
    }
    plot.ctx.restore();
  }

  /** One logic trace for each trigger channel. @param {uPlot} plot */
  #drawEdges(plot) {
    const { ctx: pen, bbox } = plot;
    const edges = this.#edges;
    const channels = [...new Set(edges.map((edge) => edge.channel))]
      .sort((a, b) => a - b)
      .slice(0, MAX_LANES);
    const lane = bbox.height / channels.length;
    pen.save();
    Object.assign(pen, {
      strokeStyle: colour("trigger"),
      fillStyle: colour("muted"),
      textBaseline: "middle",
    });
    pen.lineWidth = 1.5 * devicePixelRatio;
    pen.setLineDash([]);
    pen.textAlign = channels.length ? "right" : "center";
    if (!channels.length)
      pen.fillText("no edge has been heard", bbox.left + bbox.width / 2, bbox.top + bbox.height / 2);
    channels.forEach((channel, index) => {
      const level = (/** @type {boolean} */ high) => bbox.top + lane * (index + (high ? 0.2 : 0.8));
      pen.beginPath();
      for (const { fromUs, untilUs, high } of levels(edges, channel, this.#heardUntilUs)) {
        const left = this.#column(plot, fromUs);
        const isInside = left > bbox.left && left < bbox.left + bbox.width;
        pen.moveTo(left, level(isInside ? !high : high));
        pen.lineTo(left, level(high));
        pen.lineTo(this.#column(plot, untilUs), level(high));
      }
      pen.stroke();
      pen.fillText(`ch ${channel}`, bbox.left - 4 * devicePixelRatio, bbox.top + lane * (index + 0.5));
    });
    pen.restore();
  }
}

/**
 * The level after each edge of a channel, for as long as it is known: until its next edge, or until an edge of any
 * channel was missed.
 * @param {Edge[]} edges Of all channels.
 * @param {number} channel
 * @param {number} heardUntilUs
 */
function levels(edges, channel, heardUntilUs) {
  /** @type {{ fromUs: number, untilUs: number, high: boolean }[]} */
  const found = [];
  /** @type {(typeof found)[number] | undefined} */
  let open;
  for (const [at, edge] of edges.entries()) {
    if (edge.number !== edges[at - 1]?.number + 1) open = undefined;
    if (open) open.untilUs = edge.t_us;
    if (edge.channel === channel)
      found.push((open = { fromUs: edge.t_us, untilUs: edge.t_us, high: edge.rising }));
  }
  if (open) open.untilUs = Math.max(open.untilUs, heardUntilUs);
  return found;
}

/**
 * The middle of the region, widened in tenths as the track needs, so that the axis seldom moves.
 * @param {number | null} low
 * @param {number | null} high
 * @returns {[number, number]}
 */
function positionRange(low, high) {
  return [
    Math.min(0.3, Math.floor((low ?? 0.5) * 10) / 10),
    Math.max(0.7, Math.ceil((high ?? 0.5) * 10) / 10),
  ];
}
