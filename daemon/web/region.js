// The region of the set-up view: moved or resized by pointer, arrow keys or typed numbers.

import { byId, find, setText } from "./dom.js";

const FIELDS = /** @type {const} */ (["x", "y", "width", "height"]);
/** @type {Record<string, [number, number] | undefined>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
/** The daemon's echo of an older region must not undo a newer change. */
const SETTLE_MS = 2500;

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
function clamp(value, low, high) {
  return Math.max(low, Math.min(Math.round(value), high));
}

export class RegionEditor {
  /** @type {Region} */
  region = { x: 0, y: 0, width: 1, height: 1 };
  /** @type {Size} */
  sensor = { width: 1, height: 1 };
  #box = byId("region");
  #changedAt = -Infinity;
  #dragging = false;

  /** @param {(region: Region) => void} commit Called when a change is complete. */
  constructor(commit) {
    const stage = byId("sensor-stage");
    stage.addEventListener("pointerdown", (event) => this.#drag(stage, event, commit));
    this.#box.addEventListener("keydown", (event) => {
      const arrow = ARROWS[event.key];
      if (!arrow) return;
      event.preventDefault();
      this.#shift(this.region, ...arrow, event.shiftKey);
    });
    this.#box.addEventListener("keyup", (event) => ARROWS[event.key] && commit(this.region));
    for (const field of FIELDS) {
      const input = find(`region-${field}`, HTMLInputElement);
      input.addEventListener("input", () => (this.#changedAt = Infinity));
      input.addEventListener("blur", () => (this.#changedAt = performance.now()));
      input.addEventListener("change", () => {
        this.#edit(input.value === "" ? this.region : { ...this.region, [field]: input.valueAsNumber });
        commit(this.region);
      });
    }
  }

  /** Takes the daemon's region, unless the user is changing it. @param {Region} region */
  follow(region) {
    if (!this.#dragging && performance.now() - this.#changedAt > SETTLE_MS) this.#show(region);
  }

  /**
   * Inside the box a drag moves it, on its corner it resizes it, and elsewhere it draws a new one.
   * @param {HTMLElement} stage
   * @param {PointerEvent} down
   * @param {(region: Region) => void} commit
   */
  #drag(stage, down, commit) {
    if (down.button !== 0) return;
    const bounds = stage.getBoundingClientRect();
    const scale = this.sensor.width / bounds.width;
    const pixel = (/** @type {PointerEvent} */ { clientX, clientY }) => ({
      x: clamp((clientX - bounds.left) * scale, 0, this.sensor.width),
      y: clamp((clientY - bounds.top) * scale, 0, this.sensor.height),
    });
    const [start, before] = [pixel(down), this.region];
    const resizing = down.target === byId("region-corner");
    // A box over the whole sensor cannot move, and leaves no room to draw beside it.
    const whole = before.width === this.sensor.width && before.height === this.sensor.height;
    const drawing = !resizing && (whole || down.target !== this.#box);

    const move = (/** @type {PointerEvent} */ event) => {
      const { x, y } = pixel(event);
      const [width, height] = [Math.abs(x - start.x), Math.abs(y - start.y)];
      if (!drawing) this.#shift(before, x - start.x, y - start.y, resizing);
      else if (width + height > 4)
        this.#edit({ x: Math.min(x, start.x), y: Math.min(y, start.y), width, height });
    };
    const finish = () => {
      stage.removeEventListener("pointermove", move);
      this.#dragging = false;
      if (this.region !== before) commit(this.region);
    };
    this.#dragging = true;
    stage.setPointerCapture(down.pointerId);
    stage.addEventListener("pointermove", move);
    stage.addEventListener("lostpointercapture", finish, { once: true });
  }

  /**
   * @param {Region} from
   * @param {number} dx
   * @param {number} dy
   * @param {boolean} resize Move only the lower right corner.
   */
  #shift({ x, y, width, height }, dx, dy, resize) {
    if (!resize) return this.#edit({ x: x + dx, y: y + dy, width, height });
    const { sensor } = this;
    this.#edit({
      x,
      y,
      width: Math.min(width + dx, sensor.width - x),
      height: Math.min(height + dy, sensor.height - y),
    });
  }

  /** @param {Region} wanted */
  #edit(wanted) {
    const width = clamp(wanted.width, 1, this.sensor.width);
    const height = clamp(wanted.height, 1, this.sensor.height);
    const x = clamp(wanted.x, 0, this.sensor.width - width);
    this.#show({ x, y: clamp(wanted.y, 0, this.sensor.height - height), width, height });
    this.#changedAt = performance.now();
  }

  /** @param {Region} region */
  #show(region) {
    this.region = region;
    Object.assign(this.#box.style, {
      left: `${(100 * region.x) / this.sensor.width}%`,
      top: `${(100 * region.y) / this.sensor.height}%`,
      width: `${(100 * region.width) / this.sensor.width}%`,
      height: `${(100 * region.height) / this.sensor.height}%`,
    });
    this.#box.hidden = false;
    for (const field of FIELDS) find(`region-${field}`, HTMLInputElement).value = String(region[field]);
    setText("region-option", `--region ${FIELDS.map((field) => region[field]).join(",")}`);
  }
}
