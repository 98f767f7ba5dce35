// The display page in the loop: its frames and their times light the virtual bench, and the daemon reads the events.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { flawedClock, launchBrowser, open, serve, shows } from "./harness.js";

/** @import { TestContext } from "node:test" */

const browser = await launchBrowser();
after(() => browser.close());

const UNWIRED = ["--rig", "lab", "--bench-trigger", "none", "--segments", "marker"];

/**
 * Runs in the page. `screenLog` gets the time of each refresh, and the lit area and its centre in the canvas after it.
 */
function logScreen() {
  const request = window.requestAnimationFrame.bind(window);
  /** @type {{ now: number, lit: number, x: number, y: number, patch: boolean }[]} */
  const screenLog = [];
  Object.assign(window, { screenLog });
  window.requestAnimationFrame = (callback) =>
    request((now) => {
      callback(now);
      const canvas = /** @type {HTMLCanvasElement} */ (document.getElementById("square"));
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.width);
      const seen = { now, lit: 0, x: 0, y: 0, patch: Boolean(document.querySelector("#patch.lit")) };
      for (let at = 0; at < data.length / 4; at++) {
        if (data[4 * at] < 128) continue;
        seen.lit += 1 / canvas.width ** 2;
        seen.x += ((at % canvas.width) + 0.5) / canvas.width ** 3;
        seen.y += (Math.floor(at / canvas.width) + 0.5) / canvas.width ** 3;
      }
      screenLog.push(seen);
    });
}

/**
 * Opens the page on a flawed screen, and starts it. Gives all that it and the daemon say to each other.
 * @param {TestContext} t
 * @param {string} url
 * @param {{ hz: number, dropEvery: number }} screen
 */
async function play(t, url, screen) {
  const page = await open(t, browser, `${url}display`, { viewport: { width: 320, height: 256 } });
  await page.addInitScript(flawedClock, screen);
  await page.addInitScript(logScreen);
  await page.reload();
  const showings = new Map();
  const played = new Map();
  page.on("response", async (response) => {
    if (!response.url().endsWith("api/display")) return;
    response
      .request()
      .postDataJSON()
      .played.forEach(({ id, times_us }) => played.set(id, times_us));
    const order = await response.json().catch(() => ({}));
    order.showings?.forEach((showing) => showings.set(showing.id, showing));
  });
  await page.evaluate(() =>
    document.querySelector("form").dispatchEvent(new Event("submit", { cancelable: true })),
  );
  return { page, showings, played };
}

/**
 * Runs in the page, and gives the next segments that the daemon publishes.
 * @param {number} count
 */
function segments(count) {
  const socket = new WebSocket(`ws://${location.host}/ws?topics=segments`);
  const found = [];
  return new Promise((resolve, reject) => {
    socket.onerror = reject;
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.type !== "segment" || found.push(message) !== count) return;
      socket.close();
      resolve(found);
    };
  });
}

/**
 * @template T
 * @param {() => Promise<T>} attempt
 */
async function until(attempt) {
  for (;;) {
    const value = await attempt();
    if (value) return value;
    await new Promise((wake) => setTimeout(wake, 100));
  }
}

test("the page draws each slide where and when it says, and the camera reads its targets", async (t) => {
  const { url, status } = await serve(t, UNWIRED);
  const { page, showings, played } = await play(t, url, { hz: 59.94, dropEvery: 130 });
  await until(async () => played.size >= 4);
  const seen = await page.evaluate(segments, 12);

  const whole = seen.filter((segment) => !segment.damaged);
  assert.ok(whole.length >= 6 && whole.length < seen.length, JSON.stringify(seen));
  assert.equal(new Set(whole.map(({ segment, marker }) => segment - marker)).size, 1);
  for (const { steps, start_us, end_us } of whole) {
    assert.equal(steps, 18);
    assert.ok(Math.abs((end_us - start_us) / 18 - 16_683) < 40);
  }
  const iou = whole.reduce((sum, { score }) => sum + score.iou, 0) / whole.length;
  assert.ok(iou > 0.4, `the built-in model reached an IoU of ${iou}`);
  const { display } = await status();
  assert.ok(display.page && display.late > 0 && Math.abs(display.frame_us - 16_683) < 20);

  const log = await page.evaluate(() => window.screenLog);
  const drawn = new Map(log.map((refresh) => [Math.round(1000 * refresh.now), refresh]));
  for (const [id, times] of [...played].slice(0, 8)) {
    const { slides, tile_span, ...tiles } = showings.get(id);
    slides.forEach(({ shows, x, y }, index) => {
      const refresh = drawn.get(times[index]);
      const lit = (tiles[shows] ?? []).flatMap((level, at) => (level ? [at] : []));
      assert.ok(Math.abs(refresh.lit - (lit.length * tile_span ** 2) / 784) < 1e-6);
      assert.equal(refresh.patch, shows === "target");
      if (!lit.length) return;
      const offset = (/** @type {(at: number) => number} */ cell) =>
        tile_span * (lit.reduce((sum, at) => sum + cell(at) + 0.5, 0) / lit.length / 28 - 0.5);
      // To half a pixel of the screen.
      assert.ok(Math.abs(refresh.x / refresh.lit - x - offset((at) => at % 28)) < 0.51 / 256);
      assert.ok(Math.abs(refresh.y / refresh.lit - y - offset((at) => Math.floor(at / 28))) < 0.51 / 256);
    });
  }
});

test("a fast screen holds each frame for several refreshes", async (t) => {
  const { url, status } = await serve(t, UNWIRED);
  const { played } = await play(t, url, { hz: 144, dropEvery: Infinity });
  await until(async () => played.size >= 2);
  const { frame_us, late } = (await status()).display;
  assert.ok(Math.abs(frame_us - 13_889) < 20 && late === 0, `${frame_us} us, ${late} late`);
});

test("one page plays at a time, with the token, and Esc gives up its place", async (t) => {
  const token = "a-token-for-the-display";
  const { url } = await serve(t, [], { env: { GOLDEYE_TOKEN: token } });
  const request = { headers: { Authorization: `Bearer ${token}` } };
  const display = async () => (await (await fetch(`${url}api/status`, request)).json()).display;
  const small = { viewport: { width: 480, height: 520 } };
  const first = await open(t, browser, `${url}display#token=${token}&start`, small);
  await until(async () => (await display()).shown > 0);
  assert.ok(!first.url().includes(token));
  assert.equal(await first.locator("#panel").isVisible(), false);

  const second = await open(t, browser, `${url}display`, small);
  await second.click("#start");
  await shows(second, "#fault", "token");
  await second.fill("#token", token);
  await second.click("#start");
  await shows(second, "#fault", "another page is playing");

  await first.keyboard.press("Escape");
  await shows(first, "#tally", "targets shown");
  await until(async () => !(await display()).page);
  await second.click("#start");
  await until(async () => (await display()).page);
});
