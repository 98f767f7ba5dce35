// The main path, in Firefox. Playwright needs a patched build of it, so Puppeteer drives the one that users have.

import assert from "node:assert/strict";
import { test } from "node:test";
import { launch } from "puppeteer-core";
import { PATIENCE_MS, isAmber, serve, swapIn, which } from "./harness.js";

test("Firefox shows the bench, holds a segment, sets a region, rolls back, records and starts a lesson", async (t) => {
  const executablePath = process.env.FIREFOX ?? which("firefox-esr");
  const defaultViewport = { width: 1280, height: 900 };
  const browser = await launch({ browser: "firefox", executablePath, defaultViewport, timeout: PATIENCE_MS });
  t.after(() => browser.close());
  const page = await browser.newPage();
  page.setDefaultTimeout(PATIENCE_MS);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error)));
  const shows = (/** @type {string} */ selector, /** @type {string} */ pattern) =>
    page.waitForFunction(
      (selector, pattern) => {
        const element = document.querySelector(selector);
        return element?.checkVisibility() && new RegExp(pattern).test(element.textContent);
      },
      { polling: 200 },
      selector,
      pattern,
    );
  const glows = (/** @type {string} */ selector) => page.waitForFunction(isAmber, { polling: 200 }, selector);

  const daemon = await serve(t);
  await page.goto(daemon.url);
  await shows("#state", "Live");
  for (const canvas of ["#events", "#scene", "#result", "#measured", "#chart-x canvas"]) await glows(canvas);
  await page.click("[value=paused]");
  await shows("#replay", "View paused");
  await page.click("#recent button:enabled");
  await shows(
    "#iou + dd",
    `segment ${await page.$eval("#recent button:enabled", (card) => card.dataset.segment)}$`,
  );

  await page.click("#to-setup");
  await glows("#sensor");
  await glows("#histogram canvas");
  await page.$eval("#region-x", (input) => (input.focus(), input.select()));
  await page.keyboard.type("300\n");
  await shows("#region-form:not([aria-busy]) code", "300,176,128,128");
  assert.equal((await daemon.status()).setup_region.x, 300);

  await swapIn(daemon.url, "reflection");
  await shows("#rollback:enabled", "");
  await page.click("#rollback", { count: 2 });
  await shows("#outcome", "runs from segment");
  assert.equal((await daemon.status()).totals.swaps, 2);
  await page.type("#record-segments", "2\n");
  await shows("#recording-note", "2 segments");

  await page.click("#to-teach");
  await shows("#stored", "recording-00001.raw");
  await shows("#teach:enabled", "");
  await page.click("#teach");
  await shows("#lesson-task", "[1-9][0-9]* of 120 targets");
  await glows("#lesson-events");
  await page.click("#cancel");
  await shows("#lesson-stop", "cancelled");
  assert.deepEqual(faults, []);
});
