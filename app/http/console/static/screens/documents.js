// Browsing a collection page by page.

import { may, pathOf, read, readText } from "../api.js";
import { fill, h } from "../dom.js";
import { Editor } from "../editor.js";
import { counted } from "../format.js";
import { checked, compose, parseExactly, walk } from "../json.js";
import { link, remember } from "../place.js";
import {
  button,
  documentTable,
  empty,
  field,
  form,
  input,
  note,
  Region,
  row,
  submit,
} from "../widgets.js";
import { addDocument, openDocument, showDocument } from "./document.js";
import { exportMatches } from "./export.js";
import { filterBuilder } from "./filter.js";
import { planOf } from "./plan.js";

const PAGE = "50";

/** @type {Map<string, string | null>} The cursor of the page before each one that has been seen. */
const before = new Map();

/**
 * @param {import("../api.js").Collection} collection
 * @param {URLSearchParams} given
 */
export async function documentsTab({ name, view }, given) {
  const filter = new Editor("Filter", given.get("filter") ?? "{}");
  const sort = input({ value: given.get("sort") ?? "", placeholder: '{"field": -1}', class: "code" });
  const builder = filterBuilder(filter);
  const [plan, results] = [new Region(), new Region()];
  const typed = () => ({
    filter: checked(filter.text.trim() || "{}", "filter"),
    sort: sort.value.trim() && checked(sort.value, "sort"),
  });

  /**
   * @param {{filter: string, sort: string}} query
   * @param {string | null} cursor
   * @param {Promise<string>} total
   * @returns {Promise<import("../dom.js").Content>}
   */
  async function pageOf(query, cursor, total = totalOf(name, query.filter)) {
    const body = compose({ ...query, limit: PAGE, cursor: cursor && JSON.stringify(cursor) });
    const { documents, next } = parseExactly(await readText(`${pathOf(name)}/find`, body));
    if (next) before.set(next, cursor);
    builder.suggest(documents.flatMap((/** @type {any} */ it) => walk(it)));
    if (!documents.length && !cursor) {
      return empty(
        query.filter === "{}" ? "This collection is empty." : "No document matches this filter.",
      );
    }
    const again = () => results.show(() => pageOf(query, cursor));
    const turn = (/** @type {string} */ label, /** @type {string | null} */ to) =>
      button(label, async () => {
        remember({ ...query, cursor: to });
        await results.show(() => pageOf(query, to, total));
        results.element.querySelector("button")?.focus({ preventScroll: true });
      });
    const open = (/** @type {any} */ it) =>
      button("Open", () => (view ? showDocument(it) : openDocument(name, it._id, again)));
    const summary = note("Counting…");
    total.then((text) => fill(summary, text));
    return [
      row(
        summary,
        next && turn("Next page", next),
        cursor && before.get(cursor) && turn("Previous page", before.get(cursor) ?? null),
        cursor && turn("First page", null),
      ),
      documentTable("Documents", documents, open),
    ];
  }

  const find = () => {
    const query = typed();
    remember(query);
    plan.clear();
    return results.show(() => pageOf(query, null));
  };
  const explain = () => {
    const query = typed();
    return plan.show(() => planOf(name, compose({ ...query, limit: PAGE })));
  };
  const onMap = () => {
    location.hash = link(["collections", name, "map"], { filter: typed().filter });
  };
  results.show(async () => pageOf(typed(), given.get("cursor")));
  return [
    h(
      "div",
      { class: "card" },
      form(
        filter.element,
        row(
          field("Sort", sort),
          submit("Find", find),
          !view && button("Show plan", explain),
          button("Show on map", onMap),
          !view && button("Export", () => exportMatches(name, typed().filter)),
          !view && may("write") && button("Add document", () => addDocument(name, find)),
        ),
      ),
      builder.element,
    ),
    plan.element,
    results.element,
  ];
}

/**
 * @param {string} name
 * @param {string} filter
 */
function totalOf(name, filter) {
  return read(`${pathOf(name)}/count`, compose({ filter })).then(
    ({ count }) => `${counted(count, "document")} in all`,
    (error) => `Not counted: ${error.message}`,
  );
}
