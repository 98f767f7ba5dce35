// Fields and buttons. They hold no state of their own: a field shows the daemon's value or a marked draft over it,
// and an action ends with a fresh status.

import { call } from "./api.js";
import { byId, setText } from "./dom.js";

const OUTCOME_MS = 6000;

/** @type {(status: Status) => Promise<void>} */
let showStatus = async () => {};
let outcomeTimer = 0;

/** @param {(status: Status) => Promise<void>} onStatus */
export function startActions(onStatus) {
  showStatus = onStatus;
  byId("dismiss").addEventListener("click", () => setText("outcome-text", ""));
}

/**
 * Runs an action, draws the status that it leaves, and tells how it went at the foot of the control's panel.
 * @param {HTMLElement} control
 * @param {() => Promise<string>} action Resolves to a sentence, or to nothing worth saying.
 */
export async function attempt(control, action) {
  control.ariaBusy = "true";
  const { text, failed } = await action().then(
    (text) => ({ text, failed: false }),
    (error) => ({ text: `Failed: ${error instanceof Error ? error.message : error}`, failed: true }),
  );
  // The link's own notice tells of a daemon that has gone.
  const status = await call("api/status").then(
    (answer) => answer.json(),
    () => undefined,
  );
  if (status) await showStatus(status);
  control.ariaBusy = null;

  const outcome = byId("outcome");
  control.closest(".panel")?.append(outcome);
  outcome.classList.toggle("bad", failed);
  setText("outcome-text", text);
  clearTimeout(outcomeTimer);
  if (failed) outcome.scrollIntoView({ block: "nearest" });
  else outcomeTimer = setTimeout(() => setText("outcome-text", ""), OUTCOME_MS);
}

/**
 * Whether a click or a submission is to count: not the second of a double click, nor one while the first is at work.
 * @param {Event} event
 * @param {HTMLElement} control
 */
export function counts(event, control) {
  return !control.ariaBusy && !(event instanceof MouseEvent && event.detail > 1);
}

/**
 * @param {HTMLElement | string} target A button or a form, or its id.
 * @param {() => Promise<string>} action
 */
export function onUse(target, action) {
  const control = typeof target === "string" ? byId(target) : target;
  if (control instanceof HTMLFormElement) {
    for (const button of control.querySelectorAll("button")) {
      button.addEventListener("click", (event) => counts(event, control) || event.preventDefault());
    }
  }
  control.addEventListener(control instanceof HTMLFormElement ? "submit" : "click", (event) => {
    event.preventDefault();
    if (counts(event, control)) attempt(control, action);
  });
}

/** @param {HTMLInputElement} input */
export function isDraft(input) {
  return input.value !== input.defaultValue;
}

/**
 * Gives a field the daemon's value. What was typed over it stays until that value changes, or the form is reset.
 * @param {HTMLInputElement} input
 * @param {number} value
 */
export function follow(input, value) {
  if (input.defaultValue !== String(value)) input.value = input.defaultValue = String(value);
}

/** Marks the form's drafts, and lets Escape drop them. @param {HTMLFormElement} form */
export function watchDrafts(form) {
  form.addEventListener("input", () => markDrafts(form));
  form.addEventListener("keydown", ({ key }) => key === "Escape" && dropDrafts(form));
}

/** @param {HTMLFormElement} form */
export function markDrafts(form) {
  for (const input of form.querySelectorAll("input")) input.classList.toggle("draft", isDraft(input));
}

/** @param {HTMLFormElement} form */
export function dropDrafts(form) {
  for (const input of form.querySelectorAll("input")) input.value = input.defaultValue;
  markDrafts(form);
}
