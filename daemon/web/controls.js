// Reset, weights, recording and biases.

import { call, put } from "./api.js";
import { byId, find, make, setText } from "./dom.js";
import { UNKNOWN, count, duration, shortId, si } from "./format.js";

const OUTCOME_MS = 6000;
const weightsFile = find("weights-file", HTMLInputElement);
const biasForm = find("biases", HTMLFormElement);

/** @type {Status | undefined} */
let latest;
let outcomeTimer = 0;

/**
 * Runs an action and tells how it went. A failure stays on show until it is dismissed.
 * @param {() => Promise<string>} action Resolves to a sentence.
 */
export async function attempt(action) {
  const show = (/** @type {string} */ text, /** @type {boolean} */ failed) => {
    clearTimeout(outcomeTimer);
    byId("outcome").classList.toggle("bad", failed);
    setText("outcome-text", text);
  };
  try {
    show(await action(), false);
    outcomeTimer = setTimeout(() => setText("outcome-text", ""), OUTCOME_MS);
  } catch (error) {
    show(`Failed: ${error instanceof Error ? error.message : error}`, true);
  }
}

/**
 * @param {string} id A button, or a form.
 * @param {() => Promise<string>} action
 */
export function onUse(id, action) {
  const element = byId(id);
  element.addEventListener(element instanceof HTMLFormElement ? "submit" : "click", (event) => {
    event.preventDefault();
    attempt(action);
  });
}

/** @param {Response} response */
async function describeSwap(response) {
  const swap = /** @type {Swap} */ (await response.json());
  const lasting = swap.persisted ? "" : " It lasts until the daemon stops.";
  return `Model ${shortId(swap.id)} runs from segment ${swap.first_segment}.${lasting}`;
}

/** @param {Biases} biases */
async function setBiases(biases) {
  await put("api/camera", { biases });
  // The fields go back to showing what the camera reads back.
  for (const input of biasInputs()) delete input.dataset.edited;
  return "The biases are set.";
}

function biasInputs() {
  return [...biasForm.querySelectorAll("input")];
}

export function startControls() {
  byId("dismiss").addEventListener("click", () => setText("outcome-text", ""));
  onUse("reset", async () => {
    const { damaged_segment } = await (await call("api/reset", { method: "POST" })).json();
    return `The network is reset.${damaged_segment == null ? "" : ` Segment ${damaged_segment} is marked damaged.`}`;
  });
  byId("load").addEventListener("click", () => weightsFile.click());
  weightsFile.addEventListener("change", () => {
    const body = weightsFile.files?.[0];
    weightsFile.value = "";
    if (body) attempt(async () => describeSwap(await call("api/weights", { method: "PUT", body })));
  });
  onUse("rollback", async () => describeSwap(await call("api/weights/rollback", { method: "POST" })));
  onUse("download", async () => {
    const href = URL.createObjectURL(await (await call("api/weights")).blob());
    const download = `goldeye-${shortId(latest?.model?.id ?? "")}.safetensors`;
    make("a", { href, download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    return `Saving ${download}.`;
  });
  onUse("recorder", async () => {
    const on = !latest?.recording.on;
    const segments = (on && find("record-segments", HTMLInputElement).valueAsNumber) || null;
    await put("api/recording", { on, segments });
    return on ? "Recording has started." : "Recording has stopped.";
  });

  biasForm.addEventListener("input", ({ target }) => {
    if (target instanceof HTMLInputElement) target.dataset.edited = "";
  });
  onUse("biases", () => {
    const edited = biasInputs().filter((input) => "edited" in input.dataset);
    return setBiases(Object.fromEntries(edited.map((input) => [input.name, input.valueAsNumber])));
  });
  onUse("model-biases", () => {
    const names = latest?.camera?.biases_unlike_model ?? [];
    return setBiases(
      Object.fromEntries(
        Object.entries(latest?.model?.biases ?? {}).filter(([name]) => names.includes(name)),
      ),
    );
  });
}

/** @param {Status} status */
export function renderControls(status) {
  latest = status;
  const { model, recording } = status;
  find("reset", HTMLButtonElement).disabled = find("download", HTMLButtonElement).disabled = !model;
  const rollback = find("rollback", HTMLButtonElement);
  rollback.disabled = !status.rollback;
  rollback.title = status.rollback ? `Back to ${shortId(status.rollback)}` : "No earlier model";
  setText("record", recording.on ? "Stop recording" : "Record");
  byId("record").classList.toggle("recording", recording.on);
  setText("recording-note", describeRecording(recording));
  renderBiases(status.camera, model?.biases ?? {});
}

/** @param {Recording} recording */
function describeRecording({ on, file, bytes, segments, empty_segments, disk_left_s, error }) {
  const parts = file ? [file, si(bytes, "B"), `${count(segments)} segments`] : [];
  if (empty_segments) parts.push(`${count(empty_segments)} empty`);
  if (on && disk_left_s != null) parts.push(`disk lasts ${duration(disk_left_s)}`);
  if (error) parts.push(error);
  return parts.join(" · ");
}

/**
 * @param {Camera | null} camera
 * @param {Biases} trained
 */
function renderBiases(camera, trained) {
  const names = Object.keys(camera?.biases ?? {});
  biasForm.hidden = !names.length;
  byId("no-biases").hidden = names.length > 0;
  if (!camera) return;
  if (
    biasInputs()
      .map(({ name }) => name)
      .join() !== names.join()
  ) {
    const rows = names.map((name) => {
      const input = make("input", { type: "number", name, required: true, ariaLabel: name });
      return make("tr", {}, make("th", { scope: "row" }, name), make("td", {}, input), make("td"));
    });
    byId("bias-rows").replaceChildren(...rows);
  }
  for (const input of biasInputs()) {
    const row = /** @type {HTMLTableRowElement} */ (input.closest("tr"));
    const differs = camera.biases_unlike_model.includes(input.name);
    const value = String(camera.biases[input.name]);
    if (!("edited" in input.dataset) && input.value !== value) input.value = value;
    setText(row.cells[2], `${differs ? "≠ " : ""}${trained[input.name] ?? UNKNOWN}`);
    row.classList.toggle("bad", differs);
  }
  find("model-biases", HTMLButtonElement).disabled = !camera.biases_unlike_model.length;
}
