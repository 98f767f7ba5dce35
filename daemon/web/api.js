// Calls to the daemon. Addresses are relative, so the page also works under a proxy's path.

const TOKEN_KEY = "goldeye-token";

/** The daemon has answered, and says no. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** The daemon wants a token, or another one. */
export class Unauthorized extends Refusal {}

export function token() {
  return sessionStorage.getItem(TOKEN_KEY);
}

/** Keeps the token until the tab closes. @param {string} value */
export function setToken(value) {
  sessionStorage.setItem(TOKEN_KEY, value);
}

/**
 * Throws the daemon's own message if the call fails.
 * @param {string} path
 * @param {RequestInit} [request]
 */
export async function call(path, request) {
  const headers = new Headers();
  try {
    if (token()) headers.set("Authorization", `Bearer ${token()}`);
  } catch {
    throw new Unauthorized("the token holds characters that a token cannot have", 401);
  }
  const response = await fetch(path, { ...request, headers }).catch(() => {
    throw new Error("the daemon does not answer; check that it is running");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: `the answer was HTTP ${response.status}` }));
  throw new (response.status === 401 ? Unauthorized : Refusal)(error, response.status);
}

/**
 * @param {string} path
 * @param {object} body
 */
export async function put(path, body) {
  return (await call(path, { method: "PUT", body: JSON.stringify(body) })).json();
}

/**
 * Saves what the daemon sends as a file. A link streams it to the disk, but cannot carry a token.
 * @param {string} path
 * @param {string} name
 */
export async function save(path, name) {
  const answer = await call(path);
  const href = token() ? URL.createObjectURL(await answer.blob()) : path;
  if (!answer.bodyUsed) await answer.body?.cancel();
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return `Saving ${name}.`;
}
