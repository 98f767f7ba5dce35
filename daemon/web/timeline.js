// Charts against the sensor's clock: x, y, and the trigger inputs.

/** @import { History } from "./history.js" */

import { axis, chart, line } from "./charts.js";
import { colour } from "./dom.js";

const Y_AXIS_PX = 34;
const MAX_LANES = 4;

/** A stretch of time that several charts share. Zero is its right edge. */
export class Timeline {
  /** @type {History | undefined} */
  #history;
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
    this.#history = history;
    this.#marked = marked;
    this.#fitSpan(history);
    const markedUs = marked?.summary?.start_us ?? Infinity;
    this.#endUs = Math.min(history.nowUs, markedUs + 0.9e6 * this.#spanS);

    // A null after each segment breaks the line there.
    const rows = history.segments.flatMap(({ steps }) => (steps.length ? [...steps, null] : []));
    const times = rows.map((step, at) => this.#seconds(step ? step.t_us : (rows[at - 1]?.t_us ?? 0) + 1));
    for (const { name, plot } of this.#positions) {
      const truth = rows.map((step) => step?.truth?.[name] ?? null);
      plot.setData([times, truth, rows.map((step) => (step?.present ? step[name] : null))]);
    }
    this.#trigger.setData([
      [-this.#spanS, 0],
      [null, null],
    ]);
  }

  /** Shows 4 to 14 segments, and changes the scale only when that no longer holds. @param {History} history */
  #fitSpan(history) {
    const starts = history.closed.map((segment) => (segment.summary?.start_us ?? 0) / 1e6);
    const period = (starts[starts.length - 1] - starts[0]) / (starts.length - 1);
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
    for (const segment of this.#history?.segments ?? []) {
      const { summary, steps } = segment;
      const left = this.#column(plot, summary?.start_us ?? steps[0]?.t_us ?? Infinity);
      const right = this.#column(plot, summary?.end_us ?? Infinity);
      const damaged = summary?.damaged ?? steps.at(-1)?.damaged;
      plot.ctx.fillStyle = colour(damaged ? "bad-wash" : segment === this.#marked ? "accent-wash" : "wash");
      plot.ctx.fillRect(left, plot.bbox.top, right - left, plot.bbox.height);
    }
    plot.ctx.restore();
  }

  /** One logic trace for each trigger channel. @param {uPlot} plot */
  #drawEdges(plot) {
    const { ctx: pen, bbox } = plot;
    const edges = this.#history?.edges ?? [];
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
      pen.fillText("no edge since this view opened", bbox.left + bbox.width / 2, bbox.top + bbox.height / 2);
    channels.forEach((channel, index) => {
      const level = (/** @type {boolean} */ high) => bbox.top + lane * (index + (high ? 0.2 : 0.8));
      const own = edges.filter((edge) => edge.channel === channel);
      let high = !own[0].rising;
      pen.beginPath();
      // What came before the first edge that was kept is not known.
      for (const edge of own) {
        const column = this.#column(plot, edge.t_us);
        const inside = column > bbox.left && column < bbox.left + bbox.width;
        pen.lineTo(column, level(high));
        high = edge.rising;
        if (inside) pen.lineTo(column, level(!high));
        pen[inside ? "lineTo" : "moveTo"](column, level(high));
      }
      pen.lineTo(bbox.left + bbox.width, level(high));
      pen.stroke();
      pen.fillText(`ch ${channel}`, bbox.left - 4 * devicePixelRatio, bbox.top + lane * (index + 0.5));
    });
    pen.restore();
  }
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
