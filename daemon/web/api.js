// Calls to the daemon. Addresses are relative, so the page also works under a proxy's path.

const TOKEN_KEY = "goldeye-token";

/** The daemon wants a token, or another one. */
export class Unauthorized extends Error {}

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
    throw new Unauthorized("the token holds characters that a token cannot have");
  }
  const response = await fetch(path, { ...request, headers }).catch(() => {
    throw new Error("the daemon does not answer; check that it is running");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: `the answer was HTTP ${response.status}` }));
  throw response.status === 401 ? new Unauthorized(error) : new Error(error);
}

/**
 * @param {string} path
 * @param {object} body
 */
export async function put(path, body) {
  return (await call(path, { method: "PUT", body: JSON.stringify(body) })).json();
}
