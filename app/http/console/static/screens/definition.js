// A collection's schema and options, and renaming or dropping it.

import { may, pathOf, readText, write } from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { indented, parseExactly } from "../json.js";
import { go, link } from "../place.js";
import { card, destructive, field, form, input, row, submit } from "../widgets.js";
import { layoutOf } from "./layout.js";

/** @param {import("../api.js").Collection} collection */
export async function definitionTab({ name, count }) {
  const text = await readText(pathOf(name));
  const { schema } = parseExactly(text);
  const to = input({ required: true, value: name });
  const rename = async () => {
    const renamed = await write("POST", `${pathOf(name)}/rename`, JSON.stringify({ to: to.value }));
    go(link(["collections", renamed.name, "definition"]));
  };
  const drop = destructive(
    "Drop collection",
    `This drops ${name} and its ${counted(count, "document")}, for good.`,
    async () => {
      await write("DELETE", pathOf(name));
      go(link([""]));
    },
  );
  return [
    h(
      "div",
      { class: "columns" },
      schema && card("Struct", await layoutOf(JSON.stringify(schema))),
      card("Description", h("pre", { tabindex: 0 }, indented(text))),
    ),
    may("admin") && card("Rename or drop", form(row(field("Name", to), submit("Rename", rename), drop))),
  ];
}
