// A held segment is drawn as it was, and the page neither forgets what it knew nor bridges what it missed.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import {
  darkRecording,
  folder,
  glows,
  launchBrowser,
  open,
  serve,
  shows,
  simulate,
  swapIn,
  until,
} from "./harness.js";

/** @import { Page } from "playwright-core" */

const browser = await launchBrowser();
after(() => browser.close());

const PICTURES = "#events, #scene, #result, #measured, #strip canvas";

/** @param {Page} page */
async function pause(page) {
  await page.getByRole("radio", { name: "Pause" }).check();
  await shows(page, "#replay", "View paused");
}

/** Every pixel and caption of the segment on show. @param {Page} page */
async function onShow(page) {
  const pixels = await page.locator(PICTURES).evaluateAll((all) => all.map((canvas) => canvas.toDataURL()));
  const texts = await page
    .locator("#scene-note, #events-note, #strip-note, #strip figcaption")
    .allTextContents();
  return { pixels, texts };
}

/**
 * Hides or shows the tab, and waits for the connection that this starts.
 * @param {Page} page
 * @param {boolean} hidden
 */
async function hide(page, hidden) {
  const reconnected = page.waitForEvent("websocket").then((socket) => socket.waitForEvent("framereceived"));
  await page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, hidden);
  await reconnected;
}

/**
 * The trigger trace, as the longest stretch that it is high and the longest gap in it, in shares of its width.
 * @param {Page} page
 */
function measureTrace(page) {
  return page.locator("#trigger canvas").evaluate((/** @type {HTMLCanvasElement} */ canvas) => {
    const { data, width, height } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const isTrace = (/** @type {number} */ at) => data[at + 3] > 100 && data[at + 2] > data[at + 1] + 50;
    const columns = Array.from({ length: width }, (_, x) => {
      const top = Array.from({ length: height }, (_, y) => isTrace(4 * (y * width + x))).indexOf(true);
      return top < 0 ? " " : top < height / 4 ? "H" : "L";
    });
    const trace = columns.join("").trim();
    const longest = (/** @type {RegExp} */ run) =>
      Math.max(0, ...(trace.match(run) ?? []).map((it) => it.length));
    return { high: longest(/H+/g) / width, gap: longest(/ +/g) / width };
  });
}

/** Keeps the data that the drift chart was last given, as `window.driftData`. @param {Page} page */
async function watchDriftChart(page) {
  await page.route("**/uPlot.iife.min.js", async (route) => {
    const spy = `;{ const Plot = uPlot; uPlot = Object.assign(function (options, data, holder) {
      const hooks = { ...options.hooks, setData: [(plot) => holder.id === "drift-chart" && (window.driftData = plot.data)] };
      return new Plot({ ...options, hooks }, data, holder); }, Plot); }`;
    await route.fulfill({ contentType: "text/javascript", body: (await (await route.fetch()).text()) + spy });
  });
  await page.reload();
}

test("a restart on another source takes the paused picture away", async (t) => {
  const daemon = await serve(t);
  const page = await open(t, browser, daemon.url);
  await shows(page, "#recent button:enabled", /0\.\d\d/);
  await pause(page);
  await glows(page, "#result");
  await daemon.restart(["--source", darkRecording(t)]);
  await shows(page, "#state", "Ended");
  await shows(page, "#scene-notice", "No target");
  assert.equal(await page.locator("#replay").isVisible(), false);
  assert.deepEqual(await page.locator("#recent button:enabled").allTextContents(), ["#0empty"]);
});

test("a swap leaves the paused segment and its scores as they were, and starts the means anew", async (t) => {
  const daemon = await serve(t);
  const page = await open(t, browser, daemon.url);
  await shows(page, "#iou + dd", /mean of the last ([6-9]|\d\d)/);
  await pause(page);
  const card = page.locator("#recent button:enabled").nth(1);
  await card.click();
  await shows(page, "#iou + dd", `segment ${await card.getAttribute("data-segment")}`);
  const iou = /IoU (0\.\d\d)/.exec(await card.getAttribute("title"))[1];
  const before = await onShow(page);

  await swapIn(daemon.url, "reflection");
  await shows(page, "#model-note", (await daemon.status()).model.id.slice(0, 8));
  await shows(page, "#drift-note", "no score yet");
  assert.deepEqual(await onShow(page), before);
  assert.equal(await page.locator("#iou").textContent(), iou);

  // This model sees nothing on this bench, so any segment of the other would raise its mean.
  await page.getByRole("radio", { name: "Real time" }).check();
  await shows(page, "#iou + dd", "mean of the last");
  assert.ok(Number(await page.locator("#iou").textContent()) < 0.25);
  await shows(page, "#scene-notice", "the model does not suit this bench");
});

test("a recording's last pictures outlive a visit to the set-up view and to another tab", async (t) => {
  // A pipe starts only once the page is there to see it.
  const daemon = await serve(t, ["--source", "-", "--speed", "0.25"]);
  const page = await open(t, browser, daemon.url);
  await shows(page, "#state", "Waiting");
  daemon.stdin.end(readFileSync(simulate(t, "run.raw")));
  await shows(page, "#state", "Ended");
  await shows(page, "#strip-note", "segment 2 · 18 steps");
  await glows(page, "#strip :nth-child(17) canvas");
  await pause(page);
  await glows(page, "#events");
  const before = await onShow(page);
  await page.getByRole("radio", { name: "Real time" }).check();

  await page.getByRole("link", { name: "Set-up" }).click();
  await shows(page, "#region-option", "--region");
  await hide(page, true);
  await hide(page, false);
  await page.getByRole("link", { name: "Live view" }).click();
  await pause(page);
  assert.deepEqual(await onShow(page), before);
});

