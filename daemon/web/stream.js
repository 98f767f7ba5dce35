// The websocket: decoding, and reconnecting for as long as the page is open.

import { Refusal, Unauthorized, call, token } from "./api.js";

const HEADER_BYTES = 32;
/** @type {Record<number, ImageKind | undefined>} */
const IMAGE_KINDS = { 1: "result", 2: "image", 3: "truth", 5: "measured" };
const RETRY_MS = 1000;
/** Status comes four times a second, so a link this quiet is dead even if the socket is open. */
const SILENCE_MS = 4000;

/**
 * The layout is that of proto/src/binary.rs.
 * @param {ArrayBuffer} buffer
 * @returns {StreamMessage | undefined} Nothing for a kind that this page does not know.
 */
function decodeBinary(buffer) {
  const header = new DataView(buffer);
  const kind = header.getUint8(0);
  const size = { width: header.getUint16(4, true), height: header.getUint16(6, true) };
  if (kind === 4) {
    const t_us = Number(header.getBigUint64(16, true));
    const pixels = new Uint16Array(buffer, HEADER_BYTES);
    return { type: "events", ...size, t_us, span_us: header.getUint32(28, true), pixels };
  }
  const type = IMAGE_KINDS[kind];
  return (
    type && {
      type,
      ...size,
      segment: Number(header.getBigUint64(8, true)),
      step: header.getUint32(24, true),
      values: new Float32Array(buffer, HEADER_BYTES),
    }
  );
}

/**
 * Why there is no stream: the daemon does not answer, wants a token, or has no room for another client; or it answers
 * calls, and something on the way lets no websocket through.
 * @typedef {"lost" | "locked" | "full" | "blocked"} Break
 */

export class Stream {
  /** @type {"connecting" | "open" | Break} */
  state = "connecting";
  /** When the last message came, as `performance.now()`. */
  heardAt = 0;
  #query = "";
  /** Aborting it drops the present connection and all its listeners. */
  #attempt = new AbortController();
  #timer = 0;
  #onMessage;

  /** @param {(message: StreamMessage) => void} onMessage */
  constructor(onMessage) {
    this.#onMessage = onMessage;
  }

  /**
   * @param {string[]} topics
   * @param {number} backlog Segments to replay first.
   */
  subscribe(topics, backlog) {
    this.#query = `topics=${topics.join(",")}&backlog=${backlog}`;
    this.connect();
  }

  async connect() {
    this.#attempt.abort();
    const { signal } = (this.#attempt = new AbortController());
    this.#watch();
    try {
      // A refused websocket does not say why, and an ordinary call does.
      await (await call("api/status", { signal })).json();
    } catch (error) {
      if (!signal.aborted) this.#drop(error instanceof Unauthorized ? "locked" : "lost");
      return;
    }
    if (signal.aborted) return;

    const url = new URL(`ws?${this.#query}`, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    if (token()) url.searchParams.set("token", token() ?? "");
    const socket = Object.assign(new WebSocket(url), { binaryType: "arraybuffer" });
    signal.addEventListener("abort", () => socket.close());
    let hasOpened = false;
    socket.addEventListener("open", () => (hasOpened = true));
    socket.addEventListener("close", () => (hasOpened ? this.#drop("lost") : this.#askWhy(signal)), {
      signal,
    });
    socket.addEventListener("message", ({ data }) => this.#receive(data), { signal });
  }

  /** @param {AbortSignal} signal */
  async #askWhy(signal) {
    const error = await call("ws", { signal }).catch((error) => error);
    if (!signal.aborted) this.#drop(breakOf(error));
  }

  /** @param {string | ArrayBuffer} data */
  #receive(data) {
    this.state = "open";
    this.heardAt = performance.now();
    this.#watch();
    const message = typeof data === "string" ? JSON.parse(data) : decodeBinary(data);
    if (message) this.#onMessage(message);
  }

  #watch() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#drop("lost"), SILENCE_MS);
  }

  /** @param {Break} state */
  #drop(state) {
    this.state = state;
    this.#attempt.abort();
    clearTimeout(this.#timer);
    if (state !== "locked") this.#timer = setTimeout(() => this.connect(), RETRY_MS);
  }
}

/**
 * @param {unknown} error Of a call.
 * @returns {Break}
 */
function breakOf(error) {
  /** @type {Record<number, Break | undefined>} */
  const breaks = { 400: "blocked", 401: "locked", 503: "full" };
  return (error instanceof Refusal && breaks[error.status]) || "lost";
}
