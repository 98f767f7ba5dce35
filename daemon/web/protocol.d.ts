// Generated from proto/ by `GOLDEYE_UPDATE=1 cargo test --workspace typescript`.

/** The mean of a step, over the last segment. */
type Activity = { layers: Array<Layer>, accumulates: number, multiply_accumulates: number, energy_j: number, };

/** The open camera's settings, as read back from it. */
type Camera = { serial: string,
/** The speed of its link: 480 on USB 2, and 5000 or more on USB 3. Null if OpenEB does not tell. */
usb_mbit_per_s: number | null, biases: { [key in string]: number },
/** The biases that differ from those that the model was trained with. */
biases_unlike_model: Array<string>,
/** The hardware region. Null is the whole sensor. */
region: Region | null, };

/** Means over targets that the lesson did not learn from. */
type CheckScores = {
/** A hash of the weights. */
model: string, targets: number, iou: number,
/** The ends of its 95% interval. */
iou_interval: [number, number] | null,
/** The IoU of always answering with the mean of these targets. */
mean_image_iou: number, tile_ssim: number,
/** The mean distance from the true position. */
track_pixels: number | null, warnings: Array<string>, };

/** A reason not to trust a segment. */
type Damage = "shed" | "lost" | "skipped" | "reset" | "clock" | "trigger" | "cut";

/** The screen that shows targets for the daemon. */
type Display = {
/** A `/display` page is playing. */
page: boolean,
/** Targets can be shown: by that page, or by the virtual bench's own screen. */
ready: boolean,
/** Targets are being shown and recorded. */
showing: boolean,
/** The frame period, while it is ready. */
frame_us: number | null,
/** How long one target takes, with its markers. */
target_s: number | null,
/** Targets shown since the start. */
shown: number,
/** Those of them that had a late or dropped frame. */
late: number, };

/** The display's timing, as measured. Each is null where the events or the edges do not show it. */
type DisplayTiming = {
/** From the opening edge to the first frame. */
delay_us: number | null, frame_us: number | null,
/** The `--segments` that the trigger line calls for, such as `gate` or `pulses:18+7`, or the markers in use. */
trigger: string | null,
/** The line idles high, which takes `--trigger-edge falling`. */
inverted: boolean,
/** From one gate or pulse to the next. */
period_us: number | null,
/** Of a gate or a pulse. */
width_us: number | null, };

/** A change on a trigger input. */
type Edge = {
/** Counts the edges of all inputs from 0. Where a number is skipped, nobody was listening. */
number: number, t_us: number,
/** The id in the camera's stream. The main input is usually 0. */
channel: number, rising: boolean, };

/** One of the first check targets. Each image is a square of values from 0 to 255, row by row. */
type Example = { truth: Array<number>, taught: Array<number>, running: Array<number> | null, };

type Figure = "nothing" | "dot" | "target";

/** Events in the region under study, by their time since the last opening edge, summed over the last few whole cycles
 * from one such edge to the next. */
type Histogram = { bin_us: number,
/** How many opening edges the counts are summed over. */
edges: number, on: Array<number>, off: Array<number>, };

type HotPixel = { x: number, y: number, events_per_s: number, };

type Layer = { name: string,
/** The share of its neurons that fire in a step. */
rate: number, };

/** One way from targets to a model. */
type Lesson = { number: number, started_unix_s: number,
/** The time that it has worked, up to its present stage. */
took_s: number, plan: LessonPlan,
/** It was shown on the virtual bench. */
simulated: boolean,
/** What it is doing, or was doing when it stopped. */
stage: LessonStage,
/** Why it stopped before it was ready. */
stopped: string | null,
/** Whether it has stopped, and has kept enough to go on. */
can_resume: boolean,
/** What was found on the way, as the commands print it. */
notes: Array<string>,
/** The new model on the check targets, once it is ready. */
taught: CheckScores | null,
/** The model that ran at that time, on the same. Null if none ran, or if a note says why it has no scores. */
running: CheckScores | null, files: Array<LessonFile>, };

