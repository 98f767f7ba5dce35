// What the daemon keeps on disk: each lesson's files, the uploaded targets and the recordings.

import { onUse } from "./actions.js";
import { call, save, token } from "./api.js";
import { byId, children, find, make, setText } from "./dom.js";
import { count, fixed, si } from "./format.js";

/** @type {Record<LessonPart, string>} */
const PARTS = {
  recording: "Recording",
  dataset: "Data set",
  parent: "Parent",
  model: "Model",
  report: "Report",
  running_report: "Earlier model's report",
};

/**
 * A file, as the address of its calls under `api/teach/`. Without a name it cannot be downloaded.
 * @typedef {{ label: string, what: string, path: string, name?: string }} Chip
 * @typedef {{ title: string, note: string, chips: Chip[], lesson?: number, isBusy?: boolean }} Row
 */

/**
 * Deletes it, if the user confirms.
 * @param {string} what
 * @param {string} path Under `api/teach/`.
 */
export async function discard(what, path) {
  if (confirm(`Delete ${what}? This cannot be undone.`))
    await call(`api/teach/${path}`, { method: "DELETE" });
  return "";
}

/**
 * Opens a report in a tab. A tab cannot carry a token, so with one the report is saved.
 * @param {Lesson | undefined} lesson
 * @param {LessonPart} wanted
 */
export async function openFile(lesson, wanted) {
  const path = `api/teach/lessons/${lesson?.number}/files/${wanted}`;
  if (token()) return save(path, lesson?.files.find(({ part }) => part === wanted)?.name ?? "");
  open(path, "_blank", "noopener");
  return "";
}

/**
 * @param {Lesson} lesson
 * @param {Status} status
 * @returns {Row}
 */
function lessonRow({ number, started_unix_s, plan, stopped, taught, files }, { model, teaching }) {
  const isBusy = teaching?.lesson === number;
  const when = new Date(1000 * started_unix_s).toLocaleString([], {
    dateStyle: "medium",
    timeStyle: "short",
  });
  const state = isBusy ? "at work" : stopped ? "stopped" : `IoU ${fixed(taught?.iou, 2)}`;
  const runs = taught && taught.model === model?.id && "running";
  const chips = files.map(({ part, name, bytes }) => ({
    label: `${PARTS[part]} · ${si(bytes, "B")}`,
    what: name,
    path: `lessons/${number}/files/${part}`,
    name,
  }));
  const note = [state, runs, plan.medium, started_unix_s && when].filter(Boolean).join(" · ");
  return { title: `Lesson ${number}`, note, chips, lesson: number, isBusy };
}

/**
 * @param {Teach} stored
 * @param {Status} status
 * @returns {Row[]}
 */
function rowsOf({ lessons, uploaded, recordings }, status) {
  const rows = lessons.map((lesson) => lessonRow(lesson, status));
  if (uploaded) {
    const chips = [{ label: uploaded.name, what: "the uploaded targets", path: "targets" }];
    rows.push({ title: "Targets", note: `${count(uploaded.targets)} uploaded`, chips });
  }
  const chips = recordings.map(({ number, name, bytes }) => ({
    label: `${name} · ${si(bytes, "B")}`,
    what: name,
    path: `recordings/${number}`,
    name: name.replace(".raw", ".tar"),
  }));
  return chips.length ? [...rows, { title: "Recordings", note: "made with Record", chips }] : rows;
}

/** Its buttons act on whatever file it stands for when they are pressed. */
function makeChip() {
  const download = make("button", { type: "button" });
  const remove = make("button", { type: "button" }, "×");
  const chip = make("span", { className: "chip" }, download, remove);
  const { dataset } = chip;
  onUse(download, () => save(`api/teach/${dataset.path}`, dataset.name ?? ""));
  onUse(remove, () => discard(dataset.what ?? "", dataset.path ?? ""));
  return chip;
}

export class StoredView {
  #pick;

  /** @param {(lesson: number) => void} pick */
  constructor(pick) {
    this.#pick = pick;
  }

  /**
   * @param {Teach} stored
   * @param {Lesson | undefined} picked
   * @param {Status} status
   */
  render(stored, picked, status) {
    setText("stored-note", `${si(stored.used_bytes, "B")} of ${si(stored.max_bytes, "B")}`);
    find("stored-meter", HTMLProgressElement).value = stored.used_bytes / stored.max_bytes;
    const rows = rowsOf(stored, status);
    setText("stored-folder", `${rows.length ? "" : "Nothing yet. "}Lessons are kept in ${stored.folder}`);
    children(byId("stored"), rows.length, () => this.#makeRow()).forEach((item, at) => {
      const { title, note, chips, lesson, isBusy = false } = rows[at];
      const [name, aside, files] = /** @type {HTMLElement[]} */ ([...item.children]);
      item.dataset.lesson = String(lesson);
      name.toggleAttribute("disabled", lesson === undefined);
      name.ariaCurrent = lesson !== undefined && lesson === picked?.number ? "true" : null;
      setText(name, title);
      setText(aside, note);
      children(files, chips.length, makeChip).forEach((element, at) => {
        const { label, what, path, name = "" } = chips[at];
        const [download, remove] = element.querySelectorAll("button");
        Object.assign(element.dataset, { what, path, name });
        setText(download, label);
        download.disabled = !name;
        download.title = name && `Download ${name}`;
        remove.disabled = isBusy;
        remove.title = remove.ariaLabel = `Delete ${what}`;
      });
    });
  }

  #makeRow() {
    const name = make("button", { type: "button" });
    const row = make(
      "li",
      {},
      name,
      make("span", { className: "aside" }),
      make("span", { className: "row" }),
    );
    name.addEventListener("click", () => {
      this.#pick(Number(row.dataset.lesson));
      byId("lesson").scrollIntoView({ block: "nearest" });
    });
    return row;
  }
}
