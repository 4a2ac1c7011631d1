// Running SQL, with its rows as a table and as a chart.

import { readText, write } from "../api.js";
import { chartOfRows } from "../charts.js";
import { downloadText, h } from "../dom.js";
import { Editor } from "../editor.js";
import { brief, counted, number } from "../format.js";
import { parseExactly } from "../json.js";
import { link, remember } from "../place.js";
import {
  button,
  card,
  cell,
  confirm,
  empty,
  form,
  note,
  Region,
  row,
  submit,
  table,
} from "../widgets.js";
import { allCollections } from "./collections.js";

const [MOST_SHOWN, MOST_BARS] = [500, 50];

/** @param {URLSearchParams} given */
export async function sqlScreen(given) {
  const editor = new Editor("SQL", given.get("query") ?? "", { minLines: 5, mode: "sql" });
  const results = new Region();

  /** @param {boolean} mayAsk says whether to offer a write. A link must not make its reader write. */
  const run = (mayAsk) =>
    results.show(async () => {
      const query = editor.text;
      const verb = await verbOf(query);
      if (!verb) return resultsOf(query);
      if (mayAsk) confirm("Run", `This statement will ${verb} documents.`, () => change(query));
      return empty("This statement writes, so it waits for Run.");
    });
  /** @param {string} query */
  const change = async (query) => {
    const { changed } = await write("POST", "/v1/sql", JSON.stringify({ query }));
    results.show(async () => empty(`Changed ${counted(changed, "document")}.`));
  };
  const start = () => {
    remember({ query: editor.text });
    return run(true);
  };
  const explain = () =>
    results.show(async () =>
      card("Plan", h("pre", { tabindex: 0 }, (await planOf(editor.text)).join("\n"))),
    );
  const exportAll = async () => {
    if (await verbOf(editor.text)) throw new Error("A write has no rows to export.");
    downloadText(await readText("/v1/sql", JSON.stringify({ query: editor.text })), "rows.json");
  };

  const tables = (await allCollections()).map(({ name }) =>
    h(
      "a",
      { href: link(["sql"], { query: `SELECT * FROM "${name.replaceAll('"', '""')}" LIMIT 50` }) },
      name,
    ),
  );
  if (editor.text) run(false);
  const actions = row(submit("Run", start), button("Show plan", explain), button("Export", exportAll));
  return [
    h("h1", {}, "SQL"),
    h("div", { class: "card" }, form(editor.element, actions), row(tables)),
    results.element,
  ];
}

/** @param {string} query */
async function planOf(query) {
  const body = JSON.stringify({ query, explain: true });
  return /** @type {string[]} */ (JSON.parse(await readText("/v1/sql", body)).rows.flat());
}

/** The last step of a write's plan is its verb.
 * @param {string} query */
async function verbOf(query) {
  const verb = (await planOf(query)).at(-1)?.match(/^(insert|update|delete) /)?.[1];
  return /^\s*explain\b/i.test(query) ? undefined : verb;
}

/** @param {string} query */
async function resultsOf(query) {
  const text = await readText("/v1/sql", JSON.stringify({ query, max_rows: MOST_SHOWN + 1 }));
  /** @type {{columns: string[], rows: any[][]}} */
  const { columns, rows } = parseExactly(text);
  if (!rows.length) return empty("The query gives no rows.");
  const summary =
    rows.length > MOST_SHOWN
      ? `The first ${number(MOST_SHOWN)} rows; an export has all`
      : counted(rows.length, "row");
  const cells = rows.slice(0, MOST_SHOWN).map((values) => values.map(cell));
  return [note(summary), chartOf(columns, JSON.parse(text).rows), table("Rows", columns, cells)];
}

/**
 * A few rows are drawn with the first column as their labels, and each later one of numbers as a series.
 * @param {string[]} columns
 * @param {any[][]} rows
 */
function chartOf(columns, rows) {
  const series = columns
    .map((label, at) => ({ label, data: rows.map((values) => values[at]) }))
    .filter(({ data }, at) => at > 0 && data.some(Number.isFinite))
    .filter(({ data }) => data.every((it) => it === null || typeof it === "number"));
  const fits = series.length > 0 && columns.length <= 5 && rows.length > 1;
  const labels = rows.map(([label]) => brief(label).slice(0, 30));
  return fits && card("Chart", chartOfRows(labels, series, rows.length > MOST_BARS));
}
