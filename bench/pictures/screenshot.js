const MARGIN = 10;

/**
 * Saves the page from its top down to the end of a panel.
 * @param {import("playwright-core").Page} page
 * @param {string} lastPanel
 * @param {string} path
 */
export async function savePicture(page, lastPanel, path) {
  const { y, height } = await page.locator(lastPanel).boundingBox();
  const clip = { x: 0, y: 0, width: page.viewportSize().width, height: y + height + MARGIN };
  await page.screenshot({ path, fullPage: true, clip });
}
