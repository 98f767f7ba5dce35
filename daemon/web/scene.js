// The two large pictures: what the camera sees, and what the network makes of it.

/** @import { Moment } from "./playback.js" */

import { find, setText } from "./dom.js";
import { duration, fixed } from "./format.js";
import { paintEvents, paintTile, surface } from "./paint.js";

const TRACK = "#ffffff";
const TRUTH = "#4fd6c4";
const LABEL = "#9aa4b2";
/** How much of its surroundings is shown with the region. */
const MARGIN = 1.25;
const TRACK_STEPS = 64;
const OLD_S = 3;
const HOLD_US = 500_000;

const eventsCanvas = find("events", HTMLCanvasElement);
const sceneCanvas = find("scene", HTMLCanvasElement);
const wholeSensor = find("whole-sensor", HTMLInputElement);
const summed = find("summed", HTMLInputElement);
const tileCanvas = document.createElement("canvas");

/**
 * A square about the middle of an area.
 * @param {Region} area
 * @param {number} margin
 * @returns {Region}
 */
function squareAround(area, margin) {
  const side = Math.round(Math.max(area.width, area.height) * margin);
  const x = Math.round(area.x + (area.width - side) / 2);
  return { x, y: Math.round(area.y + (area.height - side) / 2), width: side, height: side };
}

/**
 * Where some sensor pixels lie on a canvas that shows `view`.
 * @param {Region} area
 * @param {Region} view
 * @param {number} side The canvas's width and height.
 * @returns {[number, number, number, number]}
 */
function place(area, view, side) {
  const scale = side / view.width;
  return [(area.x - view.x) * scale, (area.y - view.y) * scale, area.width * scale, area.height * scale];
}

/**
 * The frames to draw, and what to call them.
 * @param {Readonly<Moment>} moment
 * @param {Model | null} model
 * @returns {[EventFrame[], string]}
 */
function chooseFrames({ mode, history, segment, index }, model) {
  const latest = history.frames.at(-1);
  const step = segment?.steps[index];
  // Once the edges stop coming, the last blob must give way to what the camera sees now.
  if (
    summed.checked &&
    model &&
    segment &&
    step &&
    (mode !== "live" || history.nowUs - step.t_us < HOLD_US)
  ) {
    let frames = history.framesSinceEdge(segment, index, model.bin_us);
    // A segment's first steps arrive before its first frame.
    const before = history.closed.at(-1);
    if (mode === "live" && before && (latest?.t_us ?? 0) <= segment.steps[0].t_us - model.bin_us) {
      frames = history.framesSinceEdge(before, before.steps.length - 1, model.bin_us);
    }
    if (frames.length) return [frames, "summed since the edge"];
  }
  const frame = mode === "live" ? latest : history.frameAt(step?.t_us ?? 0);
  return frame
    ? [[frame], `${Math.round(frame.span_us / 1000)} ms of events`]
    : [[], "no events at this time"];
}

/**
 * @param {Readonly<Moment>} moment
 * @param {Status} status
 */
export function renderEvents(moment, { source, model }) {
  const { pen, width, height } = surface(eventsCanvas);
  const [frames, note] = chooseFrames(moment, model);
  setText("events-note", note);
  if (!source.sensor) return;
  const sensor = { x: 0, y: 0, ...source.sensor };
  const view = model && !wholeSensor.checked ? squareAround(model.region, MARGIN) : squareAround(sensor, 1);
  paintEvents(pen, frames, view, { width, height });

  pen.lineWidth = 1;
  pen.strokeStyle = "#ffffff30";
  pen.strokeRect(...place(sensor, view, width));
  if (!model) return;
  const box = place(model.region, view, width);
  pen.strokeStyle = "#ffffffb0";
  pen.strokeRect(...box);
  const { region } = model;
  Object.assign(pen, { fillStyle: "#d5dbe3", textAlign: "center" });
  const label = `region: ${region.width} × ${region.height} px at (${region.x}, ${region.y})`;
  pen.fillText(label, box[0] + box[2] / 2, box[1] - 7);
}

/**
 * The reconstruction at its tracked position, to the scale of the events beside it.
 * @param {Readonly<Moment>} moment
 * @param {Status} status
 */
