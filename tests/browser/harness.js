// A real daemon on loopback, and a page of headless Chromium that looks at it.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { chromium } from "playwright-core";

/** @import { TestContext } from "node:test" */
/** @import { Browser, BrowserContextOptions, Page } from "playwright-core" */

export const GOLDEYE = resolve(process.env.GOLDEYE ?? "target/debug/goldeye");
/** Only a failing test waits this long. */
const PATIENCE_MS = 60_000;

export function launchBrowser() {
  return chromium.launch({
    executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-gpu", "--disable-quic"],
  });
}

/** A folder that goes away with the test. @param {TestContext} t */
export function folder(t) {
  const path = mkdtempSync(join(tmpdir(), "goldeye-"));
  t.after(() => rmSync(path, { recursive: true, force: true, maxRetries: 5 }));
  return path;
}

/**
 * Starts `goldeye serve`, on a free port unless `listen` names one.
 * @param {TestContext} t
 * @param {string[]} args
 * @param {{ env?: Record<string, string>, listen?: string }} options
 */
export async function serve(t, args = [], { env = {}, listen = "127.0.0.1:0" } = {}) {
  const state = mkdtempSync(join(tmpdir(), "goldeye-"));
  const child = spawn(GOLDEYE, ["serve", "--listen", listen, ...args], {
    env: { ...process.env, STATE_DIRECTORY: state, ...env },
    stdio: ["pipe", "ignore", "pipe"],
  });
  const exited = once(child, "exit");
  const stop = async () => {
    child.kill("SIGKILL");
    await exited;
    rmSync(state, { recursive: true, force: true });
  };
  t.after(stop);
  let log = "";
  /** @type {string} */
  const address = await new Promise((found, reject) => {
    child.stderr.on("data", (text) => {
      const match = /listening on http:\/\/([\d.]+:\d+)\D/.exec((log += text));
      if (match) found(match[1]);
    });
    exited.then(() => reject(new Error(`the daemon stopped: ${log}`)), reject);
  });
  const url = `http://${address}/`;
  const status = async () => (await fetch(`${url}api/status`)).json();
  return { address, url, state, stdin: child.stdin, status, stop };
}

/**
 * Opens the dashboard. The test fails on a script error, a breach of the page's policy or a request to elsewhere.
 * @param {TestContext} t
 * @param {Browser} browser
 * @param {string} url
 * @param {BrowserContextOptions} options
 */
export async function open(t, browser, url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
  page.setDefaultTimeout(PATIENCE_MS);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on("console", (line) => /Content.Security.Policy/i.test(line.text()) && faults.push(line.text()));
  page.on("request", (it) => new URL(it.url()).origin !== new URL(url).origin && faults.push(it.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

/**
 * Waits until the element is on show with such a text.
 * @param {Page} page
 * @param {string} selector
 * @param {string | RegExp} hasText
 */
export function shows(page, selector, hasText) {
  return page.locator(selector).filter({ hasText }).first().waitFor();
}

/**
 * Waits until some of the canvas is amber: ON events, or a reconstruction.
 * @param {Page} page
 * @param {string} selector
 */
export function glows(page, selector) {
  const check = (/** @type {string} */ selector) => {
    const canvas = /** @type {HTMLCanvasElement | null} */ (document.querySelector(selector));
    const data = canvas?.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data;
    return data?.some((red, at) => at % 4 === 0 && red > data[at + 2] + 30);
  };
  return page.waitForFunction(check, selector, { polling: 200 });
}
