// The page holds still, fits a phone, and can be read in both themes.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launchBrowser, open, serve, shows } from "./harness.js";

const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true };

const browser = await launchBrowser();
after(() => browser.close());

test("no panel moves while the page is left open", async (t) => {
  const page = await open(t, browser, (await serve(t)).url);
  await shows(page, "#iou + dd", /mean of the last ([3-9]|\d\d)/);
  for (const width of [1280, 1024, 360]) {
    await page.setViewportSize({ width, height: 900 });
    const layouts = await page.evaluate(async () => {
      const seen = new Set();
      for (const end = performance.now() + 2000; performance.now() < end;) {
        await new Promise(requestAnimationFrame);
        // A warning that a busy machine raises may push the whole page down.
        const top = document.querySelector("main").offsetTop;
        const panels = [...document.querySelectorAll(".pictures > *, .one-segment > *, #recent, .details")];
        seen.add(
          panels.map((panel) => panel.offsetTop - top).join() +
            ` ${document.querySelector(".top").offsetHeight}`,
        );
      }
      return [...seen];
    });
    assert.equal(layouts.length, 1, `at ${width} px: ${layouts.join("; ")}`);
  }
});

test("a phone's first screen has the image, its warning and its controls", async (t) => {
  const page = await open(t, browser, (await serve(t, ["--thickness-mm", "20"])).url, PHONE);
  await shows(page, "#scene-marks", "drifted");
  await shows(page, "#warnings li", "drift");
  for (const part of ["#warnings", "#scene", "#scene-marks", "#modes"]) {
    const { y, height } = await page.locator(part).boundingBox();
    assert.ok(y >= 0 && y + height <= PHONE.viewport.height, `${part} ends at ${y + height}`);
  }
  const [scene, slider] = await Promise.all(["#scene", "#step"].map((it) => page.locator(it).boundingBox()));
  assert.ok(slider.y - scene.y < 450);
});

test("every view fits a phone, and a finger on the sensor scrolls the page", async (t) => {
  const daemon = await serve(t, ["--model", "none"]);
  const page = await open(t, browser, daemon.url, PHONE);
  await shows(page, "#state", "Live");
  for (const link of (await page.locator("nav a").all()).reverse()) {
    await link.tap();
    await link.and(page.locator("[aria-current]")).waitFor();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  }

  await page.getByRole("link", { name: "Set-up" }).tap();
  await shows(page, "#region-option", "0,0,640,480");
  const { x, y } = await page.locator("#sensor").boundingBox();
  const session = await page.context().newCDPSession(page);
  for (const down of [200, 180, 140, 100, 60]) {
    const touchPoints = [{ x: x + down / 4 + 50, y: y + down }];
    await session.send("Input.dispatchTouchEvent", {
      type: down === 200 ? "touchStart" : "touchMove",
      touchPoints,
    });
  }
  await session.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
  await page.waitForFunction(() => scrollY > 50);
  assert.deepEqual((await daemon.status()).setup_region, { x: 0, y: 0, width: 640, height: 480 });
});

test("every badge has a contrast of 4.5 in both themes", async (t) => {
  const page = await open(t, browser, (await serve(t)).url);
  await shows(page, "#state", "Live");
  for (const theme of ["dark", "light"]) {
    const contrasts = await page.evaluate((theme) => {
      document.documentElement.dataset.theme = theme;
      const pen = new OffscreenCanvas(1, 1).getContext("2d");
      /** Of colours that are painted over one another. @param {string[]} layers */
      const luminance = (...layers) => {
        for (const fillStyle of layers) Object.assign(pen, { fillStyle }).fillRect(0, 0, 1, 1);
        const [red, green, blue] = [...pen.getImageData(0, 0, 1, 1).data]
          .map((byte) => byte / 255)
          .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
      };
      return [...document.querySelectorAll(".top .badge")].map((badge) => {
        const { color, backgroundColor } = getComputedStyle(badge);
        const ratio =
          luminance(color) / luminance(getComputedStyle(document.body).backgroundColor, backgroundColor);
        return { id: badge.id, ratio: Math.max(ratio, 1 / ratio) };
      });
    }, theme);
    assert.ok(contrasts.length > 5);
    assert.deepEqual(
      contrasts.filter(({ ratio }) => ratio < 4.5),
      [],
      theme,
    );
  }
});
