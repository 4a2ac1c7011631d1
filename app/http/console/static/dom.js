// Every element is made here. A string always becomes a text node, so stored text is never markup.

/** @typedef {Node | string | number | false | null | undefined} Part */
/** @typedef {Part | (Part | Part[])[]} Content */

/**
 * Make an element. An attribute whose name starts with `on` is a listener.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} attributes
 * @param {Content[]} content
 */
export function h(tag, attributes = {}, ...content) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  return fill(element, ...content);
}

/**
 * Replace what an element holds.
 * @template {Element} Parent
 * @param {Parent} element
 * @param {Content[]} content
 */
export function fill(element, ...content) {
  const parts = content.flat(2).filter((part) => part || part === 0);
  element.replaceChildren(...parts.map((part) => (part instanceof Node ? part : String(part))));
  return element;
}

/**
 * Call back once an element has been laid out, since a map needs to know its size.
 * @param {Element} element
 * @param {() => void} callback
 */
export function whenShown(element, callback) {
  const observer = new ResizeObserver(() => {
    if (!element.clientWidth) return;
    observer.disconnect();
    callback();
  });
  observer.observe(element);
}

/**
 * @param {string} href
 * @param {string} name
 */
export function download(href, name) {
  h("a", { href, download: name }).click();
}

/**
 * @param {string} text
 * @param {string} name
 */
export function downloadText(text, name) {
  const file = URL.createObjectURL(new Blob([text]));
  download(file, name);
  setTimeout(() => URL.revokeObjectURL(file), 60_000);
}
