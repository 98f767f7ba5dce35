// The screen's refresh period, from the times of the animation frames, and the frame period that is made of it.

/** Enough to follow a clock that drifts, or a window that moves to another screen. */
const KEPT = 240;
const ENOUGH = 20;
/** A faster screen holds each frame for several refreshes, which leaves slow pixels the time to follow. */
const LEAST_FRAME_MS = 9.5;

export class RefreshClock {
  /** @type {number[]} */
  #intervals = [];
  /** @type {number | undefined} */
  #last;
  refreshMs = 0;

  /** @param {number} now The time of an animation frame. */
  see(now) {
    if (this.#last !== undefined && now > this.#last) this.#intervals.push(now - this.#last);
    this.#last = now;
    this.#intervals.splice(0, this.#intervals.length - KEPT);
    if (this.#intervals.length < ENOUGH) return;
    // A dropped frame makes an interval twice as long or more. Browsers round their times, so the rest are averaged.
    const short = this.#intervals.toSorted((a, b) => a - b)[this.#intervals.length >> 2];
    const whole = this.#intervals.filter((interval) => Math.abs(interval - short) < short / 2);
    this.refreshMs = whole.reduce((sum, interval) => sum + interval) / whole.length;
  }

  /** 0 until it is known. */
  get frameMs() {
    return this.refreshMs && this.refreshMs * Math.ceil(LEAST_FRAME_MS / this.refreshMs);
  }
}
