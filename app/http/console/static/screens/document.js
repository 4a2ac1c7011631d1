// Reading, adding, editing and deleting one document.
//
// A document is read through an export, which keeps every type. It is changed only if it still equals
// what was read. An ETag would do that too, but only for the ids that a path can spell.

import { may, pathOf, read, readText, write } from "../api.js";
import { fill, h } from "../dom.js";
import { Editor } from "../editor.js";
import { checked, compose, indented, own, parseExactly } from "../json.js";
import { queryText } from "../place.js";
import { button, destructive, dialog, form, row, submit } from "../widgets.js";

const EXACTLY = '{"locale": "simple"}';

/** @param {any} document */
export function showDocument(document) {
  const editor = new Editor("JSON", indented(JSON.stringify(document)), { readOnly: true });
  dialog("Document", (close) => [editor.element, row(button("Close", close))]);
}

/**
 * @param {string} name
 * @param {() => unknown} changed
 */
export function addDocument(name, changed) {
  const editor = new Editor("JSON", "{}", { minLines: 10 });
  dialog("New document", (close) => {
    const add = async () => {
      await write("POST", `${pathOf(name)}/documents`, checked(editor.text, "document"));
      close();
      changed();
    };
    return form(editor.element, row(button("Cancel", close), submit("Add", add)));
  });
}

/**
 * Return the conditions that only an unchanged record meets. A filter reads each operand as its field's
 * type, which an expression does not.
 * @param {Record<string, any>} fields
 * @param {any} record
 * @returns {[string, string][]}
 */
function sameFields(fields, record, prefix = "") {
  return Object.entries(fields).flatMap(([name, field]) => {
    const [path, value] = [prefix + name, own(record, name)];
    if (value === undefined) return [[path, '{"$exists": false}']];
    if (field.type !== "object") return [[path, JSON.stringify({ $eq: value })]];
    return [[path, '{"$exists": true}'], ...sameFields(field.fields, value, `${path}.`)];
  });
}

/**
 * @param {string} name
 * @param {unknown} id
 * @param {() => unknown} changed
 */
export async function openDocument(name, id, changed) {
  const _id = compose({ $eq: JSON.stringify(id) });
  const current = async () =>
    (await readText(`${pathOf(name)}/export${queryText({ filter: compose({ _id }) })}`)).trim();
  let original = await current();
  if (!original) throw new Error("Someone else has deleted this document.");
  const editor = new Editor("JSON", indented(original), { minLines: 10, readOnly: !may("write") });
  const conflict = h("div");

  async function showConflict() {
    const theirs = await current();
    const warning = (/** @type {string} */ text) => h("p", { class: "failure", role: "alert" }, text);
    if (!theirs)
      return fill(conflict, warning("Someone else has deleted this document. Nothing was changed."));
    const resolve = (/** @type {string} */ text) => {
      original = theirs;
      editor.text = text;
      fill(conflict);
    };
    fill(
      conflict,
      warning("Someone else has changed this document since you opened it. Nothing was changed."),
      new Editor("Their version", indented(theirs), { readOnly: true, maxLines: 10 }).element,
      row(
        button("Edit their version", () => resolve(indented(theirs))),
        button("Go on with mine", () => resolve(editor.text)),
      ),
    );
  }

  dialog("Document", (close) => {
    /**
     * @param {string} route
     * @param {string} [update]
     */
    const change = async (route, update) => {
      const { schema } = await read(pathOf(name));
      const unchanged = schema
        ? Object.fromEntries(sameFields(schema.fields, parseExactly(original)))
        : { $expr: `{"$eq": ["$$ROOT", {"$literal": ${original}}]}` };
      const filter = compose({ _id, ...unchanged });
      const answer = await write(
        "POST",
        `${pathOf(name)}/${route}`,
        compose({ filter, update, collation: EXACTLY }),
      );
      if (!(answer.matched || answer.deleted)) return showConflict();
      close();
      changed();
    };
    const actions = may("write") && [
      destructive("Delete", "This deletes the document for good.", () => change("delete")),
      submit("Save", () => change("update", checked(editor.text, "document"))),
    ];
    return form(editor.element, conflict, row(button("Close", close), actions));
  });
}
