// Reset, weights, recording and biases.

import { attempt, counts, dropDrafts, follow, isDraft, markDrafts, onUse, watchDrafts } from "./actions.js";
import { call, put, save } from "./api.js";
import { byId, find, make, setText } from "./dom.js";
import { UNKNOWN, count, duration, shortId, si } from "./format.js";

/** The API takes a bias as 32 bits. */
const BIAS_RANGE = { min: String(-(2 ** 31)), max: String(2 ** 31 - 1) };

const weightsFile = find("weights-file", HTMLInputElement);
const biasForm = find("biases", HTMLFormElement);
const recorder = find("recorder", HTMLFormElement);
const limit = find("record-segments", HTMLInputElement);

/** @type {Status | undefined} */
let latest;

/** @param {Response} response */
export async function describeSwap(response) {
  const swap = /** @type {Swap} */ (await response.json());
  const lasting = swap.persisted ? "" : " It lasts until the daemon stops.";
  return `Model ${shortId(swap.id)} runs from segment ${swap.first_segment}.${lasting}`;
}

/** Taken or refused, the fields then show what the camera reads back. @param {Biases} biases */
async function setBiases(biases) {
  /** @type {Camera} */
  const camera = await put("api/camera", { biases }).finally(() => dropDrafts(biasForm));
  const differences = Object.entries(biases)
    .filter(([name, value]) => camera.biases[name] !== value)
    .map(([name, value]) => `${name} was set to ${value}, and reads back as ${camera.biases[name]}.`);
  return differences.join(" ") || "The biases are set.";
}

function biasInputs() {
  return [...biasForm.querySelectorAll("input")];
}

export function startControls() {
  onUse("reset", async () => {
    const { damaged_segment } = await (await call("api/reset", { method: "POST" })).json();
    return `The network is reset.${damaged_segment == null ? "" : ` Segment ${damaged_segment} is marked damaged.`}`;
  });
  const load = byId("load");
  load.addEventListener("click", (event) => counts(event, load) && weightsFile.click());
  weightsFile.addEventListener("change", () => {
    const body = weightsFile.files?.[0];
    weightsFile.value = "";
    if (body) attempt(load, async () => describeSwap(await call("api/weights", { method: "PUT", body })));
  });
  onUse("rollback", async () => describeSwap(await call("api/weights/rollback", { method: "POST" })));
  onUse("download", () => save("api/weights", `goldeye-${shortId(latest?.model?.id ?? "")}.safetensors`));

  // Only starting goes through the form, so that no limit can stand in the way of stopping.
  onUse(recorder, async () => {
    await put("api/recording", { on: true, segments: limit.valueAsNumber || null });
    return "Recording has started.";
  });
  byId("record").addEventListener("click", (event) => {
    if (!counts(event, recorder)) return;
    if (!latest?.recording.on) return recorder.requestSubmit();
    attempt(recorder, () => put("api/recording", { on: false }).then(() => "Recording has stopped."));
  });

  watchDrafts(biasForm);
  onUse(biasForm, async () => {
    const drafts = biasInputs().filter(isDraft);
    if (!drafts.length) return "No bias was changed.";
    return setBiases(Object.fromEntries(drafts.map((input) => [input.name, input.valueAsNumber])));
  });
  onUse("model-biases", () => {
    const names = latest?.camera?.biases_unlike_model ?? [];
    const trained = Object.entries(latest?.model?.biases ?? {});
    return setBiases(Object.fromEntries(trained.filter(([name]) => names.includes(name))));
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
  limit.disabled = recording.on;
  if (recording.on) limit.value = String(recording.limit ?? "");
  setText("recording-files", recording.folder ? `${recording.files.join(", ")} in ${recording.folder}` : "");
  setText("recording-note", describeRecording(recording));
  renderBiases(status.camera, model?.biases ?? {});
}

/** @param {Recording} recording */
function describeRecording({ on, files, bytes, segments, empty_segments, disk_left_s }) {
  const size = `${files.length > 1 ? "The last: " : ""}${si(bytes, "B")}`;
  const parts = files.length ? [size, `${count(segments)} segments`] : [];
  if (empty_segments) parts.push(`${count(empty_segments)} empty`);
  if (on && disk_left_s != null) parts.push(`disk lasts ${duration(disk_left_s)}`);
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
  const shown = biasInputs().map(({ name }) => name);
  if (shown.join() !== names.join()) {
    const rows = names.map((name) => {
      const input = make("input", { type: "number", name, required: true, ariaLabel: name, ...BIAS_RANGE });
      return make("tr", {}, make("th", { scope: "row" }, name), make("td", {}, input), make("td"));
    });
    byId("bias-rows").replaceChildren(...rows);
  }
  if (!camera) return;
  for (const input of biasInputs()) {
    const row = /** @type {HTMLTableRowElement} */ (input.closest("tr"));
    const differs = camera.biases_unlike_model.includes(input.name);
    follow(input, camera.biases[input.name]);
    setText(row.cells[2], `${differs ? "≠ " : ""}${trained[input.name] ?? UNKNOWN}`);
    row.classList.toggle("bad", differs);
  }
  markDrafts(biasForm);
  find("model-biases", HTMLButtonElement).disabled = !camera.biases_unlike_model.length;
}
