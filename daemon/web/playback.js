// Which moment the live view shows. A target lasts a fifth of a second, too short for the eye,
// so the view can also replay segments slowly or hold still. The daemon runs on regardless.

/** @import { History } from "./history.js" */

const SLOW_SEGMENT_MS = 2200;
const SLOW_HOLD_MS = 900;
/** What passes more quickly than this cannot be followed by eye. */
export const GLANCE_US = 500_000;

/**
 * @typedef {"live" | "slow" | "paused"} Mode
 * @typedef {object} Moment All that the pictures are drawn from.
 * @property {Mode} mode
 * @property {History} history Unless the mode is live, a snapshot.
 * @property {HeardSegment | undefined} segment
 * @property {number} index Into the segment's steps.
 */

/** @param {HeardSegment | undefined} segment */
function lastedUs(segment) {
  return (segment?.steps.at(-1)?.t_us ?? 0) - (segment?.steps[0]?.t_us ?? 0);
}

/** The newest segment that can be drawn. @param {History} history */
function newest(history) {
  const drawable = history.segments.filter((it) => it.steps.length && (it.images.length || it.result));
  // The status that describes a new model comes a moment after its first steps.
  return drawable.findLast((segment) => history.modelOf(segment)) ?? drawable.at(-1);
}

/**
 * The segment that a person is looking at. Short ones count once they are whole, since they grow too fast to follow.
 * @param {Readonly<Pick<Moment, "mode" | "history" | "segment">>} moment
 */
export function watched({ mode, history, segment }) {
  const whole = history.closed.at(-1);
  const isSlow = Math.max(lastedUs(segment), lastedUs(whole)) > GLANCE_US;
  return mode !== "live" || isSlow ? segment : (whole ?? segment);
}

/**
 * The step that stands for a segment: its last with a target, unless it is open and the target has long gone.
 * @param {HeardSegment | undefined} segment
 */
export function restingIndex(segment) {
  const steps = segment?.steps ?? [];
  const last = steps.length - 1;
  const present = steps.findLastIndex((step) => step.present);
  return present >= 0 && (segment?.summary || steps[last].t_us - steps[present].t_us < GLANCE_US)
    ? present
    : last;
}

/**
 * The image of a step with a target, or the latest before it that arrived.
 * @param {HeardSegment} segment
 * @param {number} index
 * @returns {Tile | undefined}
 */
export function imageAt(segment, index) {
  const step = segment.steps[index];
  if (!step?.present) return undefined;
  const image = segment.images.findLast((it) => it.step <= step.step && it.step >= segment.steps[0].step);
  // The segment's own image is that of its last step with a target, and is never missed.
  const isResult = segment.result && image?.step !== step.step && index === restingIndex(segment);
  return isResult && segment.result ? { ...segment.result, step: step.step } : image;
}

export class Playback {
  /** @type {Moment} */
  #moment;
  #startedAt = 0;
  #live;

  /** @param {History} live */
  constructor(live) {
    this.#live = live;
    this.#moment = { mode: "live", history: live, segment: undefined, index: 0 };
  }

  /** Lets go of all that belongs to an earlier run. @param {History} live */
  restart(live) {
    this.#live = live;
    this.#moment = { mode: "live", history: live, segment: undefined, index: 0 };
  }

  /** @param {Mode} mode */
  setMode(mode) {
    if (mode === "slow") this.#replayNewest();
    if (mode === "paused" && this.#moment.mode === "live") this.#hold(watched(this.now()));
    this.#moment.mode = mode;
  }

  /** Pauses on a segment's image. @param {number} number */
  showSegment(number) {
    this.setMode("paused");
    this.#select(this.#moment.history.segments.find((segment) => segment.number === number));
  }

  /** Pauses on a step of the segment on show. @param {number} index */
  showStep(index) {
    this.setMode("paused");
    this.#moment.index = Math.max(0, Math.min(index, (this.#moment.segment?.steps.length ?? 0) - 1));
  }

  /** @returns {Readonly<Moment>} */
  now() {
    const moment = this.#moment;
    if (moment.mode === "live") {
      moment.history = this.#live;
      this.#select(newest(this.#live));
    } else if (moment.mode === "slow") {
      if (performance.now() - this.#startedAt > SLOW_SEGMENT_MS + SLOW_HOLD_MS) this.#replayNewest();
      const last = restingIndex(moment.segment);
      const progress = (performance.now() - this.#startedAt) / SLOW_SEGMENT_MS;
      moment.index = Math.min(Math.floor(progress * (last + 1)), last);
    }
    return moment;
  }

  #replayNewest() {
    this.#hold(this.#live.closed.at(-1) ?? this.#live.segments.at(-1));
    this.#startedAt = performance.now();
  }

  /** @param {HeardSegment | undefined} segment */
  #hold(segment) {
    this.#moment.history = this.#live.snapshot();
    this.#select(this.#moment.history.segments.find(({ number }) => number === segment?.number));
  }

  /** @param {HeardSegment | undefined} segment */
  #select(segment) {
    this.#moment.segment = segment;
    this.#moment.index = restingIndex(segment);
  }
}
