import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { darkRecording, glows, launchBrowser, open, serve, shows, simulate, trainedWith } from "./harness.js";

const browser = await launchBrowser();
after(() => browser.close());

test("the virtual bench shows events, a reconstruction, the truth and scores", async (t) => {
  const page = await open(t, browser, (await serve(t)).url);
  await shows(page, "#state", "Live");
  await shows(page, "#simulated", "Simulated");
  for (const canvas of [
    "#events",
    "#scene",
    "#chart-x canvas",
    "#strip :last-child canvas",
    "#recent canvas",
  ]) {
    await glows(page, canvas);
  }
  await shows(page, "#iou", /^0\.\d\d$/);
  await shows(page, "#energy", /\d .J$/);
  await shows(page, "#latency", /\d .?s$/);
  await shows(page, "#layers li", /\d%$/);
  await shows(page, "#losses", "Events shed");
  assert.ok(await page.locator("#truth").isVisible());
});

test("a changed medium raises the drift warning, with its remedy and history", async (t) => {
  const page = await open(t, browser, (await serve(t, ["--thickness-mm", "20"])).url);
  await shows(page, "#drift-badge", "Drift");
  await shows(page, "#warnings li", "record and train again");
  await shows(page, "#drift.bad", /^\d+\.\d\d$/);
  await shows(page, "#recent .drifted", /drifted|doubtful/);
  await glows(page, "#drift-chart canvas");
});

test("each segment shows its own expected IoU and doubt, beside its measured image", async (t) => {
  // Shapes are not what the built-in model for digits has learnt.
  const recording = simulate(t, "shapes.raw", ["--count", "12", "--targets", "shapes"]);
  const page = await open(t, browser, (await serve(t, ["--source", recording, "--speed", "inf"])).url);
  await page.locator("#recent button:enabled").nth(11).waitFor();
  await shows(page, "#doubtful-note", /^[1-9]\d* of \d+ doubtful/);
  await glows(page, "#expected-chart canvas");
  const card = page.locator("#recent .doubtful").first();
  const [, expected] = /expected IoU (0\.\d\d)/.exec(await card.getAttribute("title"));
  await card.click();
  await shows(page, "#expected-iou.bad", expected);
  await shows(page, "#result-caption", expected);
  for (const marks of ["#scene-marks", "#comparison-marks"]) await shows(page, marks, "doubtful");
  await glows(page, "#measured");
});

test("a tile of 64 pixels is drawn whole, in its greys", async (t) => {
  const page = await open(t, browser, (await serve(t, ["--source", "-"])).url);
  const header = Buffer.alloc(32);
  header.writeUInt16LE(64, 4);
  header.writeUInt16LE(64, 6);
  const ramp = Buffer.from(Float32Array.from({ length: 64 * 64 }, (_, at) => (at % 64) / 63).buffer);
  // No built-in model has such a tile, so one segment is added to the daemon's stream.
  await page.routeWebSocket(/\/ws/, (socket) => {
    socket.connectToServer();
    for (const kind of [1, 5]) socket.send(Buffer.concat([Buffer.of(kind), header.subarray(1), ramp]));
    socket.send(JSON.stringify({ type: "segment", segment: 0, start_us: 0, end_us: 1, expected_iou: 0.5 }));
  });
  await page.reload();
  for (const selector of ["#measured", "#result", "#recent canvas"]) {
    await glows(page, selector);
    const shades = await page
      .locator(selector)
      .first()
      .evaluate((canvas) => {
        const lastRow = canvas.getContext("2d").getImageData(0, 63, canvas.width, 1).data;
        return new Set(new Uint32Array(lastRow.buffer)).size;
      });
    assert.equal(shades, 64, selector);
  }
});

