// The recent past, in bounded memory.

const MAX_SEGMENTS = 24;
const MAX_STEPS = 4096;
const MAX_IMAGES = 256;
const MAX_EDGES = 4096;
const MAX_FRAMES = 150;
const MAX_FRAME_BYTES = 32e6;
const MAX_SUMMED_FRAMES = 25;

/**
 * @template T
 * @param {T[]} list
 * @param {T} item
 * @param {number} limit
 */
export function pushBounded(list, item, limit) {
  if (list.push(item) > limit) list.shift();
}

export class History {
  /** @type {HeardSegment[]} In order of number. */
  segments = [];
  /** @type {Edge[]} */
  edges = [];
  /** @type {EventFrame[]} */
  frames = [];
  #lastStepUs = 0;

  /** The latest time heard of, on the sensor's clock. */
  get nowUs() {
    return Math.max(this.#lastStepUs, this.edges.at(-1)?.t_us ?? 0, this.frames.at(-1)?.t_us ?? 0);
  }

  get closed() {
    return this.segments.filter((segment) => segment.summary);
  }

  /** @param {StreamMessage} message */
  add(message) {
    switch (message.type) {
      case "hello":
        return this.#clear();
      case "step":
        // A camera that was plugged in again, or a recording that loops, starts its clock anew.
        if (message.t_us < this.#lastStepUs) this.#clear();
        this.#lastStepUs = message.t_us;
        return pushBounded(this.#segment(message.segment).steps, message, MAX_STEPS);
      case "edge":
        if (message.t_us < (this.edges.at(-1)?.t_us ?? 0)) this.#clear();
        return pushBounded(this.edges, message, MAX_EDGES);
      case "segment":
        this.#segment(message.segment).summary = message;
        return;
      case "truth":
        this.#segment(message.segment).truth = message;
        return;
      case "result":
        this.#segment(message.segment).result = message;
        // For a segment from before this page opened, it is the only image.
        return this.#addImage(message);
      case "image":
        return this.#addImage(message);
      case "events":
        return this.#addFrame(message);
    }
  }

  /** A copy that later messages leave alone. */
  snapshot() {
    const copy = new History();
    copy.segments = this.segments.map((it) => ({ ...it, steps: [...it.steps], images: [...it.images] }));
    copy.edges = [...this.edges];
    copy.frames = [...this.frames];
    copy.#lastStepUs = this.#lastStepUs;
    return copy;
  }

  /** The frame of events that covers this time, if it was kept. @param {number} t_us */
  frameAt(t_us) {
    return this.frames.find((frame) => frame.t_us - frame.span_us < t_us && t_us <= frame.t_us);
  }

  /**
   * The frames from a segment's first bin up to one of its steps. Their sum is the blob.
   * There are none if the sum would mislead: a frame is missing, or one reaches into a neighbouring segment's
   * burst of events.
   * @param {HeardSegment} segment
   * @param {number} index Of the step.
   * @param {number} bin_us
   */
  framesSinceEdge(segment, index, bin_us) {
    const { steps, summary } = segment;
    const first = steps[0]?.step === 0 && this.frameAt(steps[0].t_us - bin_us + 1);
    if (!first) return [];
    const before = this.segments[this.segments.indexOf(segment) - 1]?.summary;
    if (before && first.t_us - first.span_us < before.end_us + bin_us) return [];
    if (summary && first.t_us > summary.end_us) return [];
    const untilUs = Math.max(first.t_us, steps[index].t_us);
    const frames = this.frames.filter(({ t_us }) => first.t_us <= t_us && t_us <= untilUs);
    const whole = frames.every((it, at) => at === 0 || it.t_us - it.span_us === frames[at - 1].t_us);
    return whole && frames.length <= MAX_SUMMED_FRAMES ? frames : [];
  }

  #clear() {
    this.segments = [];
    this.edges = [];
    this.frames = [];
    this.#lastStepUs = 0;
  }

  /** Images travel apart from steps, so either may be the first to name a segment. @param {number} number */
  #segment(number) {
    let segment = this.segments.findLast((it) => it.number === number);
    if (!segment) {
      segment = { number, steps: [], images: [] };
      this.segments = [...this.segments, segment].sort((a, b) => a.number - b.number).slice(-MAX_SEGMENTS);
    }
    return segment;
  }

  /** @param {Tile} image */
  #addImage(image) {
    const segment = this.#segment(image.segment);
    // A long segment keeps every other image, so that its whole course stays on show.
    const stride = segment.images.length < MAX_IMAGES ? 1 : 2;
    const kept = segment.images.filter((it, index) => it.step !== image.step && index % stride === 0);
    segment.images = [...kept, image].sort((a, b) => a.step - b.step);
  }

  /** @param {EventFrame} frame */
  #addFrame(frame) {
    if (frame.t_us < (this.frames.at(-1)?.t_us ?? 0)) this.frames = [];
    pushBounded(this.frames, frame, MAX_FRAMES);
    let bytes = this.frames.reduce((sum, it) => sum + it.pixels.byteLength, 0);
    while (bytes > MAX_FRAME_BYTES && this.frames.length > 1)
      bytes -= this.frames.shift()?.pixels.byteLength ?? 0;
  }
}
