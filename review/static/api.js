// Requests to the server.

const launched = new URLSearchParams(location.search).get("token") ?? "";
// Shared between tabs, so that one with unsaved edits carries on once a restarted server's address is opened.
const slot = `token-${launched.split(".")[0]}`;
localStorage.setItem(slot, launched);

export class Refusal extends Error {
  /** @param {string} message @param {number} status 0 if the server did not answer. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @typedef {Record<string, string> | string[][]} Query */

/** @param {string} path @param {Query} [query] */
export function address(path, query) {
  const search = new URLSearchParams(query);
  search.set("token", localStorage.getItem(slot) ?? launched);
  return `api/${path}?${search}`;
}

/** @param {string} path @param {Query} [query] @param {RequestInit} [options] */
export async function request(path, query, options) {
  const response = await fetch(address(path, query), options).catch(() => {
    throw new Refusal("The server does not answer. Start it again, and keep this tab open.", 0);
  });
  if (!response.ok) throw new Refusal(await response.text(), response.status);
  return response;
}

/** @param {string} path @param {Query} [query] */
export async function get(path, query) {
  return (await request(path, query)).json();
}

/** @param {string} path @param {unknown} body @param {Query} [query] */
export async function post(path, body, query) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, query, { method: "POST", headers, body: JSON.stringify(body) })).json();
}