export function renderScene({ mode, history, segment, index }, { model }) {
  const { pen, width } = surface(sceneCanvas);
  const step = model ? segment?.steps[index] : undefined;
  const waiting = model ? "Waiting for a trigger edge" : "No model is loaded";
  const ageS = step && mode === "live" ? (history.nowUs - step.t_us) / 1e6 : 0;
  const notice = ageS > OLD_S ? `The last step was ${duration(ageS)} ago` : step?.present ? "" : "No target";
  setText("scene-notice", step ? notice : waiting);
  setText("scene-note", step ? `segment ${step.segment} · step ${step.step}` : "");
  setText("position", step?.present ? describePosition(step) : "");
  if (!model) return;

  const [left, top, across, down] = place(model.region, squareAround(model.region, MARGIN), width);
  /** @type {(point: Point) => [number, number]} */
  const at = ({ x, y }) => [left + x * across, top + y * down];
  Object.assign(pen, { lineWidth: 1, strokeStyle: "#ffffff14", fillStyle: LABEL, textBaseline: "middle" });
  for (const tick of [0, 0.25, 0.5, 0.75, 1]) {
    trace(pen, [at({ x: tick, y: 0 }), at({ x: tick, y: 1 })]);
    trace(pen, [at({ x: 0, y: tick }), at({ x: 1, y: tick })]);
    if (tick % 0.5) continue;
    pen.textAlign = "center";
    pen.fillText(String(tick), left + tick * across, top + down + 12);
    pen.textAlign = "right";
    pen.fillText(String(tick), left - 6, top + tick * down);
  }
  pen.strokeStyle = "#ffffff50";
  pen.strokeRect(left, top, across, down);
  if (!step || !segment) return;

  const steps = segment.steps.slice(Math.max(0, index + 1 - TRACK_STEPS), index + 1);
  const truths = steps.flatMap(({ truth }) => (truth ? [at(truth)] : []));
  drawTrail(pen, truths, TRUTH);
  // Without a target, x and y are only a guess, and the latest image that arrived may be older than the step.
  if (step.present) drawTrail(pen, steps.slice(steps.findLastIndex((it) => !it.present) + 1).map(at), TRACK);
  const image = step.present && segment.images.findLast((it) => it.step <= step.step);
  if (image) {
    const [x, y] = at(step);
    const side = model.tile_span * across;
    paintTile(tileCanvas, image);
    // The trails show through the image's dark parts only, so that they do not cross out its strokes.
    Object.assign(pen, { imageSmoothingQuality: "high", globalCompositeOperation: "lighten" });
    pen.drawImage(tileCanvas, x - side / 2, y - side / 2, side, side);
    pen.globalCompositeOperation = "source-over";
  }
  if (step.truth) drawRing(pen, at(step.truth), 6, TRUTH);
  if (step.present) drawRing(pen, at(step), 2.5, TRACK);
}

/** @param {Step} step */
function describePosition({ x, y, x_mm, y_mm }) {
  return x_mm === undefined
    ? `x ${fixed(x, 3)}  y ${fixed(y, 3)}`
    : `x ${fixed(x_mm, 2)} mm  y ${fixed(y_mm, 2)} mm`;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {[number, number][]} points
 */
function trace(pen, points) {
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  pen.stroke();
}

/**
 * A line that fades into the past.
 * @param {CanvasRenderingContext2D} pen
 * @param {[number, number][]} points
 * @param {string} strokeStyle
 */
function drawTrail(pen, points, strokeStyle) {
  pen.save();
  Object.assign(pen, { strokeStyle, lineWidth: 1.25, lineCap: "round" });
  points.forEach((point, index) => {
    pen.globalAlpha = 0.25 + (0.45 * (index + 1)) / points.length;
    if (index) trace(pen, [points[index - 1], point]);
  });
  pen.restore();
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {[number, number]} centre
 * @param {number} radius
 * @param {string} strokeStyle
 */
function drawRing(pen, centre, radius, strokeStyle) {
  pen.save();
  Object.assign(pen, { strokeStyle, lineWidth: 1.5, shadowColor: "#000", shadowBlur: 3 });
  pen.beginPath();
  pen.arc(...centre, radius, 0, 2 * Math.PI);
  pen.stroke();
  pen.restore();
}