type LessonFile = { part: LessonPart,
/** What to save it as. */
name: string, bytes: number, };

type LessonParent = "transmission" | "general" | "running";

type LessonPart = "recording" | "dataset" | "parent" | "model" | "report" | "running_report";

/** The body of `POST /api/teach/lessons`. Every field has a default, but `field_mm` for a camera. */
type LessonPlan = { targets: TargetSet,
/** How many targets to learn from. A fifth as many others, and at least 20, are shown to check the model on. */
count: number,
/** The model to start from. By default `transmission` for digits, and otherwise `general`. */
parent: LessonParent | null,
/** The side of the display page's square, where it meets the medium. The virtual bench knows its own. */
field_mm: number | null,
/** A note on the medium, which is kept in the weights file. */
medium: string | null,
/** Fixes the choice of targets, and their paths. */
seed: number, };

type LessonStage = "showing" | "binning" | "fitting" | "scoring" | "ready";

/** Since the daemon started. */
type Losses = {
/** Events that were dropped because the ring was full. Their trigger edges were kept. */
shed_events: number, shed_bytes: number,
/** Steps left out because the network was too slow. */
skipped_steps: number, damaged_segments: number,
/** Edges that did not alternate, or that bounced. */
trigger_faults: number,
/** Segments whose events were lost before they reached the daemon. */
lost_segments: number,
/** Events that the camera's event rate control says it dropped. */
camera_dropped_events: number,
/** Times that the sensor's clock ran backwards or jumped. */
clock_faults: number,
/** Segments that are missing from the result log. */
dropped_results: number,
/** Steps dropped for websocket clients that fell too far behind. */
client_missed_steps: number,
/** Times that the camera was lost. */
disconnects: number, };

/** A text message. `hello`, `lagged` and `end` are sent whatever the topics. */
type Message = { "type": "hello", protocol: number, topics: Array<Topic>, } | { "type": "step" } & Step | { "type": "segment" } & Segment | { "type": "edge" } & Edge | { "type": "setup" } & Setup | { "type": "status" } & Status | { "type": "lagged", missed_steps: number, } | { "type": "end" };

/** The running weights. */
type Model = {
/** A hash of the weights, as in each `step`. */
id: string,
/** The kind of network, such as `pursuit`. */
network: string,
/** `spike` or `candle`. */
engine: string, parameters: number, sensor: Size, region: Region, grid: Size, delay_us: number, bin_us: number,
/** The length of the segments that it was trained on. */
steps: number,
/** The image's pixels a side, and the grey levels of the targets that it was trained on. */
tile_size: number, grey_levels: number,
/** The image's width as a share of the region's. */
tile_span: number,
/** It was trained on simulated data. */
simulated: boolean,
/** The camera, biases and medium that it was trained with. */
camera: string | null, biases: { [key in string]: number }, medium: string | null, };

/** When the pictures of a showing really appeared. */
type Played = { id: number,
/** One for each picture, on the player's own clock. */
times_us: Array<number>, };

/** What a player is to show after all that it has queued. */
type PlayerOrder = { showings: Array<Showing>, display: Display, };

/** What a player has done since it last called. */
type PlayerReport = {
/** Chosen by the player, at random. One plays at a time. */
player: number,
/** The side of its square, in pixels of the screen. */
side: number,
/** Its frame period: a whole number of the screen's refreshes. */
frame_us: number, played: Array<Played>,
/** The showings that it has been given and has yet to finish. Any other is taken as lost. */
queued: Array<number>,
/** It stops playing. */
leaving: boolean, };

type Point = { x: number, y: number, };

type PolarityRates = { on_per_s: number, off_per_s: number, };

/** Over about the last second of wall time. */
type Rates = {
/** Over the whole sensor. */
events_per_s: number, bytes_per_s: number, steps_per_s: number, edges_per_s: number,
/** The share of the time that the inference thread was busy. */
load: number, };

