// All that the page knows of one run of the daemon, in bounded memory. It outlives every connection: a message that
// comes twice is taken once, and what was missed stays a gap.

const MAX_SEGMENTS = 24;
const MAX_STEPS = 4096;
const MAX_IMAGES = 256;
const MAX_EDGES = 4096;
const MAX_FRAMES = 150;
const MAX_FRAME_BYTES = 32e6;
const MAX_SUMMED_FRAMES = 25;
/** The events of a marker's last flash have died down this many frames before its target. */
const DARK_FRAMES = 3;
const MAX_SUMMARIES = 3600;
const MAX_MODELS = 32;
const MAX_RATES = 64;

/**
 * @template T
 * @param {T[]} list
 * @param {T} item
 * @param {number} limit
 */
function pushBounded(list, item, limit) {
  if (list.push(item) > limit) list.shift();
}

export class History {
  /** @type {Status | undefined} The latest. */
  status;
  /** @type {HeardSegment[]} In order of number. */
  segments = [];
  /** @type {Segment[]} These reach much further back than `segments`. */
  summaries = [];
  /** @type {(Edge & Clocked)[]} */
  edges = [];
  /** @type {(EventFrame & Clocked)[]} */
  frames = [];
  /** @type {Setup | undefined} The latest. */
  setup;
  /** @type {(PolarityRates & { heardS: number })[]} Of the set-up view's region. */
  rates = [];
  /** Counts the sensor's clocks. A camera that is plugged in again, or a recording that loops, starts a new one. */
  clock = 0;
  /** @type {Model[]} Each that has run while the page listened. */
  #models = [];
  /** The latest time of each kind of message, on the present clock. */
  #latestUs = { step: 0, segment: 0, edge: 0, events: 0 };
  #lastStep = { segment: -1, step: -1 };

