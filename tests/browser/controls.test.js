// Fields and buttons show what the daemon has, in every tab.

import assert from "node:assert/strict";
import { copyFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { launchBrowser, open, serve, serveCamera, shows, swapIn, trainedWith } from "./harness.js";

/** @import { Page } from "playwright-core" */

const browser = await launchBrowser();
after(() => browser.close());

/** Waits for a bias field's value. @param {Page} page @param {string} name @param {number} value */
function reads(page, name, value) {
  return page.waitForFunction(
    ([name, value]) => document.forms.biases[name]?.value === `${value}`,
    [name, value],
  );
}

test("a camera's biases are set beside the model's, as they read back, and its loss is shown", async (t) => {
  const daemon = await serveCamera(t);
  const page = await open(t, browser, daemon.url);
  await shows(page, "#unvalidated", "Unvalidated");
  assert.equal(await page.locator("#simulated").isVisible(), false);

  const weights = Buffer.from(await (await fetch(`${daemon.url}api/weights`)).arrayBuffer());
  await fetch(`${daemon.url}api/weights`, { method: "PUT", body: trainedWith(weights, { bias_fo: 1477 }) });
  await shows(page, "#bias-rows tr:not(.bad)", /bias_fo.*1477/);
  await page.getByLabel("bias_fo").fill("5000");
  await page.keyboard.press("Enter");
  await shows(page, "#outcome", "bias_fo was set to 5000, and reads back as 1800");
  await shows(page, "#biases-badge", "Biases differ");
  await shows(page, "#bias-rows tr.bad", /bias_fo.*≠ 1477/);
  await reads(page, "bias_fo", 1800);
  const [buttons, message] = await Promise.all(
    ["#biases", "#outcome"].map((it) => page.locator(it).boundingBox()),
  );
  assert.ok(message.y >= buttons.y + buttons.height, "the message covers the buttons");

  await page.locator("#model-biases").click();
  await page.locator("#biases-badge").waitFor({ state: "hidden" });
  assert.equal((await daemon.status()).camera.biases.bias_fo, 1477);

  rmSync(daemon.scene);
  await shows(page, "body.stale #state", "No camera");
});

test("a bias field keeps neither a refused value nor one that another tab has changed", async (t) => {
  const daemon = await serveCamera(t);
  const page = await open(t, browser, daemon.url);
  await page.getByLabel("bias_diff_on").fill("100");
  await page.keyboard.press("Enter");
  await shows(page, "#outcome.bad", "refused");
  await reads(page, "bias_diff_on", (await daemon.status()).camera.biases.bias_diff_on);
  await page.getByLabel("bias_pr").fill("99999999999");
  assert.equal(await page.locator("#biases:invalid").count(), 1);
  await page.keyboard.press("Escape");

  await page.getByLabel("bias_fo").fill("1400");
  await page.locator("[name=bias_fo].draft").waitFor();
  const other = await open(t, browser, daemon.url);
  await other.getByLabel("bias_fo").fill("1600");
  await other.keyboard.press("Enter");
  await reads(page, "bias_fo", 1600);
  await page.getByLabel("bias_hpf").fill("1000");
  await page.keyboard.press("Enter");
  await reads(other, "bias_hpf", 1000);
  assert.equal((await daemon.status()).camera.biases.bias_fo, 1600);
});

test("the camera's limit is the region from the first moment, and shows in every tab", async (t) => {
  const daemon = await serveCamera(t);
  const other = await open(t, browser, daemon.url);
  const page = await open(t, browser, `${daemon.url}#setup`);
  await page.locator("#region-camera").click();
  await shows(page, "#limit-note", "only 128 × 128 px at (256, 176)");
  assert.deepEqual((await daemon.status()).camera.region, { x: 256, y: 176, width: 128, height: 128 });
  await shows(other, "#limit-badge", "Camera limited");
  await other.getByRole("link", { name: "Set-up" }).click();
  await other.locator("#limit").waitFor();
  await other.locator("#region-lift").click();
  await shows(page, "#limit-note", "the whole sensor");
  assert.equal(await page.locator("#limit").isVisible(), false);
});

test("a region is typed over the whole sensor, one number after another", async (t) => {
  const daemon = await serve(t, ["--model", "none"]);
  const page = await open(t, browser, `${daemon.url}#setup`);
  await page.locator("#region-x").selectText();
  await page.locator("#region-x").focus();
  for (const number of ["380", "90", "128", "128"]) {
    await page.keyboard.type(number, { delay: 100 });
    await page.keyboard.press("Tab");
  }
  await page.locator("#region-form:not([aria-busy]) code", { hasText: "380,90,128,128" }).waitFor();
  assert.deepEqual((await daemon.status()).setup_region, { x: 380, y: 90, width: 128, height: 128 });
});

test("a double click is one action, and no limit stands in the way of stopping", async (t) => {
  const daemon = await serve(t);
  await swapIn(daemon.url, "reflection");
  const page = await open(t, browser, daemon.url);
  /** @type {string[]} */
  const changes = [];
  page.on(
    "request",
    (request) => request.method() === "GET" || changes.push(request.postData() ?? "rollback"),
  );
  // The slow one's second click comes after the answer to its first.
  for (const delay of [0, 400]) {
    await page.locator("#rollback").dblclick({ delay });
    await page.locator("#rollback:not([aria-busy])").waitFor();
  }
  await page.locator("#record-segments").fill("5000");
  await page.locator("#record").dblclick({ delay: 200 });
  await shows(page, "#outcome", "Recording has started");

  const other = await open(t, browser, daemon.url);
  await other.locator("#record-segments:disabled").waitFor();
  assert.equal(await other.locator("#record-segments").inputValue(), "5000");
  await page.locator("#record-segments").evaluate((input) => (input.value = "0"));
  await page.getByRole("button", { name: "Stop recording" }).click();
  await shows(page, "#outcome", "Recording has stopped");
  assert.deepEqual(changes, ["rollback", "rollback", '{"on":true,"segments":5000}', '{"on":false}']);
});

test("a recording that an unplug splits names every file, and their folder", async (t) => {
  const daemon = await serveCamera(t);
  const page = await open(t, browser, daemon.url);
  await shows(page, "#state", "Live");
  await page.locator("#record").click();
  await shows(page, "#recording-files", "recording-00001.raw");
  copyFileSync(daemon.scene, `${daemon.scene}.away`);
  rmSync(daemon.scene);
  await shows(page, "#state", "No camera");
  renameSync(`${daemon.scene}.away`, daemon.scene);
  const folder = join(daemon.state, "recordings");
  await shows(page, "#recording-files", `recording-00001.raw, recording-00002.raw in ${folder}`);
});

test("weights that are too large are refused in words", async (t) => {
  const page = await open(t, browser, (await serve(t)).url);
  await page.locator("#weights-file").evaluate((input) => {
    const files = new DataTransfer();
    files.items.add(new File([new Uint8Array(150e6)], "large.safetensors"));
    input.files = files.files;
    input.dispatchEvent(new Event("change"));
  });
  await shows(page, "#outcome.bad", /too large; the limit is \d+ MiB/);
});
