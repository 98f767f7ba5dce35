// One lesson: how far it is, and then its model beside the one that was running.

/** @import { History } from "./history.js" */

import { onUse } from "./actions.js";
import { call } from "./api.js";
import { describeSwap } from "./controls.js";
import { byId, children, find, make, setItems, setRows, setText } from "./dom.js";
import { UNKNOWN, clock, count, fixed, shortId } from "./format.js";
import { paintEvents, paintTile, surface } from "./paint.js";
import { discard, openFile } from "./stored.js";

/** @type {LessonStage[]} In the order of the list on the page. */
const STAGES = ["showing", "binning", "fitting", "scoring", "ready"];
/** @type {(keyof Example)[]} In the order of the rows on the page. */
const ROWS = ["truth", "running", "taught"];

/** @param {Lesson} lesson */
function describeStop({ stopped, can_resume, stage, files }) {
  if (!stopped) return "";
  const has = (/** @type {LessonPart} */ wanted) => files.some(({ part }) => part === wanted);
  const kept = [
    has("recording") && (stage === "showing" ? "an unfinished recording" : "the recording"),
    has("dataset") && "the data set",
    has("model") && "the model",
  ].filter((it) => it !== false);
  const list = new Intl.ListFormat("en-GB").format(kept) || "nothing";
  return `Stopped: ${stopped}. It has kept ${list}${can_resume ? ", and can go on" : ""}.`;
}

/** @param {number[] | null} levels */
function tileOf(levels) {
  if (!levels) return undefined;
  const side = Math.sqrt(levels.length);
  return {
    width: side,
    height: side,
    segment: 0,
    step: 0,
    values: Float32Array.from(levels, (it) => it / 255),
  };
}

export class LessonView {
  /** @type {Lesson | undefined} */
  #lesson;
  /** Which lesson the examples on show are of. */
  #examplesOf = "";

