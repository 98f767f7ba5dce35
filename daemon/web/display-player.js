// Draws the daemon's showings, slide by slide, and notes when each slide appeared.

import { RefreshClock } from "./display-clock.js";

/**
 * The sRGB value at which a screen gives this share of its full light.
 * @param {number} light
 */
function encode(light) {
  return 255 * (light <= 0.0031308 ? 12.92 * light : 1.055 * light ** (1 / 2.4) - 0.055);
}

/** @param {HTMLCanvasElement} canvas */
function penOf(canvas) {
  const pen = canvas.getContext("2d");
  if (!pen) throw new Error("this browser cannot draw on a canvas");
  return pen;
}

export class Player {
  clock = new RefreshClock();
  /** The first is on show. @type {Showing[]} */
  queue = [];
  /** @type {Played[]} */
  played = [];
  /** When the slides of the first in the queue appeared. @type {number[]} */
  #times = [];
  #due = 0;
  #canvas;
  #tile = document.createElement("canvas");
  #onSlide;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {(showing: Showing, slide: Slide) => void} onSlide Is called in the frame in which a slide is drawn.
   */
  constructor(canvas, onSlide) {
    this.#canvas = canvas;
    this.#onSlide = onSlide;
  }

  /**
   * No slide is ever skipped. One that comes late delays all after it, so the markers show that it did.
   * @param {number} now The time of this animation frame.
   */
  tick(now) {
    this.clock.see(now);
    const [showing] = this.queue;
    if (!showing || now < this.#due - this.clock.refreshMs / 2) return;
    const slide = showing.slides[this.#times.length];
    this.#draw(showing, slide);
    this.#onSlide(showing, slide);
    this.#due = now + slide.frames * this.clock.frameMs;
    if (this.#times.push(Math.round(1000 * now)) === showing.slides.length) {
      this.played.push({ id: showing.id, times_us: this.#times.splice(0) });
      this.queue.shift();
    }
  }

  /** Gives up what is queued. The daemon has those targets shown again. */
  clear() {
    this.queue = [];
    this.#times = [];
    penOf(this.#canvas).reset();
  }

  /**
   * @param {Showing} showing
   * @param {Slide} slide
   */
  #draw({ inverted, tile_span, target, dot }, { shows, x, y, level }) {
    const pen = penOf(this.#canvas);
    const side = this.#canvas.width;
    pen.clearRect(0, 0, side, side);
    if (shows === "nothing") return;
    const levels = shows === "dot" ? dot : target;
    const size = Math.sqrt(levels.length);
    const image = new ImageData(size, size);
    image.data.fill(255);
    levels.forEach((value, at) => {
      const light = (level * value) / 255;
      image.data.fill(encode(inverted ? 1 - light : light), 4 * at, 4 * at + 3);
    });
    if (this.#tile.width !== size) Object.assign(this.#tile, { width: size, height: size });
    penOf(this.#tile).putImageData(image, 0, 0);
    const width = Math.round(tile_span * side);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(
      this.#tile,
      Math.round(x * side - width / 2),
      Math.round(y * side - width / 2),
      width,
      width,
    );
  }
}
