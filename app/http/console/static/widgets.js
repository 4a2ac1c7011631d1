// The controls and the states that all screens share.

import { Refusal } from "./api.js";
import { fill, h } from "./dom.js";
import { brief } from "./format.js";
import { own } from "./json.js";
import { reload } from "./place.js";

/** @typedef {import("./dom.js").Content} Content */

const MOST_COLUMNS = 40;

/**
 * @param {unknown} error
 * @param {() => void} [retry]
 */
export function failure(error, retry) {
  const hasEnded = error instanceof Refusal && error.status === 401;
  return h(
    "div",
    { class: "failure", role: "alert" },
    h("span", {}, error instanceof Error ? error.message : String(error)),
    hasEnded ? button("Sign in again", reload) : retry && button("Try again", retry),
  );
}

/** @param {Content[]} content */
export const empty = (...content) => h("p", { class: "empty" }, ...content);

/** @param {Content[]} content */
export const note = (...content) => h("p", { class: "note" }, ...content);

/** @param {Content[]} content */
export const row = (...content) => h("div", { class: "row" }, ...content);

/**
 * @param {string} title
 * @param {Content[]} content
 */
export function card(title, ...content) {
  return h("section", { class: "card", "aria-label": title }, h("h2", {}, title), ...content);
}

/** A part of a screen that shows that it is loading, and then its content or its error. */
export class Region {
  element = h("div", { class: "region" });
  #turn = 0;

  /** @param {() => Promise<Content>} load */
  async show(load) {
    const turn = ++this.#turn;
    fill(this.element, h("p", { class: "loading", role: "status" }, "Loading…"));
    const content = await load().catch((error) => failure(error, () => this.show(load)));
    if (turn === this.#turn) fill(this.element, content);
  }

  clear() {
    this.#turn += 1;
    fill(this.element);
  }
}

/** @param {() => Promise<Content>} load */
export function loaded(load) {
  const region = new Region();
  region.show(load);
  return region.element;
}

/**
 * A button that shows its action's error below its own row, and ignores clicks while that runs.
 * @param {string} label
 * @param {() => unknown} action
 * @param {Record<string, string>} attributes
 */
export function button(label, action, attributes = {}) {
  /** @type {HTMLElement | undefined} */
  let shown;
  const onclick = async (/** @type {Event} */ event) => {
    if (element.type === "submit" && !element.form?.reportValidity()) return;
    event.preventDefault();
    if (element.ariaBusy) return;
    shown?.remove();
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      shown = failure(error);
      (element.closest(".row, .scroll") ?? element).after(shown);
    }
    element.ariaBusy = null;
  };
  const element = h("button", { type: "button", ...attributes, onclick }, label);
  return element;
}

/**
 * The button that Enter presses in its form.
 * @param {string} label
 * @param {() => unknown} action
 */
export const submit = (label, action) => button(label, action, { type: "submit", class: "primary" });

/** @param {Content[]} content */
export const form = (...content) => h("form", { autocomplete: "off" }, ...content);

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function field(label, control) {
  control.ariaLabel = label;
  return h("label", { class: "field" }, h("span", {}, label), control);
}

/** @param {Record<string, string | number | boolean | undefined>} attributes */
export const input = (attributes = {}) => h("input", { spellcheck: "false", ...attributes });

/** @param {string[] | Record<string, string>} options are values, or labels by value. */
export function select(options) {
  const pairs = Array.isArray(options) ? options.map((it) => [it, it]) : Object.entries(options);
  return h(
    "select",
    {},
    pairs.map(([value, label]) => h("option", { value }, label)),
  );
}

/**
 * Make a list of suggestions for the inputs whose `list` is this id.
 * @param {string} id
 * @param {Iterable<string>} values
 */
export function suggestions(id, values) {
  return h(
    "datalist",
    { id },
    [...values].map((value) => h("option", { value })),
  );
}

/**
 * @param {string} label
 * @param {Content[]} head
 * @param {Content[][]} rows
 */
export function table(label, head, rows) {
  const titles = head.map((title) => h("th", { scope: "col" }, title));
  const body = rows.map((cells) => h("tr", {}, ...cells.map((cell) => h("td", {}, cell))));
  return h(
    "div",
    { class: "scroll", tabindex: 0, role: "group", "aria-label": label },
    h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, body)),
  );
}

/**
 * A table with a column for each top-level field.
 * @param {string} label
 * @param {any[]} documents
 * @param {(document: any) => Content} [control] makes a cell that comes before the fields.
 */
export function documentTable(label, documents, control) {
  const all = [...new Set(documents.flatMap(Object.keys))];
  const names = all.slice(0, MOST_COLUMNS);
  const rows = documents.map((it) => [
    ...(control ? [control(it)] : []),
    ...names.map((name) => cell(own(it, name))),
  ]);
  return h(
    "div",
    {},
    table(label, [...(control ? [""] : []), ...names], rows),
    all.length > names.length && note(`These are the first ${names.length} of ${all.length} fields.`),
  );
}

/** A stored value. Its colour tells the number 1 from the text "1".
 * @param {any} value */
export function cell(value) {
  const text = brief(value);
  return h("span", { class: typeof value === "string" ? "text" : "value", title: text }, text);
}

/** @param {[string, Content][]} pairs */
export function facts(pairs) {
  return h(
    "dl",
    { class: "facts" },
    pairs.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}

/**
 * Open a modal dialog. It closes when the user leaves the screen.
 * @param {string} title
 * @param {(close: () => void) => Content} content
 */
export function dialog(title, content) {
  const element = h("dialog", { "aria-label": title });
  element.addEventListener("close", () => element.remove());
  fill(
    element,
    h("h2", {}, title),
    content(() => element.close()),
  );
  document.querySelector("main")?.append(element);
  element.showModal();
  return element;
}

/**
 * A button that asks before it acts.
 * @param {string} verb
 * @param {string} question
 * @param {() => unknown} action
 */
export function destructive(verb, question, action) {
  return button(verb, () => confirm(verb, question, action), { class: "danger" });
}

/**
 * @param {string} verb
 * @param {string} question
 * @param {() => unknown} action
 */
export function confirm(verb, question, action) {
  dialog("Are you sure?", (close) => {
    const act = async () => {
      await action();
      close();
    };
    return [
      h("p", {}, question),
      row(button("Cancel", close), button(verb, act, { class: "danger primary" })),
    ];
  });
}