  constructor() {
    const post = (/** @type {string} */ action) =>
      call(`api/teach/lessons/${this.#lesson?.number}/${action}`, { method: "POST" });
    onUse("cancel", () => post("cancel").then(() => ""));
    onUse("resume", () => post("resume").then(() => ""));
    onUse("deploy", async () => describeSwap(await post("deploy")));
    onUse("discard", () =>
      discard(`lesson ${this.#lesson?.number} and all its files`, `lessons/${this.#lesson?.number}`),
    );
    onUse("open-report", async () => openFile(this.#lesson, "report"));
    onUse("open-running_report", async () => openFile(this.#lesson, "running_report"));
  }

  /**
   * @param {Lesson | undefined} lesson
   * @param {History} history
   * @param {Status} status
   */
  render(lesson, history, status) {
    this.#lesson = lesson;
    const teaching = status.teaching?.lesson === lesson?.number ? status.teaching : null;
    const stage = teaching?.stage ?? lesson?.stage;
    const has = (/** @type {LessonPart} */ wanted) =>
      lesson?.files.some(({ part }) => part === wanted) ?? false;
    const runs = lesson?.taught != null && lesson.taught.model === status.model?.id;
    const reached = stage ? STAGES.indexOf(stage) + Number(runs) : -1;
    [...byId("stages").children].forEach((item, at) => {
      item.classList.toggle("done", at < reached);
      item.classList.toggle("bad", at === reached && !teaching && lesson?.stopped != null);
      item.ariaCurrent = at === reached ? "step" : null;
    });
    setText("lesson-title", lesson ? `Lesson ${lesson.number}` : "How it goes");
    byId("lesson-simulated").hidden = !lesson?.simulated;
    setText(
      "lesson-note",
      lesson ? [lesson.plan.medium, `${count(lesson.plan.count)} targets`].filter(Boolean).join(" · ") : "",
    );
    byId("lesson-intro").hidden = lesson !== undefined;
    setText("lesson-stop", lesson && !teaching ? describeStop(lesson) : "");
    this.#renderProgress(teaching, history, status);
    this.#renderResult(lesson);

    byId("cancel").hidden = !teaching;
    byId("resume").hidden = !!teaching || !lesson?.can_resume;
    byId("discard").hidden = !!teaching || !lesson;
    byId("deploy").hidden = stage !== "ready" || !has("model") || runs;
    byId("deployed").hidden = !runs;
    byId("open-report").hidden = !lesson?.taught || !has("report");
    byId("open-running_report").hidden = !lesson?.running || !has("running_report");
    byId("lesson-notes").hidden = !lesson?.notes.length;
    setItems("lesson-notes-list", lesson?.notes ?? []);
  }

  /**
   * @param {Teaching | null} teaching
   * @param {History} history
   * @param {Status} status
   */
  #renderProgress(teaching, history, { source: { sensor } }) {
    byId("lesson-progress").hidden = !teaching;
    if (!teaching) return;
    const { stage, task, done, total, elapsed_s, left_s } = teaching;
    find("lesson-bar", HTMLProgressElement).value = elapsed_s / (elapsed_s + left_s || 1);
    setText("lesson-left", left_s < 5 ? "Nearly done" : `About ${clock(5 * Math.round(left_s / 5))} left`);
    const share =
      stage === "showing" ? `${done} of ${total} targets` : `${Math.floor((100 * done) / (total ?? 1))}%`;
    setText("lesson-task", `${task}${total ? `: ${share}` : ""} · ${clock(elapsed_s)} so far`);
    // While the fit needs the cores, the page draws no events.
    byId("lesson-stage").hidden = stage !== "showing" || !sensor;
    if (stage !== "showing" || !sensor) return;
    byId("lesson-stage").style.setProperty("--aspect", String(sensor.width / sensor.height));
    const { pen, width, height } = surface(find("lesson-events", HTMLCanvasElement));
    paintEvents(pen, history.frames.slice(-1), { x: 0, y: 0, ...sensor }, { width, height });
  }

  /** @param {Lesson | undefined} lesson */
  #renderResult(lesson) {
    byId("lesson-result").hidden = !lesson?.taught;
    if (!lesson?.taught) return;
    const { taught, running } = lesson;
    const row = (/** @type {string} */ name, /** @type {CheckScores | null} */ scores) => [
      scores ? `${name} · ${shortId(scores.model)}` : name,
      fixed(scores?.iou, 2),
      scores?.iou_interval?.map((end) => fixed(end, 2)).join(" to ") ?? UNKNOWN,
      fixed(scores?.tile_ssim, 2),
      scores?.track_pixels == null ? UNKNOWN : `${fixed(scores.track_pixels, 1)} px`,
    ];
    const guess = ["Guessing the mean image", fixed(taught.mean_image_iou, 2), "", "", ""];
    setRows("lesson-scores", [row("Taught", taught), row("Before", running), guess]);
    const without = running ? "" : " No running model could be scored.";
    setText(
      "lesson-basis",
      `On ${taught.targets} targets that it did not learn from. It took ${clock(lesson.took_s)}.${without}`,
    );
    setItems("lesson-warnings", taught.warnings);

    const key = `${lesson.number} ${taught.model}`;
    if (key === this.#examplesOf) return;
    this.#examplesOf = key;
    paintExamples([]);
    call(`api/teach/lessons/${lesson.number}/examples`)
      .then((answer) => answer.json())
      .then(
        (examples) => key === this.#examplesOf && paintExamples(examples),
        () => {},
      );
  }
}

/** @param {Example[]} examples */
function paintExamples(examples) {
  for (const name of ROWS) {
    const canvases = children(byId(`examples-${name}`), examples.length, () => make("canvas"));
    canvases.forEach((canvas, at) =>
      paintTile(/** @type {HTMLCanvasElement} */ (canvas), tileOf(examples[at][name]), name === "truth"),
    );
  }
}
