// The set-up view, for aligning a bench. It needs no model.

/** @import { History } from "./history.js" */

import { put } from "./api.js";
import { axis, chart, line } from "./charts.js";
import { attempt, onUse } from "./controls.js";
import { byId, colour, find, setRows, setText } from "./dom.js";
import { count, si } from "./format.js";
import { pushBounded } from "./history.js";
import { paintEvents, surface } from "./paint.js";
import { RegionEditor } from "./region.js";
import { Timeline } from "./timeline.js";

const RATE_SECONDS = 60;
const HOT_PIXEL_ROWS = 7;

/**
 * ON above zero and OFF below it, so that neither hides the other and an imbalance shows.
 * @param {string} id
 * @param {string} label Of the horizontal axis.
 * @param {uPlot.Scale} x
 * @param {uPlot.Series.PathBuilder} [paths]
 * @returns {(xs: number[], on: number[], off: number[]) => void} Shows new data.
 */
function polarityChart(id, label, x, paths) {
  const series = (/** @type {string} */ name) =>
    line(name, { width: 1.25, fill: () => `${colour(name)}48`, ...(paths && { paths }) });
  /** @type {uPlot.Range.Function} */
  const range = (_, low, high) => {
    const reach = 1.1 * (Math.max(-low, high) || 1);
    return [-reach, reach];
  };
  const plot = chart(id, {
    padding: [8, 12, 0, 0],
    scales: { x: { time: false, ...x }, y: { range } },
    axes: [
      axis({ size: 20, label }),
      axis({ size: 46, space: 22, values: (_, ticks) => ticks.map((tick) => si(Math.abs(tick))) }),
    ],
    series: [{}, series("off"), series("on")],
  });
  return (xs, on, off) => plot.setData([xs, off.map((value) => -value), on]);
}

export class SetupView {
  /** @type {Setup | undefined} */
  #setup;
  /** @type {(PolarityRates & { at: number })[]} */
  #rates = [];
  #timeline = new Timeline("setup-trigger");
  #showRates = polarityChart("rate-chart", "time (s)", { range: [-RATE_SECONDS, 0] });
  #showHistogram = polarityChart(
    "histogram",
    "time since the opening edge (ms)",
    {},
    uPlot.paths.stepped?.({ align: 1 }),
  );
  #editor = new RegionEditor((region) => attempt(() => put("api/setup", { region }).then(() => "")));

  constructor() {
    onUse("region-default", async () => {
      await put("api/setup", { region: null });
      return "The region is back at its default.";
    });
    onUse("region-camera", async () => {
      await put("api/camera", { region: this.#editor.region });
      return "The camera now sends only this region.";
    });
    onUse("region-lift", async () => {
      await put("api/camera", { region: { x: 0, y: 0, ...this.#editor.sensor } });
      return "The camera now sends the whole sensor.";
    });
  }

  /** @param {Setup} setup */
  add(setup) {
    this.#setup = setup;
    pushBounded(this.#rates, { ...setup.region_rates, at: performance.now() / 1000 }, RATE_SECONDS + 1);
    this.renderCharts();

    const row = (/** @type {string} */ name, /** @type {PolarityRates} */ { on_per_s, off_per_s }) => [
      name,
      si(on_per_s, "ev/s"),
      si(off_per_s, "ev/s"),
    ];
    setRows("rates", [row("Sensor", setup.sensor_rates), row("Region", setup.region_rates)]);
    const hot = setup.hot_pixels;
    setText("hot-note", hot.length ? `${count(hot.length)} ringed` : "none found");
    setRows(
      "hot-pixels",
      hot.slice(0, HOT_PIXEL_ROWS).map((it) => [`(${it.x}, ${it.y})`, si(it.events_per_s, "ev/s")]),
    );
    const { edges, bin_us } = setup.since_edge;
    setText(
      "histogram-note",
      edges ? `in the region, per ${si(bin_us / 1e6, "s")}, mean of ${edges} edges` : "no opening edge came",
    );
  }

  renderCharts() {
    if (!this.#setup) return;
    const now = this.#rates.at(-1)?.at ?? 0;
    this.#showRates(
      this.#rates.map(({ at }) => at - now),
      this.#rates.map(({ on_per_s }) => on_per_s),
      this.#rates.map(({ off_per_s }) => off_per_s),
    );
    const { bin_us, edges, on, off } = this.#setup.since_edge;
    // The empty tail is cut, in whole tens of bins so that the axis holds still.
    const used = 10 * Math.ceil((on.findLastIndex((events, bin) => events + off[bin] > 0) + 2) / 10);
    const perEdge = (/** @type {number[]} */ bins) =>
      bins.slice(0, used).map((events) => events / (edges || 1));
    const times = on.slice(0, used).map((_, bin) => (bin * bin_us) / 1000);
    this.#showHistogram(times, perEdge(on), perEdge(off));
  }

  /**
   * @param {History} history
   * @param {Status} status
   */
  render(history, { source: { sensor }, camera }) {
    this.#timeline.render(history);
    byId("hardware-region").hidden = !camera;
    if (!sensor) return;
    byId("sensor-stage").style.setProperty("--aspect", String(sensor.width / sensor.height));
    this.#editor.sensor = sensor;
    if (this.#setup) this.#editor.follow(this.#setup.region);

    const { pen, width, height } = surface(find("sensor", HTMLCanvasElement));
    paintEvents(pen, history.frames.slice(-1), { x: 0, y: 0, ...sensor }, { width, height });
    const scale = width / sensor.width;
    Object.assign(pen, { strokeStyle: "#ff6b81", lineWidth: 1 });
    for (const { x, y } of this.#setup?.hot_pixels ?? []) {
      pen.beginPath();
      pen.arc((x + 0.5) * scale, (y + 0.5) * scale, 5, 0, 2 * Math.PI);
      pen.stroke();
    }
  }
}
