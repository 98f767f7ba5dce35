// The closed loop: the Teach view starts a lesson, the display page shows it to the virtual bench, and the daemon
// learns from what that bench's camera sees. No physical screen or camera takes part.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { savePicture } from "../../bench/pictures/screenshot.js";
import { flawedClock, glows, launchBrowser, open, serve, serveCamera, shows, until } from "./harness.js";

/** `GOLDEYE_FULL_LESSON=1` teaches with the page's defaults and all pages open, with a trigger line too. */
const IS_FULL = Boolean(process.env.GOLDEYE_FULL_LESSON);
const LESSON_MS = 540_000;
/** A bench that the built-in model fails on. A full lesson is timed, and so skips steps at the daemon's usual lag. */
const BENCH = ["--rig", "lab", ...(IS_FULL ? ["--max-lag-ms", "250"] : [])];

const browser = await launchBrowser();
after(() => browser.close());

/**
 * The display page, on a screen of 60 Hz that drifts and drops frames.
 * @param {import("node:test").TestContext} t
 * @param {string} url
 */
async function play(t, url) {
  const page = await open(t, browser, `${url}display#start`, { viewport: { width: 256, height: 256 } });
  await page.addInitScript(flawedClock, { hz: 60, dropEvery: 400 });
  await page.reload();
  return page;
}

for (const hasLine of IS_FULL ? [false, true] : [false]) {
  test(`Teach leads to live images, ${hasLine ? "with" : "without"} a trigger line`, async (t) => {
    const daemon = await serve(t, [...BENCH, ...(hasLine ? [] : ["--bench-trigger", "none"])]);
    let display = await play(t, daemon.url);
    let page = await open(t, browser, `${daemon.url}#teach`);
    await shows(page, "#display-note", "Playing at 60 Hz");
    if (!IS_FULL) await page.getByLabel("Targets to learn").fill("40");
    const start = performance.now();
    await page.locator("#teach").click();
    await shows(page, "#lesson-task", /[1-9]\d* of \d+ targets/);
    await shows(page, "#lesson-left", /About \d+:\d\d left/);
    if (!IS_FULL) {
      // The lesson needs no tab, and once it has its recording, no display. A busy machine then has time for the fit.
      await page.close();
      await until(daemon, ({ teaching }) => teaching?.stage !== "showing");
      await display.close();
      await until(daemon, ({ teaching }) => !teaching);
      display = await play(t, daemon.url);
      page = await open(t, browser, `${daemon.url}#teach`);
    }

    await page.locator("#deploy:visible, #lesson-stop:visible").waitFor({ timeout: LESSON_MS });
    assert.equal(await page.locator("#lesson-stop").textContent(), "");
    await glows(page, "#examples-taught canvas");
    const [taught, running] = await page.locator("#lesson-scores td:nth-child(2)").allTextContents();
    assert.ok(Number(running) < 0.6, `the built-in model has IoU ${running}`);
    // The manual's picture, which bench/run asks for.
    if (process.env.GOLDEYE_PICTURE) await savePicture(page, "#lesson", process.env.GOLDEYE_PICTURE);
    await page.locator("#deploy").click();
    await page.locator("#deployed").click();
    await page.locator("#iou + dd", { hasText: /mean of the last 2\d/ }).waitFor();
    const live = Number(await page.locator("#iou").textContent());
    const seconds = Math.round((performance.now() - start) / 1000);
    const { losses, display: screen } = await daemon.status();
    t.diagnostic(
      `IoU ${running} before, ${taught} on the check and ${live} live, after ${seconds} s; ${screen.late} of ` +
        `${screen.shown} showings were late; ${losses.shed_events} events shed, ${losses.skipped_steps} steps skipped`,
    );
    assert.ok(live >= 0.6, `the live IoU is ${live}`);
    await display.close();

    await page.getByRole("link", { name: "Teach", exact: true }).click();
    const [report] = await Promise.all([
      page.context().waitForEvent("page"),
      page.locator("#open-report").click(),
    ]);
    await shows(report, "h1", "lesson 1");
    await report.close();
    const model = page.locator("#stored").getByRole("button", { name: /^Model/ });
    const [download] = await Promise.all([page.waitForEvent("download"), model.click()]);
    assert.equal(download.suggestedFilename(), "lesson-00001-model.safetensors");
  });
}

test("pictures are uploaded under a name that stays text, and a lesson is cancelled and discarded", async (t) => {
  const token = "0123456789abcdef";
  const { url } = await serve(t, [], { env: { GOLDEYE_TOKEN: token } });
  const page = await open(t, browser, `${url}#token=${token}`);
  await page.getByRole("link", { name: "Teach", exact: true }).click();
  await shows(page, "#uploaded", "None uploaded");
  await page
    .locator("#target-files")
    .setInputFiles({ name: "<i>.npy", mimeType: "", buffer: Buffer.from("text") });
  await shows(page, "#outcome.bad", "not an IDX or .npy file");
  await page.locator("#target-files").evaluate(async (input) => {
    const files = new DataTransfer();
    for (let at = 0; at < 64; at++) {
      const pen = new OffscreenCanvas(28, 28).getContext("2d");
      Object.assign(pen, { fillStyle: "#fff" }).fillRect(4, 4, 8 + (at % 8), 8 + (at >> 3));
      files.items.add(new File([await pen.canvas.convertToBlob()], `${"é".repeat(2 * at)}<b>${at}.png`));
    }
    input.files = files.files;
    input.dispatchEvent(new Event("change"));
  });
  await shows(page, "#uploaded", "64 pictures · 64 targets");
  await page.getByLabel("Start from").selectOption("transmission");
  await page.locator("#teach").click();
  await shows(page, "#outcome.bad", "there are only 64");

  await page.getByLabel("Targets to learn").fill("40");
  await page.getByLabel("Note on the medium").fill("<img src=x>");
  await page.locator("#teach").dblclick();
  await shows(page, "#teaching-badge", "Teaching");
  await shows(page, "#lesson-note", "<img src=x>");
  await page.locator("#cancel").click();
  await shows(page, "#lesson-stop", "it was cancelled. It has kept nothing");
  page.once("dialog", (dialog) => dialog.accept());
  await page.locator("#discard").click();
  await shows(page, "#lesson-title", "How it goes");
});

test("a camera needs the display before it can be taught", async (t) => {
  const page = await open(t, browser, `${(await serveCamera(t)).url}#teach`);
  await shows(page, "#plan-note", "Open the display");
  assert.ok(await page.locator("#teach").isDisabled());
  const [display] = await Promise.all([page.waitForEvent("popup"), page.locator("#open-display").click()]);
  await display.waitForURL("**/display");
  assert.ok(await page.getByLabel("Field, in mm").isVisible());
});
