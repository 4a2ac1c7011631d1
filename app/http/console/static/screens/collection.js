// One collection, with a tab for each job.

import { may, pathOf, read } from "../api.js";
import { h } from "../dom.js";
import { bytes, counted } from "../format.js";
import { link } from "../place.js";
import { loaded, note, row } from "../widgets.js";
import { changesTab } from "./changes.js";
import { kindOf } from "./collections.js";
import { definitionTab } from "./definition.js";
import { documentsTab } from "./documents.js";
import { indexesTab } from "./indexes.js";
import { pipelineTab } from "./pipeline.js";
import { placesTab } from "./places.js";

/** @typedef {import("../api.js").Collection} Collection */
/** @typedef {(collection: Collection, given: URLSearchParams) => Promise<import("../dom.js").Content>} Tab */

/** @type {{path: string, title: string, show: Tab, needsRecords?: boolean}[]} */
const TABS = [
  { path: "documents", title: "Documents", show: documentsTab },
  { path: "pipeline", title: "Pipeline", show: pipelineTab },
  { path: "map", title: "Map", show: placesTab },
  { path: "indexes", title: "Indexes", show: indexesTab, needsRecords: true },
  { path: "changes", title: "Changes", show: changesTab, needsRecords: true },
  { path: "definition", title: "Definition", show: definitionTab },
];

/**
 * @param {URLSearchParams} given
 * @param {string[]} segments
 */
export async function collectionScreen(given, [name, path]) {
  /** @type {Collection} */
  const collection = await read(pathOf(name));
  const tabs = TABS.filter((tab) => !(tab.needsRecords && collection.view));
  const current = tabs.find((tab) => tab.path === path) ?? tabs[0];
  const size = collection.view ? [] : [counted(collection.count, "document"), bytes(collection.bytes)];
  const links = tabs.map((tab) =>
    h(
      "a",
      { href: link(["collections", name, tab.path]), "aria-current": tab === current && "page" },
      tab.title,
    ),
  );
  return [
    row(
      h("h1", {}, name),
      note([kindOf(collection), ...size].join(" · ")),
      may("write") &&
        !collection.view &&
        h("a", { class: "button", href: link(["import"], { collection: name }) }, "Import a file"),
    ),
    h("nav", { class: "tabs", "aria-label": "Tabs" }, links),
    loaded(() => current.show(collection, given)),
  ];
}