/** The recording in progress, or the last one. */
type Recording = { on: boolean,
/** The file that `bytes` and `segments` describe: the last of `files`. */
file: string | null,
/** An unplug ends a file, and the recording goes on in the next. */
files: Array<string>,
/** Where they are on the daemon's machine. Null while there are none. */
folder: string | null,
/** The number of segments that it was asked to stop after. */
limit: number | null, bytes: number, segments: number,
/** Segments in which no event came. */
empty_segments: number,
/** How long the disk will last at the rate so far. */
disk_left_s: number | null,
/** Why it stopped by itself, or what it lost. */
error: string | null, };

/** A rectangle of sensor pixels. */
type Region = { x: number, y: number, width: number, height: number, };

/** A segment's last image and its track, against the simulated truth. */
type Score = { iou: number, scene_ssim: number, scene_mse: number,
/** The mean distance from the true position. */
track_mm: number, };

/** A trigger segment that has closed. */
type Segment = { segment: number,
/** The number that its marker spelt. Left out where markers do not cut the segments, or this one's was not read. */
marker?: number | null, start_us: number, end_us: number,
/** Steps that ran. */
steps: number,
/** Steps left out because the network was too slow. */
skipped_steps: number,
/** Events that reached the network's bins. */
events: number,
/** The estimated energy of all its steps, at 0.9 pJ an accumulate and 4.6 pJ a multiply-accumulate. */
energy_j: number,
/** Whether a target was in view at any step. If not, the image is blank. */
present: boolean,
/** How unlike the model's training data this and the last few segments are; 1 is the alarm level. Null
 * if the segment was dark or damaged, or if the model has no record of its training data. */
drift: number | null,
/** The medium or the camera has changed, so the image may be wrong however sharp it looks. */
drifted: boolean,
/** The IoU that images like this one have with their targets, from this segment alone. Null without a target, or
 * if the model cannot tell. */
expected_iou: number | null,
/** The light does not bear the image out, however sharp it looks. */
doubtful: boolean, damaged: boolean,
/** Why it is damaged. */
damage: Array<Damage>,
/** The source is known to be simulated. */
simulated: boolean, unvalidated: boolean,
/** A hash of the weights, or null where no model ran. */
model: string | null,
/** Against the truth. Only the virtual bench knows it. */
score?: Score | null, };

/** What the sensor saw in about the last second. It needs no model. */
type Setup = { t_us: number,
/** Over the whole sensor. */
sensor_rates: PolarityRates,
/** The region under study, which `PUT /api/setup` moves. */
region: Region, region_rates: PolarityRates, since_edge: Histogram, timing: DisplayTiming,
/** The busiest first, at most 256. */
hot_pixels: Array<HotPixel>, };

/** One target between its markers. */
type Showing = { id: number,
/** Black on white, for a bench in reflection. Otherwise white on black. */
inverted: boolean,
/** The side of a tile, as a share of the square's. */
tile_span: number,
/** A square tile, row by row, from 0 to 255. */
target: Array<number>,
/** The same for the marker's dot. */
dot: Array<number>, slides: Array<Slide>, };

type Size = { width: number, height: number, };

/** One picture. */
type Slide = { shows: Figure,
/** For how many frames it stays. */
frames: number,
/** The tile's centre, from 0 to 1 across the square. */
x: number, y: number,
/** How far the tile has appeared, from 0 to 1. */
level: number, };

type Source = { kind: SourceKind,
/** A file's name without its folder, or the camera's name. */
name: string, state: SourceState,
/** Why the source is `retrying` or `failed`, and the remedy. */
error: string | null,
/** The virtual bench, or a recording that says it was simulated. */
simulated: boolean,
/** Whether the source waits for the pipeline. One that does not can shed events. */
waits: boolean,
/** Null until the stream has started. */
sensor: Size | null,
/** The latest time decoded. */
t_us: number | null,
/** Seconds since bytes last arrived. Null if none ever have. */
idle_s: number | null, };

type SourceKind = "bench" | "camera" | "file" | "pipe";

type SourceState = "starting" | "running" | "retrying" | "ended" | "failed";

