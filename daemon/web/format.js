// Numbers and times as people read them.

const PREFIXES = ["p", "n", "µ", "m", "", "k", "M", "G", "T"];
const NO_PREFIX = PREFIXES.indexOf("");

/** What stands in for a value that is not known. */
export const UNKNOWN = "–";

/**
 * Three significant digits and an SI prefix: `si(12345, "ev/s")` is "12.3 kev/s".
 * @param {number | null | undefined} value
 * @param {string} [unit]
 */
export function si(value, unit = "") {
  if (value == null || !Number.isFinite(value)) return UNKNOWN;
  const rounded = Number(value.toPrecision(3));
  const power = rounded === 0 ? 0 : Math.floor(Math.log10(Math.abs(rounded)) / 3 + 1e-9);
  const index = Math.min(Math.max(power + NO_PREFIX, 0), PREFIXES.length - 1);
  const digits = Number((rounded / 1000 ** (index - NO_PREFIX)).toPrecision(3));
  return `${digits} ${PREFIXES[index]}${unit}`.trimEnd();
}

/**
 * @param {number | null | undefined} value
 * @param {number} digits
 */
export function fixed(value, digits) {
  return value == null ? UNKNOWN : value.toFixed(digits);
}

/** @param {number} value */
export function count(value) {
  return value.toLocaleString("en");
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

/** Minutes and seconds, as "2:05". @param {number} seconds */
export function clock(seconds) {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

/** @param {Region} region */
export function describeRegion({ x, y, width, height }) {
  return `${width} × ${height} px at (${x}, ${y})`;
}

/** Enough of a model's hash to tell it from another. @param {string} id */
export function shortId(id) {
  return id.slice(0, 8);
}