test("the trigger trace goes on in a hidden tab, and has a gap where the link was down", async (t) => {
  const daemon = await serve(t, ["--source", "-"]);
  const page = await open(t, browser, daemon.url);
  await shows(page, "#state", "Waiting");
  const bytes = readFileSync(simulate(t, "run.raw", ["--count", "16"]));
  let sent = 0;
  /** Sends the recording until the daemon has had so many edges. An odd number leaves the line high. */
  const play = async (/** @type {number} */ edges) => {
    await page.waitForTimeout(300);
    while ((await daemon.status()).totals.edges < edges) {
      await new Promise((done) => daemon.stdin.write(bytes.subarray(sent, (sent += 200_000)), done));
    }
  };
  /** The chart spans 2 s, and the line is high for 0.18 s at a time. */
  const trace = async (/** @type {number} */ segment) => {
    await page.locator(`#recent [data-segment="${segment}"]`).waitFor();
    return measureTrace(page);
  };
  await play(3);
  await hide(page, true);
  await play(10);
  await hide(page, false);
  await play(13);
  const whole = await trace(5);
  assert.ok(whole.high > 0.05 && whole.high < 0.1 && whole.gap < 0.01, JSON.stringify(whole));

  // Without an answer to this call, the page opens no new socket.
  await page.route("**/api/status", (route) => route.abort());
  const back = hide(page, false);
  await until(daemon, ({ clients }) => clients === 0);
  await play(19);
  await page.unroute("**/api/status");
  await back;
  await play(25);
  const broken = await trace(11);
  assert.ok(broken.high < 0.1 && broken.gap > 0.25, JSON.stringify(broken));
});

test("a pause in the middle of a long segment holds that picture", async (t) => {
  const page = await open(t, browser, (await serve(t, ["--frames", "300"])).url);
  await shows(page, "#scene-note", /segment [1-9]\d* · step \d\d$/);
  const seen = await page.evaluate(() => {
    document.querySelector("[value=paused]").click();
    return document.querySelector("#scene-note").textContent;
  });
  await shows(page, "#replay", "View paused");
  const [before, held] = [seen, await page.locator("#scene-note").textContent()].map((text) =>
    text.match(/\d+/g),
  );
  assert.ok(held[0] === before[0] && held[1] - before[1] < 100, `saw ${before}, and holds ${held}`);
  await shows(page, "#strip-note", "not over yet");
  await glows(page, "#scene");
});

test("a restart on another file starts a new drift chart, even if it is further on", async (t) => {
  const daemon = await serve(t, ["--source", simulate(t, "first.raw", ["--count", "4"])]);
  const page = await open(t, browser, daemon.url);
  await watchDriftChart(page);
  await page.waitForFunction(() => window.driftData?.[0].join() === "0,1,2,3");

  const second = simulate(t, "second.raw", ["--count", "20"]);
  await page.route("**/api/status", (route) => route.abort());
  await daemon.restart(["--source", second, "--speed", "4"]);
  await until(daemon, ({ source }) => source.state === "ended");
  await page.unroute("**/api/status");
  await page.waitForFunction(() => window.driftData[0].at(-1) === 19);
  assert.equal(await page.evaluate(() => window.driftData[0][0]), 8);
});

test("a segment that outlasts its target rests on its image", async (t) => {
  const args = ["--source", simulate(t, "run.raw"), "--segments", "pulse:240000"];
  const page = await open(t, browser, (await serve(t, args)).url);
  await shows(page, "#state", "Ended");
  for (const load of ["live", "again"]) {
    await shows(page, "#strip-note", "segment 2 · 24 steps");
    await glows(page, "#scene");
    assert.equal(await page.locator("#scene-notice").textContent(), "", load);
    await page.reload();
  }
});

test("a file in a loop keeps the recent segments, and without a model none is called empty", async (t) => {
  const args = ["--source", simulate(t, "run.raw"), "--loop", "--model", "none"];
  const page = await open(t, browser, (await serve(t, args)).url);
  await page.locator("#recent button:enabled").nth(11).waitFor();
  for (const card of await page.locator("#recent button").allTextContents()) assert.match(card, /\d .?ev$/);
});

test("a rollback after a restart brings the demo back", async (t) => {
  const daemon = await serve(t);
  await swapIn(daemon.url, "reflection");
  const page = await open(t, browser, (await daemon.restart()).url);
  await page.locator("#rollback").click();
  await shows(page, "#iou", /^0\.[5-9]/);
  await glows(page, "#scene");
});

test("a full house is told from a daemon that does not answer", async (t) => {
  const config = join(folder(t), "goldeye.toml");
  writeFileSync(config, "[http]\nmax_clients = 1\n");
  const { url } = await serve(t, ["--config", config]);
  const first = await open(t, browser, url);
  await shows(first, "#state", "Live");
  const second = await open(t, browser, url);
  await shows(second, "#stale", "too many clients");
  await first.close();
  await shows(second, "#state", "Live");
});
