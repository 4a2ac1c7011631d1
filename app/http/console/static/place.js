// The console's place is the URL's fragment: some segments, and parameters.

/** @typedef {Record<string, string | string[] | null | undefined>} Query */

let leaving = new AbortController();

/** This signal ends the reads, timers and feeds of a screen when the user leaves it. */
export const screenSignal = () => leaving.signal;

export function leaveScreen() {
  leaving.abort();
  leaving = new AbortController();
}

export function currentPlace() {
  const [path, query] = location.hash.slice(2).split("?", 2);
  return { segments: path.split("/").map(decoded), given: new URLSearchParams(query) };
}

/** Unlike decodeURIComponent, this takes a stray `%` as itself.
 * @param {string} segment */
const decoded = (segment) =>
  new URLSearchParams(`=${segment.replace(/[+&]/g, encodeURIComponent)}`).get("") ?? "";

/** @param {Query} query */
export function queryText(query) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value ? [[name, value]] : [])),
  );
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/**
 * @param {string[]} segments
 * @param {Query} query
 */
export function link(segments, query = {}) {
  return `#/${segments.map(encodeURIComponent).join("/")}${queryText(query)}`;
}

/** @param {string} href */
export function go(href) {
  if (href === location.hash) reload();
  else location.hash = href;
}

export function reload() {
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** Record new parameters for this screen, which then shows them without being built again.
 * @param {Query} query */
export function remember(query) {
  const href = link(currentPlace().segments, query);
  if (href !== location.hash) history.pushState(null, "", href);
}

/**
 * Do some work now, and again a while after each time, until a signal.
 * @param {number} milliseconds
 * @param {() => unknown} work
 */
export async function repeat(milliseconds, work, signal = screenSignal()) {
  while (!signal.aborted) {
    await work();
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
  }
}
