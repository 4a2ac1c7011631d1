// Designing and creating a collection.

import { may, pathOf, readText, write } from "../api.js";
import { h } from "../dom.js";
import { Editor } from "../editor.js";
import { checked, compose, indented, parseExactly } from "../json.js";
import { go, link } from "../place.js";
import {
  button,
  card,
  empty,
  field,
  form,
  input,
  note,
  Region,
  row,
  select,
  submit,
} from "../widgets.js";
import { layoutOf } from "./layout.js";

const TYPES =
  "string symbol bool int8 int16 int32 int64 uint8 uint16 uint32 float64 date point cidr version";
const STARTS = { "": "nothing", geo: "geo", asn: "asn", networks: "networks" };
const NO_FIELDS = '{"fields": {}}';

/** @param {URLSearchParams} given */
export async function designerScreen(given) {
  const name = input({
    required: true,
    value: given.get("name") ?? "",
    placeholder: "name, or database.name",
  });
  const editor = new Editor("Schema", given.get("schema") ?? NO_FIELDS, { minLines: 8 });
  const layout = new Region();
  const typed = () => checked(editor.text, "schema");
  const isSchemaless = () => JSON.stringify(JSON.parse(typed())) === '{"fields":{}}';

  /** @param {(schema: any) => void} change */
  const edit = (change) => {
    const schema = { fields: {}, ...parseExactly(typed()) };
    change(schema);
    editor.text = indented(JSON.stringify(schema));
  };
  /** @param {string} path */
  const remover = (path) =>
    !path.includes(".") &&
    button("Remove", () =>
      edit((schema) => {
        delete schema.fields[path];
        if (schema.key === path) schema.key = undefined;
      }),
    );
  const refresh = () => {
    if (!editor.element.isConnected) return;
    history.replaceState(null, "", link(["new"], { name: name.value, schema: editor.text }));
    showLayout();
  };
  const showLayout = () =>
    layout.show(async () =>
      isSchemaless()
        ? empty("With no fields, the collection holds any JSON documents.")
        : layoutOf(typed(), remover),
    );
  let timer = 0;
  editor.ace.on("change", () => {
    clearTimeout(timer);
    timer = setTimeout(refresh, 250);
  });
  name.addEventListener("change", refresh);

  const start = select(STARTS);
  const begin = async () => {
    const answer = start.value && (await readText("/v1/layout", JSON.stringify({ schema: start.value })));
    editor.text = answer ? indented(JSON.stringify(parseExactly(answer).schema)) : NO_FIELDS;
  };
  const create = async () => {
    const created = await write(
      "PUT",
      pathOf(name.value),
      compose({ schema: isSchemaless() ? null : typed() }),
    );
    go(link(["collections", created.name]));
  };
  showLayout();
  return [
    h("h1", {}, "New collection"),
    form(
      row(
        field("Name", name),
        may("admin") ? submit("Create", create) : note("Creating it needs the admin role."),
      ),
    ),
    h(
      "div",
      { class: "columns" },
      card(
        "Fields",
        fieldForm(edit),
        editor.element,
        row(field("Start from", start), button("Replace the schema", begin)),
      ),
      card("Struct", layout.element),
    ),
  ];
}

/** @param {(change: (schema: any) => void) => void} edit */
function fieldForm(edit) {
  const [name, type] = [input({ required: true }), select(TYPES.split(" "))];
  const size = input({ type: "number", min: 1, value: 32, required: true });
  const items = input({ type: "number", min: 1, placeholder: "no array" });
  const use = select({ required: "required", optional: "optional", key: "the key" });
  type.addEventListener("change", () => {
    size.disabled = type.value !== "string";
  });
  const add = () =>
    edit((schema) => {
      if (Object.hasOwn(schema.fields, name.value)) throw new Error("Another field has this name.");
      const plain = { type: type.value, max_bytes: size.disabled ? undefined : size.valueAsNumber };
      const shape = items.value ? { type: "array", items: plain, max_items: items.valueAsNumber } : plain;
      schema.fields = {
        ...schema.fields,
        [name.value]: { ...shape, optional: use.value === "optional" || undefined },
      };
      if (use.value === "key") schema.key = name.value;
      name.value = "";
      use.value = "required";
      name.focus();
    });
  return form(
    row(
      field("Field", name),
      field("Type", type),
      field("Most bytes", size),
      field("Most items", items),
      field("It is", use),
      button("Add field", add, { type: "submit" }),
    ),
  );
}
