// The parts of the daemon's messages that the dashboard reads. The crate in proto/ defines them.

interface Size {
  width: number;
  height: number;
}

interface Point {
  x: number;
  y: number;
}

interface Region extends Point, Size {}

type Biases = Record<string, number>;

interface Step extends Point {
  segment: number;
  step: number;
  t_us: number;
  x_mm?: number;
  y_mm?: number;
  present: boolean;
  damaged: boolean;
  truth?: Point;
}

interface Score {
  iou: number;
  scene_ssim: number;
  track_mm: number;
}

interface Summary {
  segment: number;
  start_us: number;
  end_us: number;
  steps: number;
  events: number;
  energy_j: number;
  present: boolean;
  drift: number | null;
  drifted: boolean;
  damaged: boolean;
  damage: string[];
  score?: Score;
}

interface Edge {
  t_us: number;
  channel: number;
  rising: boolean;
}

interface PolarityRates {
  on_per_s: number;
  off_per_s: number;
}

interface Setup {
  sensor_rates: PolarityRates;
  region: Region;
  region_rates: PolarityRates;
  since_edge: { bin_us: number; edges: number; on: number[]; off: number[] };
  hot_pixels: (Point & { events_per_s: number })[];
}

interface Model {
  id: string;
  network: string;
  engine: string;
  parameters: number;
  region: Region;
  bin_us: number;
  steps: number;
  tile_span: number;
  simulated: boolean;
  biases: Biases;
  medium: string | null;
}

interface Camera {
  biases: Biases;
  biases_unlike_model: string[];
}

interface Recording {
  on: boolean;
  file: string | null;
  bytes: number;
  segments: number;
  empty_segments: number;
  disk_left_s: number | null;
  error: string | null;
}

interface Timing {
  p50_ms: number;
  p99_ms: number;
}

interface Status {
  version: string;
  uptime_s: number;
  source: {
    kind: "bench" | "camera" | "file" | "pipe";
    name: string;
    state: "starting" | "running" | "retrying" | "ended" | "failed";
    error: string | null;
    simulated: boolean;
    sensor: Size | null;
    idle_s: number | null;
  };
  model: Model | null;
  rollback: string | null;
  unvalidated: boolean;
  drift: number | null;
  drifted: boolean;
  rates: { events_per_s: number; steps_per_s: number; edges_per_s: number; load: number };
  totals: { steps: number; segments: number };
  latency: Timing;
  step_time: Timing;
  lag_ms: number;
  losses: Record<
    | "shed_events"
    | "skipped_steps"
    | "damaged_segments"
    | "trigger_faults"
    | "clock_faults"
    | "dropped_results"
    | "disconnects",
    number
  >;
  activity: { layers: { name: string; rate: number }[]; accumulates: number; multiply_accumulates: number };
  camera: Camera | null;
  recording: Recording;
  warnings: string[];
}

interface Swap {
  id: string;
  first_segment: number;
  persisted: boolean;
}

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

type Message =
  | { type: "hello" | "lagged" | "end" }
  | ({ type: "step" } & Step)
  | ({ type: "segment" } & Summary)
  | ({ type: "edge" } & Edge)
  | ({ type: "setup" } & Setup)
  | ({ type: "status" } & Status)
  | ({ type: "image" | "result" | "truth" } & Tile)
  | ({ type: "events" } & EventFrame);

/** All that the page has heard of one segment. */
interface Segment {
  number: number;
  steps: Step[];
  /** In order of step. A slow page misses some. */
  images: Tile[];
  /** The last image that showed a target, once the segment has closed. */
  result?: Tile;
  truth?: Tile;
  /** Set once the segment has closed. */
  summary?: Summary;
}