test("a segment with no target shows no image and no track", async (t) => {
  const page = await open(t, browser, (await serve(t, ["--source", darkRecording(t)])).url);
  await shows(page, "#recent .empty", "empty");
  await page.locator("#recent .empty").click();
  await shows(page, "#scene-notice", "No target");
  const brightest = await page.evaluate(() => {
    const canvas = /** @type {HTMLCanvasElement} */ (document.querySelector("#scene"));
    const [near, side] = [canvas.width / 5, (3 * canvas.width) / 5];
    const data = canvas.getContext("2d")?.getImageData(near, near, side, side).data ?? [255];
    return [...data].reduce((most, value, at) => (at % 4 === 3 ? most : Math.max(most, value)), 0);
  });
  assert.ok(brightest < 64, `only the faint grid may show, but a pixel is ${brightest}`);
});

test("the keyboard pauses, picks a segment, steps through it and changes the theme", async (t) => {
  const page = await open(t, browser, (await serve(t)).url);
  const card = page.locator("#recent button:enabled").first();
  await card.waitFor();
  await page.getByRole("radio", { name: "Real time" }).press("ArrowRight");
  await shows(page, "#replay", "Replay");
  await page.keyboard.press("ArrowRight");
  await shows(page, "#replay", "View paused");

  const segment = await card.getAttribute("data-segment");
  await card.press("Enter");
  await shows(page, "#scene-note", `segment ${segment} · step 17`);
  await page.locator("#step").press("Home");
  await page.keyboard.press("ArrowRight");
  await shows(page, "#scene-note", new RegExp(`segment ${segment} · step 1$`));

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  assert.equal(await background(), "rgb(11, 13, 17)");
  await page.locator("#theme").press("Enter");
  await page.reload();
  await shows(page, "#theme", "Dark theme");
  assert.equal(await background(), "rgb(242, 243, 246)");
});

test("the controls reset, swap, roll back and record", async (t) => {
  const daemon = await serve(t);
  const page = await open(t, browser, daemon.url);
  const original = (await daemon.status()).model.id;
  const load = (/** @type {Buffer} */ buffer) =>
    page.locator("#weights-file").setInputFiles({ name: "w.safetensors", mimeType: "", buffer });

  await page.locator("#reset").click();
  await shows(page, "#outcome", "The network is reset");
  assert.equal((await daemon.status()).totals.resets, 1);

  const [download] = await Promise.all([page.waitForEvent("download"), page.locator("#download").click()]);
  const weights = readFileSync(await download.path());
  await load(weights.subarray(0, 1000));
  await shows(page, "#outcome.bad", "Failed:");
  assert.equal((await daemon.status()).model.id, original);

  await load(trainedWith(weights, { bias_fo: 1500 }));
  await shows(page, "#outcome", "runs from segment");
  const swapped = (await daemon.status()).model.id;
  assert.notEqual(swapped, original);
  await shows(page, "#model-note", swapped.slice(0, 8));
  await page.locator("#rollback").click();
  await shows(page, "#model-note", original.slice(0, 8));

  await page.locator("#record").click();
  await shows(page, "#recording-badge", "Recording");
  await page.getByRole("button", { name: "Stop recording" }).click();
  await page.locator("#recording-badge").waitFor({ state: "hidden" });
  const file = readdirSync(join(daemon.state, "recordings")).find((name) => name.endsWith(".raw"));
  await shows(page, "#recording-files", file ?? "a recording");
});

test("the set-up view needs no model, and its region can be dragged, nudged and typed", async (t) => {
  const daemon = await serve(t, ["--model", "none"]);
  const page = await open(t, browser, daemon.url);
  await shows(page, "#scene-notice", "No model");
  await page.getByRole("link", { name: "Set-up" }).click();
  await glows(page, "#sensor");
  await glows(page, "#histogram canvas");
  await shows(page, "#rates", /Sensor[\d.]+ .?ev\/s/);
  await shows(page, "#hot-pixels", /\(\d+, \d+\)/);
  await shows(page, "#region-option", "0,0,640,480");

  const box = await page.locator("#sensor").boundingBox();
  /** Between two pixels of the sensor. @param {number[]} path */
  const drag = async (...path) => {
    const [x0, y0, x1, y1] = path.map((pixel, at) => (at % 2 ? box.y : box.x) + (pixel * box.width) / 640);
    await page.mouse.move(x0, y0);
    await page.mouse.down();
    await page.mouse.move(x1, y1, { steps: 2 });
    const [answer] = await Promise.all([page.waitForResponse("**/api/setup"), page.mouse.up()]);
    return (await answer.json()).region;
  };
  assert.deepEqual(await drag(300, 200, 100, 100), { x: 100, y: 100, width: 200, height: 100 });
  assert.deepEqual(await drag(150, 150, 630, 170), { x: 440, y: 120, width: 200, height: 100 });
  await page.locator("#region").press("ArrowLeft");
  await page.locator("#region").press("Shift+ArrowDown");
  await shows(page, "#region-option", "439,120,200,101");
  await page.locator("#region-width").fill("9999");
  await page.keyboard.press("Enter");
  await shows(page, "#region-misfit", "439, 120, 9999, 101 is not a region of this 640 × 480 sensor");
  await page.keyboard.press("Escape");
  assert.equal(await page.locator("#region-width").inputValue(), "200");
  assert.deepEqual((await daemon.status()).setup_region, { x: 439, y: 120, width: 200, height: 101 });
});

