// Which moment the live view shows. A target lasts a fifth of a second, too short for the eye,
// so the view can also replay segments slowly or hold still. The daemon runs on regardless.

/** @import { History } from "./history.js" */

const SLOW_SEGMENT_MS = 2200;
const SLOW_HOLD_MS = 900;

/**
 * @typedef {"live" | "slow" | "paused"} Mode
 * @typedef {object} Moment
 * @property {Mode} mode
 * @property {History} history
 * @property {HeardSegment | undefined} segment
 * @property {number} index Into the segment's steps.
 */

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

  /** @param {Mode} mode */
  setMode(mode) {
    if (mode === "slow" || (mode === "paused" && this.#moment.mode === "live")) this.#freeze();
    this.#moment.mode = mode;
  }

  /** Pauses on the last step of a segment. @param {number} number */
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
      this.#select(this.#live.segments.findLast((segment) => segment.steps.length && segment.images.length));
    } else if (moment.mode === "slow") {
      if (performance.now() - this.#startedAt > SLOW_SEGMENT_MS + SLOW_HOLD_MS) this.#freeze();
      const steps = moment.segment?.steps.length ?? 0;
      const progress = (performance.now() - this.#startedAt) / SLOW_SEGMENT_MS;
      moment.index = Math.min(Math.floor(progress * steps), steps - 1);
    }
    return moment;
  }

  #freeze() {
    const history = (this.#moment.history = this.#live.snapshot());
    this.#select(history.closed.at(-1) ?? history.segments.at(-1));
    this.#startedAt = performance.now();
  }

  /** @param {HeardSegment | undefined} segment */
  #select(segment) {
    this.#moment.segment = segment;
    this.#moment.index = (segment?.steps.length ?? 0) - 1;
  }
}
