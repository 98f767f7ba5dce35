// A real daemon on loopback, and a page of headless Chromium that looks at it.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { chromium } from "playwright-core";

/** @import { TestContext } from "node:test" */
/** @import { Browser, BrowserContextOptions, Page } from "playwright-core" */

export const GOLDEYE = resolve(process.env.GOLDEYE ?? "target/debug/goldeye");
/** Only a failing test waits this long. */
export const PATIENCE_MS = 60_000;

const STAND_IN = join(import.meta.dirname, "../../ffi/openeb-sys/stand-in/stand_in.c");

/** @param {string} program */
export function which(program) {
  return execFileSync("which", [program], { encoding: "utf8" }).trim();
}

export function launchBrowser() {
  return chromium.launch({
    executablePath: process.env.CHROMIUM ?? which("chromium"),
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
 * Starts `goldeye serve`, on a free port unless `listen` names one, and with a new state folder unless `state` does.
 * @param {TestContext} t
 * @param {string[]} args
 * @param {{ env?: Record<string, string>, listen?: string, state?: string }} options
 */
export async function serve(t, args = [], { env = {}, listen = "127.0.0.1:0", state: kept } = {}) {
  const state = kept ?? mkdtempSync(join(tmpdir(), "goldeye-"));
  // A busy machine must not cost the pictures that a test waits for.
  const patient = args.includes("--max-lag-ms") ? [] : ["--max-lag-ms", String(PATIENCE_MS)];
  const child = spawn(GOLDEYE, ["serve", "--listen", listen, ...patient, ...args], {
    env: { ...process.env, STATE_DIRECTORY: state, ...env },
    stdio: ["pipe", "ignore", "pipe"],
  });
  const exited = once(child, "exit");
  const stop = async () => {
    child.kill("SIGKILL");
    await exited;
  };
  t.after(() => stop().then(() => rmSync(state, { recursive: true, force: true, maxRetries: 5 })));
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
  /** Kills it, and starts it at the same address and with the same state. @param {string[]} args */
  const restart = (args = []) => stop().then(() => serve(t, args, { env, listen: address, state }));
  return { address, url, state, stdin: child.stdin, status, stop, restart };
}

/**
 * A short simulated recording.
 * @param {TestContext} t
 * @param {string} name
 * @param {string[]} args
 */
export function simulate(t, name, args = ["--count", "3"]) {
  const path = join(folder(t), name);
  execFileSync(GOLDEYE, ["simulate", "--out", path, ...args], { stdio: "pipe" });
  return path;
}

/** A recording of one segment without events, which is not marked as simulated. @param {TestContext} t */
export function darkRecording(t) {
  // EVT2 words: a time, a rising edge, a time 180 ms later, and a falling edge.
  const words = new Uint32Array([0x8000_0010, 0xa000_0001, 0x8000_0b0d, 0xa000_0000]);
  const path = join(folder(t), "dark.raw");
  writeFileSync(
    path,
    Buffer.concat([Buffer.from("% evt 2.0\n% geometry 640x480\n% end\n"), Buffer.from(words.buffer)]),
  );
  return path;
}

/**
 * A daemon with a stand-in for a camera, which is plugged in while the file `scene` exists.
 * @param {TestContext} t
 * @param {string[]} args
 */
export async function serveCamera(t, args = []) {
  const shim = join(folder(t), "shim.so");
  const scene = simulate(t, "scene.raw");
  execFileSync("cc", ["-shared", "-fPIC", STAND_IN, "-o", shim]);
  const env = { GOLDEYE_SHIM: shim, GOLDEYE_STAND_IN: scene };
  return { ...(await serve(t, ["--source", "camera", ...args], { env })), scene };
}

/**
 * The same weights, with other biases on their card, which makes another model.
 * @param {Buffer} weights
 * @param {Biases} biases
 */
export function trainedWith(weights, biases) {
  const end = 8 + weights.readUInt32LE(0);
  const header = JSON.parse(weights.subarray(8, end).toString());
  const metadata = JSON.parse(header.__metadata__.goldeye);
  metadata.card.origin.biases = biases;
  delete metadata.sha256;
  header.__metadata__.goldeye = JSON.stringify(metadata);
  const text = Buffer.from(JSON.stringify(header));
  const length = Buffer.alloc(8);
  length.writeUInt32LE(text.length);
  return Buffer.concat([length, text, weights.subarray(end)]);
}

/**
 * Swaps in a built-in model, as another user would.
 * @param {string} url
 * @param {string} name
 */
export async function swapIn(url, name) {
  const body = readFileSync(join(import.meta.dirname, `../../model/builtin/${name}.safetensors`));
  assert.equal((await fetch(`${url}api/weights`, { method: "PUT", body })).status, 200);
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

/** In a page: whether some of the canvas is amber, as ON events and a reconstruction are. @param {string} selector */
export function isAmber(selector) {
  const canvas = /** @type {HTMLCanvasElement | null} */ (document.querySelector(selector));
  const data = canvas?.width && canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data;
  return data && data.some((red, at) => at % 4 === 0 && red > data[at + 2] + 30);
}

/**
 * @param {Page} page
 * @param {string} selector
 */
export function glows(page, selector) {
  return page.waitForFunction(isAmber, selector, { polling: 200 });
}

/**
 * In a page: gives it a screen whose clock drifts by a thousandth, and which drops a refresh now and then.
 * @param {{ hz: number, dropEvery: number }} screen
 */
export function flawedClock({ hz, dropEvery }) {
  const request = window.requestAnimationFrame.bind(window);
  let now = 1000;
  let count = 0;
  window.requestAnimationFrame = (callback) =>
    request(() => {
      const refreshes = ++count % dropEvery ? 1 : 2;
      now += (refreshes * 1000 * (1 + 0.001 * Math.sin(now / 3000))) / hz;
      callback(now);
    });
}

/**
 * Waits for such a status.
 * @param {{ status: () => Promise<Status> }} daemon
 * @param {(status: Status) => boolean} holds
 */
export async function until(daemon, holds) {
  while (!holds(await daemon.status())) await new Promise((done) => setTimeout(done, 100));
}