test("the page says when the daemon is gone, and finds it again", async (t) => {
  const first = await serve(t);
  const page = await open(t, browser, first.url);
  await shows(page, "#state", "Live");
  await first.stop();
  await shows(page, "body.stale #stale", /does not answer.*data is \d+ s old/);
  await serve(t, [], { listen: first.address });
  await shows(page, "body:not(.stale) #state", "Live");
  await glows(page, "#scene");
});

test("a source that falls silent is shown as stale", async (t) => {
  const daemon = await serve(t, ["--source", "-"]);
  const page = await open(t, browser, daemon.url);
  await shows(page, "#state", "Waiting");
  daemon.stdin.write(readFileSync(simulate(t, "piped.raw")));
  await glows(page, "#scene");
  await shows(page, "body.stale #stale", /has sent nothing for \d+ s/);
});

test("a file's name stays text, and its results stay on show after its end", async (t) => {
  const name = "<img src=x> & <b>bold.raw";
  const page = await open(t, browser, (await serve(t, ["--source", simulate(t, name)])).url);
  await shows(page, "#state", "Ended");
  await shows(page, "#source", name);
  assert.equal(await page.locator("#source *").count(), 0);
  await page.reload();
  await glows(page, "#scene");
  await page.locator("#recent button:enabled").nth(2).waitFor();
  assert.equal(await page.locator("#recent button:enabled").count(), 3);
  assert.equal(await page.locator("#iou").isVisible(), false);
});

test("a daemon with a token asks for it", async (t) => {
  const token = "0123456789abcdef-0123456789abcdef";
  const { url } = await serve(t, [], { env: { GOLDEYE_TOKEN: token } });
  const page = await open(t, browser, url);
  await page.getByLabel("Access token").fill("wrong");
  await page.keyboard.press("Enter");
  await shows(page, "#token-note", "refused");
  await page.getByLabel("Access token").fill(token);
  await page.keyboard.press("Enter");
  await shows(page, "#state", "Live");

  const linked = await open(t, browser, `${url}#token=${token}`);
  await shows(linked, "#state", "Live");
  assert.equal(linked.url(), url);
});

test("a slow display gives a steady chart and its timing as numbers, and only hot pixels are ringed", async (t) => {
  const slow = ["--frames", "10", "--gap-frames", "10", "--frame-us", "100000", "--lead-us", "30000"];
  const page = await open(t, browser, `${(await serve(t, [...slow, "--hot-pixel-count", "5"])).url}#setup`);
  await shows(page, "#timing-frame", /^(100|100\.\d+|99\.\d+) ms/);
  await shows(page, "#timing-pattern", "gate");
  for (let look = 0; look < 8; look++) {
    const [note, delay, hot] = await page
      .locator("#histogram-note, #timing-delay, #hot-note")
      .allTextContents();
    assert.match(note, /mean of \d+/);
    assert.ok(Math.abs(parseFloat(delay) - 30) < 5, delay);
    assert.equal(hot, "5 ringed");
    await glows(page, "#histogram canvas");
    await page.waitForTimeout(500);
  }
});
