// The Teach view: the form that starts a lesson. The daemon does the work, and this page only asks how it stands.

/** @import { History } from "./history.js" */

import { attempt, counts, onUse } from "./actions.js";
import { call } from "./api.js";
import { byId, find, setText } from "./dom.js";
import { count, duration } from "./format.js";
import { LessonView } from "./lesson.js";
import { StoredView } from "./stored.js";
import { tar } from "./tar.js";

const POLL_MS = 1000;
/** Of the daemon's. */
const MAX_NAME_CHARS = 200;

const form = find("plan", HTMLFormElement);
const targetFiles = find("target-files", HTMLInputElement);
const fieldMm = find("plan-field", HTMLInputElement);

/** @param {string} value */
function targetChoice(value) {
  return /** @type {HTMLInputElement} */ (form.querySelector(`[name=targets][value=${value}]`));
}

/** @returns {Partial<LessonPlan>} */
function readPlan() {
  const data = new FormData(form);
  return {
    targets: /** @type {TargetSet} */ (data.get("targets")),
    count: Number(data.get("count")),
    parent: /** @type {LessonParent} */ (data.get("parent")) || null,
    field_mm: Number(data.get("field_mm")) || null,
    medium: String(data.get("medium")).trim() || null,
  };
}

/** One array file goes as it is, and pictures go in a tar. @param {File[]} files */
async function upload(files) {
  const isArray = files.length === 1 && !files[0].type.startsWith("image/");
  const name = files.length === 1 ? files[0].name.slice(0, MAX_NAME_CHARS) : `${files.length} pictures`;
  const body = isArray ? files[0] : tar(files);
  await call(`api/teach/targets?${new URLSearchParams({ name })}`, { method: "PUT", body });
  targetChoice("uploaded").checked = true;
  return "";
}

/** Why no lesson can start, if none can. @param {Status} status */
function obstacle({ source, display, teaching }) {
  if (teaching) return `Lesson ${teaching.lesson} is at work.`;
  if (source.kind === "file" || source.kind === "pipe")
    return "A recording cannot be shown targets. Serve a camera or the virtual bench.";
  if (source.state !== "running") return "The camera is not running.";
  return display.ready
    ? undefined
    : "Open the display, move it to the screen behind the medium, and start it.";
}

/** @param {Status} status */
function describeDisplay({ display, source }) {
  const rate = display.frame_us ? ` at ${Math.round(1e6 / display.frame_us)} Hz` : "";
  if (display.page) return `Playing${rate}`;
  return source.kind === "bench" ? `The virtual bench's own screen${rate}` : "Not open";
}

export class TeachView {
  /** @type {Teach | undefined} */
  #stored;
  /** @type {number | undefined} The lesson that the user has picked. Otherwise the newest is on show. */
  #picked;
  #askedAt = -Infinity;
  /** Only the answer to the last question counts. */
  #questions = 0;
  #lesson = new LessonView();
  #list = new StoredView((number) => (this.#picked = number));

  constructor() {
    onUse(form, async () => {
      await call("api/teach/lessons", { method: "POST", body: JSON.stringify(readPlan()) });
      this.#picked = undefined;
      byId("lesson").scrollIntoView({ block: "nearest" });
      return "";
    });
    const choose = byId("upload");
    choose.addEventListener("click", (event) => counts(event, choose) && targetFiles.click());
    targetFiles.addEventListener("change", () => {
      const files = [...(targetFiles.files ?? [])];
      targetFiles.value = "";
      if (files.length) attempt(choose, () => upload(files));
    });
    // A window goes on drawing beside this one, where a tab would stop.
    byId("open-display").addEventListener("click", () => open("display", "goldeye-display", "popup"));
  }

  /** Asks what is stored. If no answer comes, the link's own notice says why. */
  async refresh() {
    const question = ++this.#questions;
    this.#askedAt = Infinity;
    const stored = await call("api/teach").then(
      (answer) => answer.json(),
      () => this.#stored,
    );
    if (question !== this.#questions) return;
    this.#askedAt = performance.now();
    // The bench is most often as it was last time.
    if (!this.#stored) fieldMm.value ||= String(stored?.lessons[0]?.plan.field_mm ?? "");
    this.#stored = stored;
  }

  /**
   * @param {History} history
   * @param {Status} status
   */
  render(history, status) {
    if (performance.now() - this.#askedAt > POLL_MS) this.refresh();
    const stored = this.#stored;
    if (!stored) return;
    this.#renderForm(stored, status);
    const lesson = stored.lessons.find(({ number }) => number === this.#picked) ?? stored.lessons.at(0);
    this.#lesson.render(lesson, history, status);
    this.#list.render(stored, lesson, status);
  }

  /**
   * @param {Teach} stored
   * @param {Status} status
   */
  #renderForm({ uploaded }, status) {
    setText("uploaded", uploaded ? `${uploaded.name} · ${count(uploaded.targets)} targets` : "None uploaded");
    targetChoice("uploaded").disabled = !uploaded;
    if (!new FormData(form).has("targets") && !byId("upload").ariaBusy) targetChoice("digits").checked = true;
    find("parent-running", HTMLOptionElement).disabled = !status.model;
    fieldMm.disabled = byId("field-row").hidden = status.source.kind !== "camera";
    setText("display-note", describeDisplay(status));

    const why = obstacle(status);
    find("teach", HTMLButtonElement).disabled = why !== undefined;
    const targets = find("plan-count", HTMLInputElement).valueAsNumber;
    const showingS = (targets + Math.max(20, targets / 5)) * (status.display.target_s ?? NaN);
    setText(
      "plan-note",
      why ?? (showingS > 0 ? `About ${duration(showingS)} of showing, and then the fit.` : ""),
    );
  }
}
