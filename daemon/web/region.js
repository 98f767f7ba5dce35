// The region of the set-up view: moved or resized by pointer, arrow keys or typed numbers.

import { attempt, dropDrafts, follow, markDrafts, watchDrafts } from "./actions.js";
import { put } from "./api.js";
import { byId, find, setText } from "./dom.js";

const FIELDS = /** @type {const} */ (["x", "y", "width", "height"]);
/** @type {Record<string, [number, number] | undefined>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
function clamp(value, low, high) {
  return Math.max(low, Math.min(Math.round(value), high));
}

/**
 * The nearest region that lies on the sensor.
 * @param {Region} wanted
 * @param {Size} sensor
 * @returns {Region}
 */
function onSensor(wanted, sensor) {
  const width = clamp(wanted.width, 1, sensor.width);
  const height = clamp(wanted.height, 1, sensor.height);
  const x = clamp(wanted.x, 0, sensor.width - width);
  return { x, y: clamp(wanted.y, 0, sensor.height - height), width, height };
}

/**
 * @param {Region} from
 * @param {[number, number]} by
 * @param {boolean} resize Move only the lower right corner.
 * @param {Size} sensor
 */
function shifted({ x, y, width, height }, [dx, dy], resize, sensor) {
  if (!resize) return onSensor({ x: x + dx, y: y + dy, width, height }, sensor);
  const size = {
    width: Math.min(width + dx, sensor.width - x),
    height: Math.min(height + dy, sensor.height - y),
  };
  return onSensor({ x, y, ...size }, sensor);
}

/**
 * Lays a box over the picture of the sensor.
 * @param {HTMLElement} box
 * @param {Region | null | undefined} region
 * @param {Size} sensor
 */
export function placeBox(box, region, sensor) {
  box.hidden = !region;
  if (!region) return;
  Object.assign(box.style, {
    left: `${(100 * region.x) / sensor.width}%`,
    top: `${(100 * region.y) / sensor.height}%`,
    width: `${(100 * region.width) / sensor.width}%`,
    height: `${(100 * region.height) / sensor.height}%`,
  });
}

/** @param {(typeof FIELDS)[number]} field */
function inputOf(field) {
  return find(`region-${field}`, HTMLInputElement);
}

export class RegionEditor {
  /** @type {{ region: Region, sensor: Size } | undefined} As the daemon has them. */
  #known;
  /** @type {Region | undefined} From the start of a change until the daemon has answered it. */
  #wanted;
  /** Changes reach the daemon in the order that they were made. */
  #sent = Promise.resolve();
  #box = byId("region");
  #form = find("region-form", HTMLFormElement);

  constructor() {
    const stage = byId("sensor-stage");
    stage.addEventListener("pointerdown", (event) => this.#drag(stage, event));
    this.#box.addEventListener("keydown", (event) => {
      const arrow = ARROWS[event.key];
      if (!arrow || !this.region || !this.#known) return;
      event.preventDefault();
      this.#want(shifted(this.region, arrow, event.shiftKey, this.#known.sensor));
    });
    this.#box.addEventListener("keyup", (event) => ARROWS[event.key] && this.#send());
    this.#box.addEventListener("blur", () => this.#send());
    watchDrafts(this.#form);
    this.#form.addEventListener("change", () => this.#takeTyped());
    this.#form.addEventListener("focusout", ({ relatedTarget }) => {
      const stays = relatedTarget instanceof HTMLInputElement && relatedTarget.form === this.#form;
      if (!stays && document.hasFocus()) dropDrafts(this.#form);
    });
  }

  get region() {
    return this.#wanted ?? this.#known?.region;
  }

  /** @param {Status} status */
  render({ setup_region: region, source: { sensor } }) {
    this.#known = region && sensor ? { region, sensor } : undefined;
    this.#show();
  }

  /** The four numbers count together, so those that do not fit yet stay drafts until the others are typed. */
  #takeTyped() {
    if (!this.#known) return;
    const { sensor } = this.#known;
    const [x, y, width, height] = FIELDS.map((field) => inputOf(field).valueAsNumber);
    const typed = { x, y, width, height };
    const nearest = onSensor(typed, sensor);
    const fits = FIELDS.every((field) => typed[field] === nearest[field]);
    const misfit = `${x}, ${y}, ${width}, ${height} is not a region of this ${sensor.width} × ${sensor.height} sensor.`;
    setText("region-misfit", fits ? "" : misfit);
    if (!fits) return;
    this.#want(typed);
    this.#send();
  }

  /**
   * Inside the box a drag moves it, on its corner it resizes it, and elsewhere it draws a new one.
   * A finger draws none, so that the page still scrolls.
   * @param {HTMLElement} stage
   * @param {PointerEvent} down
   */
  #drag(stage, down) {
    const before = this.region;
    if (down.button !== 0 || !before || !this.#known) return;
    const { sensor } = this.#known;
    const bounds = stage.getBoundingClientRect();
    const scale = sensor.width / bounds.width;
    const pixel = (/** @type {PointerEvent} */ { clientX, clientY }) => ({
      x: clamp((clientX - bounds.left) * scale, 0, sensor.width),
      y: clamp((clientY - bounds.top) * scale, 0, sensor.height),
    });
    const start = pixel(down);
    const resizing = down.target === byId("region-corner");
    const drawing = !resizing && (this.#box.classList.contains("whole") || down.target !== this.#box);
    if (drawing && down.pointerType === "touch") return;

    const move = (/** @type {PointerEvent} */ event) => {
      const { x, y } = pixel(event);
      const size = { width: Math.abs(x - start.x), height: Math.abs(y - start.y) };
      if (!drawing) this.#want(shifted(before, [x - start.x, y - start.y], resizing, sensor));
      else if (size.width + size.height > 4)
        this.#want(onSensor({ x: Math.min(x, start.x), y: Math.min(y, start.y), ...size }, sensor));
    };
    const dragging = new AbortController();
    const { signal } = dragging;
    stage.setPointerCapture(down.pointerId);
    stage.addEventListener("pointermove", move, { signal });
    stage.addEventListener("pointercancel", () => this.#want(undefined), { signal });
    stage.addEventListener(
      "lostpointercapture",
      ({ target }) => {
        if (target !== stage) return;
        dragging.abort();
        this.#send();
      },
      { signal },
    );
  }

  /** @param {Region | undefined} region */
  #want(region) {
    this.#wanted = region;
    this.#show();
  }

  #send() {
    const region = this.#wanted;
    if (!region) return;
    this.#sent = this.#sent.then(async () => {
      if (this.#wanted !== region) return;
      await attempt(this.#form, () => put("api/setup", { region }).then(() => ""));
      if (this.#wanted === region) this.#want(undefined);
    });
  }

  #show() {
    const { region } = this;
    this.#form.hidden = this.#box.hidden = !this.#known;
    if (!region || !this.#known) return;
    const { sensor } = this.#known;
    placeBox(this.#box, region, sensor);
    // A box over the whole sensor cannot move, and leaves no room to draw beside it.
    this.#box.classList.toggle("whole", region.width === sensor.width && region.height === sensor.height);
    for (const field of FIELDS) follow(inputOf(field), region[field]);
    markDrafts(this.#form);
    if (!this.#form.querySelector(".draft")) setText("region-misfit", "");
    setText("region-option", `--region ${FIELDS.map((field) => region[field]).join(",")}`);
  }
}