  /** The latest time heard of, on the present clock. */
  get nowUs() {
    return Math.max(...Object.values(this.#latestUs));
  }

  get closed() {
    return this.segments.filter((segment) => segment.summary);
  }

  /** Whether no edge has passed since the last one that was heard. */
  get hasLatestEdge() {
    return (this.status?.totals.edges ?? 0) <= (this.edges.at(-1)?.number ?? -1) + 1;
  }

  /** The model that made a segment, unless it was gone before the page heard of it. @param {HeardSegment} segment */
  modelOf({ steps, summary }) {
    const id = steps[0]?.model ?? summary?.model;
    return this.#models.find((model) => model.id === id);
  }

  /**
   * The length of a segment's steps. Between markers they follow the screen, and not the model.
   * @param {HeardSegment} segment
   */
  binUsOf(segment) {
    const first = segment.steps[0];
    const last = segment.steps[segment.steps.length - 1];
    return first === last
      ? this.modelOf(segment)?.bin_us
      : (last.t_us - first.t_us) / (last.step - first.step);
  }

  /** @param {StreamMessage} message */
  add(message) {
    switch (message.type) {
      case "status":
        return this.#addStatus(message);
      case "step":
        return this.#addStep(message);
      case "segment":
        return this.#addSummary(message);
      case "edge":
        if (message.number <= (this.edges.at(-1)?.number ?? -1)) return;
        return pushBounded(this.edges, { ...message, clock: this.#tick("edge", message.t_us) }, MAX_EDGES);
      case "truth":
      case "measured":
      case "result":
        this.#segment(message.segment)[message.type] ??= message;
        return;
      case "image":
        return this.#addImage(message);
      case "events":
        return this.#addFrame(message);
      case "setup":
        this.setup = message;
        return pushBounded(
          this.rates,
          { ...message.region_rates, heardS: performance.now() / 1000 },
          MAX_RATES,
        );
    }
  }

  /** A copy of the pictures and what describes them, which later messages leave alone. */
  snapshot() {
    const copy = new History();
    copy.status = this.status;
    copy.segments = this.segments.map((it) => ({ ...it, steps: [...it.steps] }));
    copy.edges = [...this.edges];
    copy.frames = [...this.frames];
    copy.clock = this.clock;
    copy.#models = [...this.#models];
    copy.#latestUs = { ...this.#latestUs };
    return copy;
  }

  /**
   * The frame of events that covers a time on a segment's clock, if it was kept.
   * @param {HeardSegment} segment
   * @param {number} t_us
   */
  frameAt({ clock }, t_us) {
    return this.frames.find((it) => it.clock === clock && it.t_us - it.span_us < t_us && t_us <= it.t_us);
  }

  /**
   * The frames from a segment's first bin up to one of its steps. Their sum is the blob.
   * There are none if the sum would mislead: a frame is missing, or one reaches into a neighbouring segment's
   * burst of events, or a marker's.
   * @param {HeardSegment} segment
   * @param {number} index Of the step.
   * @param {number} bin_us
   */
  framesSinceEdge(segment, index, bin_us) {
    const { steps, summary, clock } = segment;
    const first = steps[0]?.step === 0 && this.frameAt(segment, steps[0].t_us - bin_us + 1);
    if (!first) return [];
    const before = this.segments.findLast((it) => it.clock === clock && it.number < segment.number)?.summary;
    if (before && first.t_us - first.span_us < before.end_us + bin_us) return [];
    const isMarked = (summary ?? before)?.marker !== undefined || (this.status?.display.shown ?? 0) > 0;
    const reachUs = steps[0].t_us - bin_us - (first.t_us - first.span_us);
    if (isMarked && reachUs > DARK_FRAMES * bin_us) return [];
    if (summary && first.t_us > summary.end_us) return [];
    const untilUs = Math.max(first.t_us, steps[index].t_us);
    const frames = this.frames.filter(
      (it) => it.clock === clock && first.t_us <= it.t_us && it.t_us <= untilUs,
    );
    const whole = frames.every((it, at) => at === 0 || it.t_us - it.span_us === frames[at - 1].t_us);
    return whole && frames.length <= MAX_SUMMED_FRAMES ? frames : [];
  }

  /**
   * Notes a time, and gives the clock that it is on.
   * @param {"step" | "segment" | "edge" | "events"} kind
   * @param {number} t_us
   */
  #tick(kind, t_us) {
    if (t_us < this.#latestUs[kind]) {
      this.clock++;
      this.#latestUs = { step: 0, segment: 0, edge: 0, events: 0 };
    }
    this.#latestUs[kind] = t_us;
    return this.clock;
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

  /** The answer to an action may overtake a status on the stream. @param {Status} status */
  #addStatus(status) {
    if (status.uptime_s < (this.status?.uptime_s ?? 0)) return;
    this.status = status;
    const { model } = status;
    if (model && !this.#models.some(({ id }) => id === model.id))
      pushBounded(this.#models, model, MAX_MODELS);
  }

  /** @param {Step} step */
  #addStep(step) {
    if ((step.segment - this.#lastStep.segment || step.step - this.#lastStep.step) <= 0) return;
    this.#lastStep = step;
    const segment = this.#segment(step.segment);
    segment.clock = this.#tick("step", step.t_us);
    pushBounded(segment.steps, step, MAX_STEPS);
  }

  /** @param {Segment} summary */
  #addSummary(summary) {
    if (summary.segment <= (this.summaries.at(-1)?.segment ?? -1)) return;
    const segment = this.#segment(summary.segment);
    const clock = this.#tick("segment", summary.start_us);
    segment.clock ??= clock;
    segment.summary = summary;
    pushBounded(this.summaries, summary, MAX_SUMMARIES);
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
    // Frames travel apart from the rest, so the last of an old clock may come just after the first step of a new one.
    const isAlone = this.frames.at(-1)?.clock === this.clock && this.frames.at(-2)?.clock !== this.clock;
    if (isAlone && frame.t_us < this.#latestUs.events) {
      this.frames.pop();
      this.#latestUs.events = 0;
    }
    pushBounded(this.frames, { ...frame, clock: this.#tick("events", frame.t_us) }, MAX_FRAMES);
    let bytes = this.frames.reduce((sum, it) => sum + it.pixels.byteLength, 0);
    while (bytes > MAX_FRAME_BYTES && this.frames.length > 1)
      bytes -= this.frames.shift()?.pixels.byteLength ?? 0;
  }
}
