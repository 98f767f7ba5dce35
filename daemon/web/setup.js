// The set-up view, for aligning a bench. It needs no model.

/** @import { History } from "./history.js" */

import { onUse } from "./actions.js";
import { put } from "./api.js";
import { axis, broken, chart, line } from "./charts.js";
import { byId, colour, find, setRows, setText } from "./dom.js";
import { UNKNOWN, count, describeRegion, si } from "./format.js";
import { paintEvents, surface } from "./paint.js";
import { RegionEditor, placeBox } from "./region.js";
import { Timeline } from "./timeline.js";

const RATE_SECONDS = 60;
/** Rates come each second, so two that are further apart than this have a gap between them. */
const RATE_GAP_S = 3;
const HOT_PIXEL_ROWS = 7;

/**
 * ON above zero and OFF below it, so that neither hides the other and an imbalance shows.
 * @param {string} id
 * @param {string} label Of the horizontal axis.
 * @param {uPlot.Scale} x
 * @param {uPlot.Series.PathBuilder} [paths]
 * @returns {(xs: number[], on: (number | null)[], off: (number | null)[]) => void} Shows new data.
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
  return (xs, on, off) => plot.setData([xs, off.map((value) => value && -value), on]);
}

/** @param {DisplayTiming | undefined} timing */
function renderTiming(timing) {
  const ms = (/** @type {number | null | undefined} */ us) =>
    us == null ? UNKNOWN : `${Number((us / 1000).toFixed(2))} ms`;
  setText("timing-delay", ms(timing?.delay_us));
  setText("timing-frame", ms(timing?.frame_us));
  setText(
    "timing-line",
    timing?.period_us
      ? `${si((timing.width_us ?? NaN) / 1e6, "s")} of ${si(timing.period_us / 1e6, "s")}`
      : UNKNOWN,
  );
  setText("timing-pattern", `${timing?.trigger ?? UNKNOWN}${timing?.inverted ? ", inverted" : ""}`);
}

export class SetupView {
  /** @type {Size | null} */
  #sensor = null;
  /** What the charts were last drawn from. @type {unknown[]} */
  #drawn = [];
  #timeline = new Timeline("setup-trigger");
  #showRates = polarityChart("rate-chart", "time (s)", { range: [-RATE_SECONDS, 0] });
  #showHistogram = polarityChart(
    "histogram",
    "time since the opening edge (ms)",
    {},
    uPlot.paths.stepped?.({ align: 1 }),
  );
  #editor = new RegionEditor();

  constructor() {
    onUse("region-default", async () => {
      await put("api/setup", { region: null });
      return "The region is back at its default.";
    });
    onUse("region-camera", async () => {
      await put("api/camera", { region: this.#editor.region });
      return "";
    });
    onUse("region-lift", async () => {
      await put("api/camera", { region: { x: 0, y: 0, ...this.#sensor } });
      return "";
    });
  }

  /** @param {Status} status */
  renderControls(status) {
    const {
      camera,
      source: { sensor },
    } = status;
    this.#sensor = sensor;
    this.#editor.render(status);
    byId("hardware-region").hidden = !camera || !sensor;
    if (!sensor) return;
    byId("sensor-stage").style.setProperty("--aspect", String(sensor.width / sensor.height));
    const limit = camera?.region;
    placeBox(byId("limit"), limit, sensor);
    setText(
      "limit-note",
      `The camera sends ${limit ? `only ${describeRegion(limit)}` : "the whole sensor"}.`,
    );
    find("region-lift", HTMLButtonElement).disabled = !limit;
  }

  /**
   * @param {History} history
   * @param {Status} status
   */
  render(history, { source: { sensor } }) {
    this.#timeline.render(history);
    const inputs = [history, history.setup, colour("on")];
    if (inputs.some((input, at) => input !== this.#drawn[at])) {
      this.#drawn = inputs;
      this.#renderRates(history);
      this.#renderHistogram(history.setup);
      renderTiming(history.setup?.timing);
    }

    const { pen, width, height } = surface(find("sensor", HTMLCanvasElement));
    if (!sensor) return;
    paintEvents(pen, history.frames.slice(-1), { x: 0, y: 0, ...sensor }, { width, height });
    const scale = width / sensor.width;
    Object.assign(pen, { strokeStyle: "#ff6b81", lineWidth: 1 });
    for (const { x, y } of history.setup?.hot_pixels ?? []) {
      pen.beginPath();
      pen.arc((x + 0.5) * scale, (y + 0.5) * scale, 5, 0, 2 * Math.PI);
      pen.stroke();
    }
  }

  /** @param {History} history */
  #renderRates({ setup, rates }) {
    const row = (/** @type {string} */ name, /** @type {PolarityRates | undefined} */ rates) => [
      name,
      si(rates?.on_per_s, "ev/s"),
      si(rates?.off_per_s, "ev/s"),
    ];
    setRows("rates", [row("Sensor", setup?.sensor_rates), row("Region", setup?.region_rates)]);
    const nowS = rates.at(-1)?.heardS ?? 0;
    const { xs, rows } = broken(
      rates,
      ({ heardS }) => heardS - nowS,
      (before, next) => next.heardS - before.heardS < RATE_GAP_S,
    );
    this.#showRates(
      xs,
      rows.map((it) => it && it.on_per_s),
      rows.map((it) => it && it.off_per_s),
    );

    const hot = setup?.hot_pixels ?? [];
    setText("hot-note", !setup ? "" : hot.length ? `${count(hot.length)} ringed` : "none found");
    setRows(
      "hot-pixels",
      hot.slice(0, HOT_PIXEL_ROWS).map((it) => [`(${it.x}, ${it.y})`, si(it.events_per_s, "ev/s")]),
    );
  }

  /** @param {Setup | undefined} setup */
  #renderHistogram(setup) {
    const { bin_us, edges, on, off } = setup?.since_edge ?? { bin_us: 0, edges: 0, on: [], off: [] };
    const note = edges
      ? `in the region, per ${si(bin_us / 1e6, "s")}, mean of ${edges}`
      : "no opening edge came";
    setText("histogram-note", setup ? note : "");
    // The empty tail is cut, in whole tens of bins so that the axis holds still.
    const used = 10 * Math.ceil((on.findLastIndex((events, bin) => events + off[bin] > 0) + 2) / 10);
    const perEdge = (/** @type {number[]} */ bins) =>
      bins.slice(0, used).map((events) => events / (edges || 1));
    const times = on.slice(0, used).map((_, bin) => (bin * bin_us) / 1000);
    this.#showHistogram(times, perEdge(on), perEdge(off));
  }
}
