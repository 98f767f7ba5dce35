// The dashboard's parts that need no browser.

import assert from "node:assert/strict";
import { test } from "node:test";
import { si } from "../../daemon/web/format.js";
import { History } from "../../daemon/web/history.js";

/** @type {(segment: number, step: number, t_us: number) => Message} */
const step = (segment, step, t_us) => ({
  type: "step",
  segment,
  step,
  t_us,
  x: 0,
  y: 0,
  present: true,
  damaged: false,
});
/** @type {(segment: number, step: number) => Message} */
const image = (segment, step) => ({
  type: "image",
  segment,
  step,
  width: 1,
  height: 1,
  values: new Float32Array(1),
});

test("memory stays bounded over many segments, one endless segment and a flood of events", () => {
  const history = new History();
  const pixels = new Uint16Array(3 * 640 * 480);
  for (let at = 0; at < 6000; at++) {
    const segment = Math.min(at, 100);
    history.add(step(segment, at, at));
    history.add(image(segment, at));
    history.add({ type: "edge", number: at, t_us: at, channel: 0, rising: true });
    history.add({ type: "events", t_us: at, span_us: 1, width: 640, height: 480, pixels });
  }
  const { steps, images } = history.segments.at(-1);
  assert.deepEqual([history.segments.length, steps.length, history.edges.length], [24, 4096, 4096]);
  assert.ok(images.length <= 256 && history.frames.length * pixels.byteLength <= 32e6);
  assert.deepEqual([images[0].step, images.at(-1).step, history.nowUs], [100, 5999, 5999]);
});

test("images find their segment in any order, and a snapshot holds still", () => {
  const history = new History();
  for (const message of [image(8, 1), step(7, 0, 10), image(8, 0), image(8, 1)]) history.add(message);
  const snapshot = history.snapshot();
  history.add(image(8, 2));
  const shown = snapshot.segments.map(({ number, images }) => [number, images.map((it) => it.step)]);
  assert.deepEqual(shown, [
    [7, []],
    [8, [0, 1]],
  ]);
});

test("a clock that starts anew keeps each segment with its own frames", () => {
  const history = new History();
  const frame = (/** @type {number} */ t_us) => ({
    type: "events",
    t_us,
    span_us: 20,
    pixels: new Uint16Array(),
  });
  // The frame at 520 is of the old clock, and comes late.
  for (const message of [frame(20), step(0, 0, 500), frame(500), step(1, 0, 10), frame(520), frame(15)]) {
    history.add(message);
  }
  const frames = history.segments.map((segment) => history.frameAt(segment, 10)?.t_us);
  assert.deepEqual([frames, history.nowUs], [[20, 15], 15]);
});

test("what a new connection repeats is taken once", () => {
  const history = new History();
  const heard = [0, 1, 2].flatMap((number) => [
    { type: "edge", number, t_us: 100 * number, channel: 0, rising: true },
    step(number, 0, 100 * number + 10),
    { type: "segment", segment: number, start_us: 100 * number },
  ]);
  for (const message of [...heard.slice(0, 5), { type: "hello" }, ...heard]) history.add(message);
  const { segments, summaries, edges, clock } = history;
  assert.deepEqual(
    [segments.map(({ steps }) => steps.length), summaries.length, edges.length, clock],
    [[1, 1, 1], 3, 3, 0],
  );
});

test("frames are summed from the edge, unless one is missing or reaches into the segment before", () => {
  /** The ends of the frames that are summed at the third step. Segment 1 runs from 100 to 130. */
  const summed = (/** @type {number} */ closedUs, /** @type {number[]} */ ends) => {
    const history = new History();
    history.add({ type: "segment", segment: 0, start_us: 0, end_us: closedUs });
    for (const index of [0, 1, 2]) history.add(step(1, index, 110 + 10 * index));
    for (const t_us of ends) history.add({ type: "events", t_us, span_us: 12, pixels: new Uint16Array() });
    return history.framesSinceEdge(history.segments[1], 2, 10).map((frame) => frame.t_us);
  };
  assert.deepEqual(summed(50, [92, 104, 116, 128, 140]), [104, 116, 128]);
  assert.deepEqual(summed(50, [92, 104, 128, 140]), []);
  assert.deepEqual(summed(50, [116, 128]), []);
  assert.deepEqual(summed(95, [92, 104, 116, 128, 140]), []);
});

test("figures get three digits and a prefix", () => {
  const figures = [0, 0.001, 999.6, 12_345, 4.56e-7, null, NaN].map((value) => si(value, "s"));
  assert.deepEqual(figures, ["0 s", "1 ms", "1 ks", "12.3 ks", "456 ns", "–", "–"]);
});
