// Pixels: events and images on canvases. These stay on black in both themes, as in a figure.

export const ON = [255, 176, 46];
export const OFF = [56, 152, 255];
/** From black through amber to white, rising evenly in lightness. */
const RAMP = [
  [0, 0, 0],
  [104, 44, 14],
  [204, 112, 16],
  [250, 190, 60],
  [255, 248, 220],
];

/** @param {HTMLCanvasElement} canvas */
function context(canvas) {
  const found = canvas.getContext("2d");
  if (!found) throw new Error("this browser cannot draw on a canvas");
  return found;
}

/**
 * Matches a canvas to its size on the screen and blacks it out. Drawing is then in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const pen = resize(canvas, Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio));
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.fillStyle = "#000";
  pen.fillRect(0, 0, width, height);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  return { pen, width, height };
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
function resize(canvas, width, height) {
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  return context(canvas);
}

/** @type {WeakMap<HTMLCanvasElement, Tile | undefined>} */
const painted = new WeakMap();

/**
 * Paints an image at one canvas pixel for each of its own, or clears the canvas.
 * @param {HTMLCanvasElement} canvas
 * @param {Tile | undefined} tile
 * @param {boolean} [grey] For the truth, so that nobody takes it for a reconstruction.
 */
export function paintTile(canvas, tile, grey = false) {
  if (painted.get(canvas) === tile) return;
  painted.set(canvas, tile);
  if (!tile) return context(canvas).clearRect(0, 0, canvas.width, canvas.height);
  const image = new ImageData(tile.width, tile.height);
  tile.values.forEach((value, index) => {
    const level = (value > 0 ? Math.min(value, 1) : 0) * (RAMP.length - 1);
    const stop = Math.min(Math.floor(level), RAMP.length - 2);
    for (let channel = 0; channel < 3; channel++) {
      const [low, high] = [RAMP[stop][channel], RAMP[stop + 1][channel]];
      image.data[4 * index + channel] = grey ? 225 * value : low + (high - low) * (level - stop);
    }
    image.data[4 * index + 3] = 255;
  });
  resize(canvas, tile.width, tile.height).putImageData(image, 0, 0);
}

/** Draws frames of events, with a gain that follows the scene. */
export class EventPainter {
  #scratch = document.createElement("canvas");
  /** The count that is drawn at about two thirds of full brightness. */
  #typical = 1;
  /** @type {EventFrame | undefined} */
  #last;

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {EventFrame} frame
   * @param {Region} view The sensor's pixels to show. It may reach past the sensor.
   * @param {Size} size What they fill, in CSS pixels.
   */
  draw(pen, frame, view, size) {
    if (frame !== this.#last) this.#adapt(frame);
    // Pixels are summed in blocks where the screen has fewer, so that no event vanishes.
    const block = Math.max(1, Math.round(view.width / (size.width * devicePixelRatio)));
    const [width, height] = [Math.ceil(view.width / block), Math.ceil(view.height / block)];
    const image = new ImageData(width, height);
    const { data } = image;
    const { pixels } = frame;
    const glow = Float32Array.from({ length: 256 }, (_, count) => 1 - Math.exp(-count / this.#typical));
    for (let at = 0; at < pixels.length; at += 3) {
      const x = Math.floor((pixels[at] - view.x) / block);
      const y = Math.floor((pixels[at + 1] - view.y) / block);
      if (x < 0 || y < 0 || x >= width || y >= height) continue;
      const off = pixels[at + 2] & 255;
      const on = pixels[at + 2] >> 8;
      // Brightness tells how many events came, and hue which polarity had the upper hand.
      const share = (on * on) / (on * on + off * off);
      const brightness = 0.2 + 0.8 * glow[Math.min(on + off, 255)];
      const index = 4 * (y * width + x);
      for (let channel = 0; channel < 3; channel++) {
        const value = brightness * (share * ON[channel] + (1 - share) * OFF[channel]);
        data[index + channel] = Math.max(data[index + channel], value);
      }
      data[index + 3] = 255;
    }
    resize(this.#scratch, width, height).putImageData(image, 0, 0);
    pen.imageSmoothingEnabled = size.width * devicePixelRatio < 2 * width;
    pen.drawImage(
      this.#scratch,
      0,
      0,
      view.width / block,
      view.height / block,
      0,
      0,
      size.width,
      size.height,
    );
  }

  /** @param {EventFrame} frame */
  #adapt(frame) {
    const { pixels } = frame;
    let events = 0;
    for (let at = 2; at < pixels.length; at += 3) events += (pixels[at] & 255) + (pixels[at] >> 8);
    if (events) this.#typical += (this.#last ? 0.1 : 1) * ((4.5 * events) / pixels.length - this.#typical);
    this.#last = frame;
  }
}
