// The dashboard's own types. Those of the daemon's messages are in protocol.d.ts.

type Biases = Camera["biases"];

/** A reconstruction or a true image, in 0..1. */
interface Tile extends Size {
  segment: number;
  step: number;
  values: Float32Array;
}

/** The pixels that fired: three 16-bit words each, x, y and `ON << 8 | OFF`. */
interface EventFrame extends Size {
  t_us: number;
  span_us: number;
  pixels: Uint16Array;
}

/** On which of a run's clocks its times are. */
interface Clocked {
  clock: number;
}

type ImageKind = "image" | "result" | "measured" | "truth";

/** A text message, or a binary one that has been decoded. */
type StreamMessage = Message | ({ type: ImageKind } & Tile) | ({ type: "events" } & EventFrame);

/** All that the page has heard of one segment. */
interface HeardSegment extends Partial<Clocked> {
  number: number;
  steps: Step[];
  /** In order of step. A slow page misses some. */
  images: Tile[];
  /** The last image that showed a target, once the segment has closed. */
  result?: Tile;
  /** The linear estimate, with no learnt prior. Not every model gives one. */
  measured?: Tile;
  truth?: Tile;
  /** Set once the segment has closed. */
  summary?: Segment;
}
