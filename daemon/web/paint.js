// Pixels: events and images on canvases. These stay on black in both themes, as in a figure.

const ON = [255, 176, 46];
const OFF = [56, 152, 255];
const BALANCED = [150, 150, 150];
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

const scratch = document.createElement("canvas");

/**
 * Draws ON minus OFF events, which is the change in log intensity, with a gain that follows the scene.
 * @param {CanvasRenderingContext2D} pen
 * @param {EventFrame[]} frames
 * @param {Region} view The sensor's pixels to show. It may reach past the sensor.
 * @param {Size} size What they fill, in CSS pixels.
 */
export function paintEvents(pen, frames, view, size) {
  // Pixels are summed in blocks where the screen has fewer, so that no event vanishes.
  const block = Math.max(1, Math.round(view.width / (size.width * devicePixelRatio)));
  const [width, height] = [Math.ceil(view.width / block), Math.ceil(view.height / block)];
  const { net, fired } = sumEvents(frames, view, block, { width, height });
  // Twice the mean is not swayed by a few hot pixels, as the maximum would be.
  const full = 0.5 + (2.2 * fired.reduce((sum, cell) => sum + Math.abs(net[cell]), 0)) / fired.length;
  const image = new ImageData(width, height);
  for (const cell of fired) {
    const hue = net[cell] > 0 ? ON : net[cell] < 0 ? OFF : BALANCED;
    const brightness = Math.min(0.12 + (0.88 * Math.abs(net[cell])) / full, 1.2);
    for (let channel = 0; channel < 3; channel++) image.data[4 * cell + channel] = brightness * hue[channel];
    image.data[4 * cell + 3] = 255;
  }
  resize(scratch, width, height).putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = size.width * devicePixelRatio < 2 * width;
  pen.drawImage(scratch, 0, 0, view.width / block, view.height / block, 0, 0, size.width, size.height);
}

/**
 * ON minus OFF for each cell of a grid, and a list of the cells that had events.
 * @param {EventFrame[]} frames
 * @param {Point} corner The sensor pixel at which the grid starts.
 * @param {number} block A cell's width in sensor pixels.
 * @param {Size} grid
 */
function sumEvents(frames, corner, block, { width, height }) {
  const net = new Int32Array(width * height);
  const seen = new Uint8Array(width * height);
  /** @type {number[]} */
  const fired = [];
  for (const { pixels } of frames) {
    for (let at = 0; at < pixels.length; at += 3) {
      const x = Math.floor((pixels[at] - corner.x) / block);
      const y = Math.floor((pixels[at + 1] - corner.y) / block);
      if (x < 0 || y < 0 || x >= width || y >= height) continue;
      const cell = y * width + x;
      net[cell] += (pixels[at + 2] >> 8) - (pixels[at + 2] & 255);
      if (!seen[cell]) fired.push(cell);
      seen[cell] = 1;
    }
  }
  return { net, fired };
}
