// uPlot charts in the page's style.

import { byId, colour } from "./dom.js";

const FONT = `11px ${getComputedStyle(document.body).fontFamily}`;

/**
 * @param {uPlot.Axis} [changes]
 * @returns {uPlot.Axis}
 */
export function axis(changes) {
  return {
    font: FONT,
    labelFont: FONT,
    labelSize: 16,
    stroke: () => colour("muted"),
    grid: { stroke: () => colour("grid"), width: 1 },
    ticks: { show: false },
    gap: 4,
    ...changes,
  };
}

/**
 * @param {string} name A colour of the style sheet.
 * @param {uPlot.Series} [changes]
 * @returns {uPlot.Series}
 */
export function line(name, changes) {
  return { stroke: () => colour(name), width: 1.75, points: { show: false }, ...changes };
}

/**
 * A chart that fills the element with this id. The page has its own legends.
 * @param {string} id
 * @param {Omit<uPlot.Options, "width" | "height">} options
 */
export function chart(id, options) {
  const holder = byId(id);
  const plot = new uPlot(
    { width: 200, height: 100, legend: { show: false }, cursor: { show: false }, ...options },
    /** @type {uPlot.AlignedData} */ (options.series.map(() => /** @type {number[]} */ ([]))),
    holder,
  );
  new ResizeObserver(() => {
    if (holder.clientWidth) plot.setSize({ width: holder.clientWidth, height: holder.clientHeight });
  }).observe(holder);
  return plot;
}

/**
 * Puts a null between items that are not neighbours, so that no line bridges what is not known.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} place On the horizontal axis.
 * @param {(before: T, next: T) => boolean} follows
 */
export function broken(items, place, follows) {
  /** @type {number[]} */
  const xs = [];
  /** @type {(T | null)[]} */
  const rows = [];
  items.forEach((item, at) => {
    if (at && !follows(items[at - 1], item)) {
      xs.push((place(items[at - 1]) + place(item)) / 2);
      rows.push(null);
    }
    xs.push(place(item));
    rows.push(item);
  });
  return { xs, rows };
}
