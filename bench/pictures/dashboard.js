// Saves the live view of the demo as $GOLDEYE_PICTURE, once its row of recent segments is full.

import process from "node:process";
import { test } from "node:test";
import { launchBrowser, open, serve, shows, until } from "../../tests/browser/harness.js";
import { savePicture } from "./screenshot.js";

test("the dashboard's picture", async (t) => {
  const browser = await launchBrowser();
  const daemon = await serve(t);
  const viewport = { width: 1440, height: 900 };
  const page = await open(t, browser, daemon.url, { viewport, deviceScaleFactor: 1.25 });
  t.after(() => browser.close());
  await until(daemon, ({ totals }) => totals.segments >= 32);
  await page.getByLabel("Pause").check();
  await shows(page, "#strip-note", "18 steps");
  await savePicture(page, "section:has(> #recent)", process.env.GOLDEYE_PICTURE);
});
