// Requests to the server, and the key that they carry. The key lasts as long as the browser's tab.

import { queryText, screenSignal } from "./place.js";

/**
 * @typedef {object} Collection
 * @property {string} name
 * @property {{key?: string, fields: Record<string, any>} | null} schema
 * @property {number} count
 * @property {number} bytes
 * @property {{name: string, keys: Record<string, any>}[]} indexes
 * @property {object} [view]
 */

const ROLES = ["read", "write", "admin"];
const KEY = "lodestore.key";

/** @type {{name: string | null, role: string, collections: string[] | null}} */
export const caller = { name: null, role: "read", collections: null };

/** @param {string} role */
export const may = (role) => ROLES.indexOf(caller.role) >= ROLES.indexOf(role);

export const mayRunServer = () => may("admin") && !caller.collections;

/** @param {string} name */
export const pathOf = (name) => `/v1/collections/${encodeURIComponent(name)}`;

/** An error that the server answered with. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} text
   */
  constructor(status, text) {
    const problem = text.startsWith('{"') ? JSON.parse(text) : {};
    super(problem.detail ?? `The answer has the status ${status}.`);
    this.status = status;
    this.code = problem.code;
  }
}

/** Use a key from now on, or none.
 * @param {string | null} key */
export function useKey(key) {
  if (key) sessionStorage.setItem(KEY, key);
  else sessionStorage.removeItem(KEY);
}

export async function identify() {
  Object.assign(caller, await read("/v1/whoami"));
}

/**
 * Make a request that changes nothing, and return the answer's text. A body makes it a POST.
 * @param {string} path
 * @param {string} [body]
 * @param {Record<string, string>} [headers]
 */
export function readText(path, body, headers) {
  const init = { method: body === undefined ? "GET" : "POST", body, signal: screenSignal() };
  return exchange(path, init, headers, "The server cannot be reached.");
}

/**
 * @param {string} path
 * @param {string} [body]
 */
export const read = async (path, body) => JSON.parse(await readText(path, body));

/**
 * Make a request that changes something. It goes on if the user leaves the screen.
 * @param {string} method
 * @param {string} path
 * @param {string} [body]
 */
export async function write(method, path, body) {
  const text = await exchange(path, { method, body }, {}, UNKNOWN_OUTCOME);
  return text && JSON.parse(text);
}

/**
 * Send a file, and return the answer's text. Only XMLHttpRequest tells how much has been sent.
 * @param {string} path
 * @param {Blob} file
 * @param {(sent: number) => void} report
 * @returns {Promise<string>}
 */
export function upload(path, file, report) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", path);
    for (const [name, value] of Object.entries(keyHeader())) request.setRequestHeader(name, value);
    request.upload.onprogress = (event) => report(event.loaded);
    request.onerror = () => reject(new Error(UNKNOWN_OUTCOME));
    request.onload = () =>
      request.status < 300
        ? resolve(request.response)
        : reject(new Refusal(request.status, request.response));
    request.send(file);
  });
}

/**
 * Return a URL that opens a feed or a download, which cannot carry the key.
 * @param {string} path
 * @param {import("./place.js").Query} query
 */
export async function ticketed(path, query = {}) {
  const { ticket } = await read(`${path}/ticket`, "");
  return path + queryText({ ...query, ticket });
}

const UNKNOWN_OUTCOME = "The server cannot be reached. If it had the request, it may have applied it.";

/** @returns {Record<string, string>} */
function keyHeader() {
  const key = sessionStorage.getItem(KEY);
  // A header is made of bytes, which a browser takes as Latin-1.
  return key ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {};
}

/**
 * @param {string} path
 * @param {RequestInit} init
 * @param {Record<string, string> | undefined} headers
 * @param {string} unreachable
 */
async function exchange(path, init, headers, unreachable) {
  // A browser would follow such a name to another route.
  if (/\/\.\.?$/.test(path)) throw new Error("A browser cannot send the name . or .. in a path.");
  const [response, text] = await fetch(path, { ...init, headers: { ...headers, ...keyHeader() } })
    .then(async (response) => /** @type {const} */ ([response, await response.text()]))
    .catch(() => Promise.reject(new Error(unreachable)));
  if (!response.ok) throw new Refusal(response.status, text);
  return text;
}
