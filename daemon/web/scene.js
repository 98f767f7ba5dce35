// The two large pictures: what the camera sees, and what the network makes of it.

/** @import { History } from "./history.js" */
/** @import { Moment } from "./playback.js" */

import { find, setBadges, setText } from "./dom.js";
import { describeRegion, duration, fixed } from "./format.js";
import { paintEvents, paintTile, surface } from "./paint.js";
import { GLANCE_US, imageAt } from "./playback.js";

const TRACK = "#ffffff";
const TRUTH = "#4fd6c4";
const LIMIT = "#b8a6ff";
const LABEL = "#9aa4b2";
/** How much of its surroundings is shown with the region. */
const MARGIN = 1.25;
const TRACK_STEPS = 64;
const OLD_S = 3;
/** So many segments in a row without a target call for an explanation. */
const EMPTY_RUN = 4;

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
 * @returns {[EventFrame[], string]}
 */
function chooseFrames({ mode, history, segment, index }) {
  const latest = history.frames.at(-1);
  const step = segment?.steps[index];
  const binUs = segment && history.binUsOf(segment);
  // Once the edges stop coming, the last blob must give way to what the camera sees now.
  const isCurrent = mode !== "live" || ageUs(history, segment) < GLANCE_US;
  if (summed.checked && binUs && step && isCurrent) {
    let frames = history.framesSinceEdge(segment, index, binUs);
    // A segment's first steps arrive before its first frame.
    const before = history.closed.at(-1);
    if (mode === "live" && before && (latest?.t_us ?? 0) <= segment.steps[0].t_us - binUs) {
      frames = history.framesSinceEdge(before, before.steps.length - 1, binUs);
    }
    if (frames.length) return [frames, "summed since the edge"];
  }
  // Without a model a segment has no steps, and its first burst stands for it.
  const heldUs = step?.t_us ?? (segment?.summary?.start_us ?? 0) + 1;
  const frame = mode === "live" || !segment ? latest : history.frameAt(segment, heldUs);
  return frame ? [[frame], `${Math.round(frame.span_us / 1000)} ms of events`] : [[], "no events were kept"];
}

/**
 * The time since a segment's last step. It is not known across a new start of the clock.
 * @param {History} history
 * @param {HeardSegment | undefined} segment
 */
function ageUs(history, segment) {
  return segment?.clock === history.clock ? history.nowUs - (segment.steps.at(-1)?.t_us ?? 0) : Infinity;
}

/** @param {Readonly<Moment>} moment */
export function renderEvents(moment) {
  const { mode, history, segment } = moment;
  const { pen, width, height } = surface(eventsCanvas);
  const [frames, note] = chooseFrames(moment);
  setText("events-note", note);
  if (!history.status) return;
  const { source, camera } = history.status;
  if (!source.sensor) return;
  const model = mode !== "live" && segment ? history.modelOf(segment) : history.status.model;
  const sensor = { x: 0, y: 0, ...source.sensor };
  const view = model && !wholeSensor.checked ? squareAround(model.region, MARGIN) : squareAround(sensor, 1);
  paintEvents(pen, frames, view, { width, height });

  pen.lineWidth = 1;
  pen.strokeStyle = "#ffffff30";
  pen.strokeRect(...place(sensor, view, width));
  if (camera?.region) {
    pen.strokeStyle = LIMIT;
    pen.strokeRect(...place(camera.region, view, width));
  }
  if (!model) return;
  const box = place(model.region, view, width);
  pen.strokeStyle = "#ffffffb0";
  pen.strokeRect(...box);
  Object.assign(pen, { fillStyle: "#d5dbe3", textAlign: "center" });
  pen.fillText(`region: ${describeRegion(model.region)}`, box[0] + box[2] / 2, box[1] - 7);
}

/** Why the picture is empty or old, if it is. @param {Readonly<Moment>} moment */
function notice({ mode, history, segment, index }) {
  const step = segment?.steps[index];
  if (!history.status?.model) return "No model is loaded";
  if (!segment || !step) return history.closed.length ? "No step ran" : "Waiting for a segment";
  if (!history.modelOf(segment)) return "This segment's model was replaced before the page heard of it";
  const ageS = mode === "live" ? ageUs(history, segment) / 1e6 : 0;
  if (ageS === Infinity) return history.nowUs > 1e6 * OLD_S ? "From before the source started again" : "";
  if (ageS > OLD_S) return `The last step was ${duration(ageS)} ago`;
  if (step.present) return "";
  const run = history.closed.filter(({ number }) => number <= segment.number).slice(-EMPTY_RUN);
  return run.length === EMPTY_RUN && run.every(({ summary }) => !summary?.present)
    ? "No target. If one is on show, the model does not suit this bench: roll back, or teach one."
    : "No target";
}

/**
 * The reconstruction at its tracked position, to the scale of the events beside it.
 * @param {Readonly<Moment>} moment
 */
export function renderScene(moment) {
  const { mode, history, segment, index } = moment;
  const { pen, width } = surface(sceneCanvas);
  const step = segment?.steps[index];
  const model = step ? history.modelOf(segment) : history.status?.model;
  const image = segment && imageAt(segment, index);
  const isEarlier = mode !== "live" && image && image.step !== step?.step;
  setText("scene-notice", notice(moment));
  setText("scene-note", step ? `segment ${step.segment} · step ${step.step}` : "");
  setText(
    "position",
    isEarlier ? `the image is of step ${image.step}` : step?.present ? describePosition(step) : "",
  );
  // Until it closes, a segment has no verdict of its own.
  const { drifted = false, damaged = false } = step ? { ...history.status, ...step, ...segment.summary } : {};
  // In real time a short segment is over for too brief a moment to show its own.
  const rests =
    mode !== "live" || history.status?.source.state !== "running" || ageUs(history, segment) > GLANCE_US;
  const doubtful = rests && segment?.summary?.doubtful === true;
  setBadges("scene-marks", { doubtful, drifted, damaged, unvalidated: step?.unvalidated ?? false });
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
