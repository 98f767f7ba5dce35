// The strip of one segment's steps, and the row of recent segments.

/** @import { Moment, Playback } from "./playback.js" */

import { byId, children, find, make, setBadges, setText } from "./dom.js";
import { fixed, si } from "./format.js";
import { paintTile } from "./paint.js";
import { imageAt, restingIndex, watched } from "./playback.js";

const STRIP_TILES = 18;
export const RECENT_SEGMENTS = 12;

const slider = find("step", HTMLInputElement);

/** @param {HeardSegment | undefined} segment */
function describe(segment) {
  if (!segment) return "";
  const { summary } = segment;
  const parts = [`segment ${segment.number}`];
  if (!summary) parts.push("not over yet");
  else parts.push(summary.model ? `${summary.steps} steps` : "no model", `${si(summary.events)} events`);
  if (summary?.damaged) parts.push(`damaged: ${summary.damage.join(", ")}`);
  if (summary?.model && !summary.present) parts.push("no target");
  if (summary?.drift != null) parts.push(`drift ${fixed(summary.drift, 2)}`);
  return parts.join(" · ");
}

/** With the scores that a segment on show has under its pictures. @param {HeardSegment} segment */
function describeFully(segment) {
  const { summary } = segment;
  const parts = [describe(segment)];
  if (summary?.score) parts.push(`IoU ${fixed(summary.score.iou, 2)}`);
  if (summary?.expected_iou != null) parts.push(`expected IoU ${fixed(summary.expected_iou, 2)}`);
  if (summary?.doubtful) parts.push("doubtful");
  return parts.join(" · ");
}

/** The one word or number on a segment's card. @param {Segment} summary */
function judge({ damaged, doubtful, drifted, model, events, present, score, expected_iou }) {
  if (damaged) return "damaged";
  if (doubtful) return "doubtful";
  if (drifted) return "drifted";
  if (!model) return si(events, "ev");
  if (!present) return "empty";
  return score ? fixed(score.iou, 2) : expected_iou === null ? "" : `≈ ${fixed(expected_iou, 2)}`;
}

/**
 * @param {HTMLElement} holder
 * @param {number} index
 */
function canvasIn(holder, index = 0) {
  return holder.querySelectorAll("canvas")[index];
}

/** @param {HTMLElement} holder */
function captionIn(holder) {
  return /** @type {HTMLElement} */ (holder.lastElementChild);
}

/** A segment's image, beside what it can be checked against. @param {HeardSegment | undefined} segment */
function renderComparison(segment) {
  const summary = segment?.summary;
  const image = segment && (segment.result ?? imageAt(segment, restingIndex(segment)));
  paintTile(find("result", HTMLCanvasElement), image);
  paintTile(find("measured", HTMLCanvasElement), segment?.measured);
  paintTile(find("truth", HTMLCanvasElement), segment?.truth, true);
  setText("comparison-note", segment ? `segment ${segment.number}` : "");
  const expected = summary?.expected_iou;
  setText("result-caption", expected == null ? "network" : `network · IoU\u00a0≈\u00a0${fixed(expected, 2)}`);
  setText(
    "measured-caption",
    summary?.present && !segment?.measured ? "this model measures none" : "measured",
  );
  setText("truth-caption", summary?.score ? `truth · IoU ${fixed(summary.score.iou, 2)}` : "truth");
  const { doubtful = false, drifted = false, damaged = false } = summary ?? {};
  setBadges("comparison-marks", { doubtful, drifted, damaged });
}

export class Segments {
  #playback;

  /** @param {Playback} playback */
  constructor(playback) {
    this.#playback = playback;
    slider.addEventListener("input", () => playback.showStep(slider.valueAsNumber));
  }

  /** @param {Readonly<Moment>} moment */
  render(moment) {
    const segment = watched(moment);
    renderComparison(segment);
    this.#renderStrip(moment, segment);
    this.#renderRecent(moment);
  }

  /**
   * @param {Readonly<Moment>} moment
   * @param {HeardSegment | undefined} segment
   */
  #renderStrip(moment, segment) {
    const model = segment && moment.history.modelOf(segment);
    const binUs = segment && moment.history.binUsOf(segment);
    const steps = segment?.steps ?? [];
    const shown = moment.mode === "live" ? steps.length - 1 : moment.index;
    const total = Math.max(steps.length, segment?.summary ? 0 : (model?.steps ?? STRIP_TILES));
    const tiles = children(byId("strip"), STRIP_TILES, () => {
      const tile = make("figure", {}, make("canvas"), make("figcaption"));
      tile.addEventListener("click", () => this.#playback.showStep(Number(tile.dataset.index)));
      return tile;
    });
    const stride = Math.max(1, total / STRIP_TILES);
    tiles.forEach((tile, at) => {
      const index = Math.round((at + 1) * stride) - 1;
      const step = steps[index]?.step;
      // Images that a slow page missed stay blank, unless a neighbour lies within the same tile.
      const image = segment && imageAt(segment, index);
      paintTile(canvasIn(tile), image && image.step > step - stride ? image : undefined);
      setText(captionIn(tile), binUs && step != null ? si(((step + 1) * binUs) / 1e6, "s") : "");
      tile.dataset.index = String(index);
      tile.classList.toggle("later", index - stride >= shown);
      tile.classList.toggle("current", moment.mode !== "live" && index >= shown && index - stride < shown);
    });
    setText("strip-note", describe(segment));
    // While live the slider rests at its end, where a drag or a key can take hold of it.
    Object.assign(slider, { max: Math.max(0, steps.length - 1), value: shown, disabled: !steps.length });
  }

  /**
   * Each segment takes the place of the oldest, so that pictures stay put long enough to be read.
   * @param {Readonly<Moment>} moment
   */
  #renderRecent(moment) {
    const recent = moment.history.closed.slice(-RECENT_SEGMENTS);
    const current = watched(moment);
    const knowsTruth = moment.history.status?.source.kind === "bench";
    setText(
      "recent-note",
      knowsTruth ? "network, truth and IoU" : "network, measured image and expected IoU",
    );
    const cards = children(byId("recent"), RECENT_SEGMENTS, () => {
      const pictures = make("span", { className: "pair" }, make("canvas"), make("canvas"));
      const card = make("button", { type: "button" }, pictures, make("span", {}, make("span"), make("b")));
      card.addEventListener("click", () => this.#playback.showSegment(Number(card.dataset.segment)));
      return card;
    });
    cards.forEach((card, slot) => {
      const segment = recent.findLast(({ number }) => number % RECENT_SEGMENTS === slot);
      const summary = segment?.summary;
      const [name, verdict] = /** @type {HTMLElement[]} */ ([...captionIn(card).children]);
      paintTile(canvasIn(card), segment?.result);
      paintTile(canvasIn(card, 1), knowsTruth ? segment?.truth : segment?.measured, knowsTruth);
      setText(name, segment ? `#${segment.number}` : "");
      setText(verdict, summary ? judge(summary) : "");
      card.dataset.segment = String(segment?.number ?? "");
      card.title = card.ariaLabel = segment ? describeFully(segment) : "no segment yet";
      card.toggleAttribute("disabled", !segment);
      card.classList.toggle("current", segment !== undefined && segment === current);
      card.classList.toggle("empty", summary?.present === false && summary.model !== null);
      card.classList.toggle("doubtful", summary?.doubtful ?? false);
      card.classList.toggle("drifted", summary?.drifted ?? false);
      card.classList.toggle("damaged", summary?.damaged ?? false);
    });
  }
}
