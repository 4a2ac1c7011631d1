// Importing a file, after a dry run that shows what each column becomes.

import { may, pathOf, upload } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, counted, number } from "../format.js";
import { own, parseExactly } from "../json.js";
import { link, queryText } from "../place.js";
import {
  button,
  card,
  confirm,
  documentTable,
  facts,
  failure,
  field,
  form,
  input,
  note,
  row,
  select,
  submit,
  suggestions,
  table,
} from "../widgets.js";
import { allCollections } from "./collections.js";

const MODES = { upsert: "overwrite the same ids", insert: "refuse the same ids" };
const WHOLE_MODES = { replace: "replace everything", sync: "make it equal the file" };
const SCHEMAS = { "": "documents", geo: "geo", asn: "asn", networks: "networks" };
const COUNTS = ["added", "changed", "unchanged", "removed", "superseded", "skipped"];

/** @param {URLSearchParams} given */
export async function importScreen(given) {
  const collections = await allCollections();
  const name = input({ required: true, list: "collections", value: given.get("collection") ?? "" });
  const picker = input({ type: "file", required: true });
  const options = {
    mode: select(may("admin") ? { ...MODES, ...WHOLE_MODES } : MODES),
    on_error: select({ abort: "store nothing", skip: "store the rest" }),
    schema: select(SCHEMAS),
    columns: input({ placeholder: "if it has no header" }),
    encoding: input({ placeholder: "detected" }),
    decimal: select({ "": "detected", ".": "a point", ",": "a comma" }),
  };
  /** @type {Map<string, string>} The fields that the user has chosen, by column. */
  const mapping = new Map();
  const outcome = h("div");
  let [turn, isStoring] = [0, false];

  /**
   * Send the file, and show how far it is.
   * @param {boolean} isDry
   */
  async function send(isDry) {
    const [file, mine, target] = [/** @type {File} */ (picker.files?.[0]), ++turn, name.value];
    isStoring = !isDry;
    const [bar, text] = [
      h("progress", { max: file.size, value: 0, "aria-label": "Import" }),
      note("Sending…"),
    ];
    fill(outcome, h("div", { role: "status" }, row(bar, text)));
    const report = (/** @type {number} */ sent) => {
      if (sent < file.size) bar.value = sent;
      else bar.removeAttribute("value");
      const waiting = isDry ? "Checking every row…" : "Checking every row, and storing…";
      fill(text, sent < file.size ? `Sent ${bytes(sent)} of ${bytes(file.size)}` : waiting);
    };
    const query = {
      ...Object.fromEntries(Object.entries(options).map(([option, { value }]) => [option, value])),
      map: [...mapping].map(([from, to]) => `${from}=${to || "_"}`),
      // A dry run lists all the bad rows, and so does not stop at the first.
      ...(isDry && { dry_run: "true", on_error: "skip" }),
    };
    const content = await upload(`${pathOf(target)}/import${queryText(query)}`, file, report).then(
      (answer) => (isDry ? preview(parseExactly(answer)) : summary(JSON.parse(answer), target)),
      (error) => [
        failure(error, () => send(true)),
        mapping.size > 0 && button("Forget my mapping", start),
      ],
    );
    if (mine === turn) fill(outcome, content);
  }

  /** @param {any} report */
  function preview(report) {
    const run = () => {
      if (!(options.mode.value in WHOLE_MODES)) return send(false);
      confirm(
        "Import",
        `This removes from ${name.value} whatever is not in the file.`,
        () => void send(false),
      );
    };
    const columns = new Set([
      ...Object.keys(report.fields),
      ...(report.dropped ?? []),
      ...mapping.keys(),
    ]);
    const rows = [...columns].map((column) => {
      const value = mapping.get(column) ?? own(report.fields, column) ?? "";
      const to = input({
        value,
        list: "fields",
        placeholder: "left out",
        "aria-label": `Field for ${column}`,
      });
      to.addEventListener("input", () => mapping.set(column, to.value.trim()));
      return [column, to];
    });
    const fields = Object.keys(collections.find((it) => it.name === name.value)?.schema?.fields ?? {});
    return card(
      "Dry run",
      facts([
        ["Read as", [report.format, report.layout, report.encoding].filter(Boolean).join(", ")],
        ["Records", number(report.imported)],
        ...countsOf(report),
      ]),
      report.mixed?.length > 0 &&
        note(`These columns gave both numbers and text: ${report.mixed.join(", ")}`),
      badRows(report),
      form(
        table("Mapping", ["In the file", "Becomes"], rows),
        suggestions("fields", fields),
        row(
          button("Try this mapping", () => send(true), { type: "submit" }),
          button("Import", run, { class: "primary" }),
        ),
      ),
      report.sample?.length > 0 && [
        h("h2", {}, "The first records"),
        documentTable("Sample", report.sample),
      ],
    );
  }

  const start = () => {
    mapping.clear();
    return send(true);
  };
  const dryRun = submit("Dry run", () => send(true));
  const zone = h(
    "div",
    { class: "drop", ondragover: (event) => event.preventDefault() },
    field("Drop a file here, or choose one", picker),
  );
  zone.addEventListener("drop", (event) => {
    event.preventDefault();
    picker.files = event.dataTransfer?.files ?? null;
    picker.dispatchEvent(new Event("change"));
  });
  picker.addEventListener("change", () => {
    mapping.clear();
    name.value ||= picker.files?.[0]?.name.split(".")[0] ?? "";
    if (picker.form?.reportValidity()) send(true);
  });
  // A dry run speaks only for the settings that it was made with.
  for (const control of [
    name,
    options.mode,
    options.schema,
    options.columns,
    options.encoding,
    options.decimal,
  ]) {
    control.addEventListener("input", () => {
      if (isStoring) return;
      turn += 1;
      fill(outcome);
    });
  }
  const settings = row(
    field("Collection", name),
    may("admin") && field("If new, it holds", options.schema),
    field("Mode", options.mode),
    field("After a bad row", options.on_error),
  );
  const reading = row(
    field("Columns", options.columns),
    field("Encoding", options.encoding),
    field("Decimal mark", options.decimal),
    dryRun,
  );
  const names = collections.map((it) => it.name);
  return [
    h("h1", {}, "Import"),
    h("div", { class: "card" }, form(settings, zone, reading), suggestions("collections", names)),
    outcome,
  ];
}

/**
 * @param {any} report
 * @param {string} name
 */
function summary(report, name) {
  const browse = h("a", { href: link(["collections", name]) }, "Browse them");
  return card(
    "Imported",
    h("p", { role: "status" }, `Imported ${counted(report.imported, "record")}. `, browse),
    facts(countsOf(report)),
    badRows(report),
  );
}

/**
 * @param {any} report
 * @returns {[string, string][]}
 */
function countsOf(report) {
  return COUNTS.filter((it) => report[it]).map((it) => [
    it === "skipped" ? "Bad rows" : it[0].toUpperCase() + it.slice(1),
    number(report[it]),
  ]);
}

/** @param {{errors: {line: number, message: string}[]}} report */
function badRows({ errors }) {
  const rows = errors.map(({ line, message }) => [line, message]);
  return rows.length > 0 && table("Bad rows", ["Line", "What is wrong"], rows);
}