/** Everything about the running daemon. */
type Status = {
/** The program's version. */
version: string,
/** Another with each start of the daemon. Segments and edges count from 0 in each run. */
run: string, uptime_s: number, source: Source,
/** Null under `--model none`. */
model: Model | null,
/** The id of the model that a rollback would bring back. */
rollback: string | null,
/** Simulated weights are running on data that is not known to be simulated. */
unvalidated: boolean,
/** The running model's latest drift score; 1 is the alarm level. Null until a segment has had one. */
drift: number | null,
/** Whether that segment had drifted. */
drifted: boolean,
/** The running model's latest expected IoU. Null until a segment has had one. */
expected_iou: number | null,
/** Whether that segment's image was doubtful. */
doubtful: boolean, rates: Rates, totals: Totals,
/** From the arrival of a bin's last byte until its message is handed to the websockets. */
latency: Timing,
/** The network's time for one step. */
step_time: Timing,
/** How long the latest bytes waited before they were decoded. */
lag_ms: number, losses: Losses, activity: Activity,
/** Null unless a camera is open. */
camera: Camera | null, recording: Recording, display: Display,
/** The region that `setup` messages describe. Null until the stream has started. */
setup_region: Region | null,
/** Null unless a lesson is at work. */
teaching: Teaching | null,
/** Open websockets. */
clients: number,
/** Sentences for the operator, each with its remedy. */
warnings: Array<string>, };

/** The network's answer to one time bin. */
type Step = {
/** Counts trigger segments from 0. */
segment: number,
/** Counts bins from 0 within the segment. */
step: number,
/** The end of the bin. */
t_us: number,
/** That moment by the computer's clock, in seconds since 1970. Only a live source gives it, or a recording of one. */
unix_time_s?: number | null,
/** By how much that may be out, besides the error of the computer's clock itself. */
unix_time_error_s?: number | null, x: number, y: number,
/** Millimetres from the display's centre. Only a calibrated model gives them. */
x_mm?: number | null, y_mm?: number | null,
/** Whether a target is in view. `x` and `y` hold the best estimate either way. */
present: boolean,
/** Whether the segment has lost data, skipped a step or been reset so far. */
damaged: boolean,
/** Simulated weights are running on data that is not known to be simulated. */
unvalidated: boolean,
/** A hash of the weights. */
model: string,
/** Where the target really is. Only the virtual bench knows. */
truth?: Point | null, };

type StoredRecording = { number: number, name: string,
/** With the settings beside it. */
bytes: number, };

/** The answer to a swap or a rollback, sent once the model is running. */
type Swap = {
/** The running model's hash. */
id: string,
/** The model that it replaced. */
previous: string | null,
/** The first segment that it runs on. */
first_segment: number,
/** Whether it will still be the model when the same command starts again. */
persisted: boolean, };

type TargetSet = "digits" | "shapes" | "uploaded";

/** The answer to `GET /api/teach`: all that is stored. */
type Teach = {
/** The newest first. */
lessons: Array<Lesson>, uploaded: Upload | null,
/** Those of `PUT /api/recording`, the newest first. They do not count towards `used_bytes`. */
recordings: Array<StoredRecording>,
/** Where the lessons and the uploaded targets are, on the daemon's machine. */
folder: string, used_bytes: number, max_bytes: number, };

/** How far the lesson at work is. */
type Teaching = { lesson: number, stage: LessonStage,
/** The part of the stage in hand, and how much of it is done. */
task: string, done: number, total: number | null, elapsed_s: number,
/** An estimate, for the whole lesson. */
left_s: number, };

/** Over the last 10 to 20 seconds in which steps ran. All zero before the first step. */
type Timing = { p50_ms: number, p99_ms: number, max_ms: number, };

/** What a client can ask for, as in `/ws?topics=steps,segments`. */
type Topic = "steps" | "segments" | "images" | "measured_images" | "step_images" | "edges" | "events" | "setup" | "status";

/** Since the daemon started. */
type Totals = { events: number, bytes: number, edges: number, steps: number, segments: number, drifted_segments: number, doubtful_segments: number, swaps: number, resets: number, };

/** The targets that were last uploaded. */
type Upload = { name: string,
/** Those that differ, and are not blank. */
targets: number, };
