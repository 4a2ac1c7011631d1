// The list of collections.

import { may, read } from "../api.js";
import { h } from "../dom.js";
import { bytes, number } from "../format.js";
import { link } from "../place.js";
import { empty, row, table } from "../widgets.js";

/** @returns {Promise<import("../api.js").Collection[]>} */
export const allCollections = async () => (await read("/v1/collections")).collections;

/** @param {import("../api.js").Collection} collection */
export const kindOf = ({ view, schema }) => (view ? "view" : schema ? "typed" : "documents");

export async function collectionsScreen() {
  const rows = (await allCollections()).map((it) => [
    h("a", { href: link(["collections", it.name]) }, it.name),
    kindOf(it),
    ...(it.view ? ["", "", ""] : [number(it.count), bytes(it.bytes), it.indexes.length]),
  ]);
  return [
    row(
      h("h1", {}, "Collections"),
      may("admin") && h("a", { class: "button primary", href: link(["new"]) }, "New collection"),
    ),
    rows.length
      ? table("Collections", ["Name", "Kind", "Documents", "Size", "Indexes"], rows)
      : empty("There are no collections that your key can reach."),
  ];
}
