// Building and running an aggregation pipeline.

import { pathOf, readText } from "../api.js";
import { downloadText, h } from "../dom.js";
import { Editor } from "../editor.js";
import { counted } from "../format.js";
import { checked, compose, parseExactly } from "../json.js";
import { remember } from "../place.js";
import {
  button,
  confirm,
  documentTable,
  empty,
  field,
  form,
  note,
  Region,
  row,
  select,
  submit,
} from "../widgets.js";
import { showDocument } from "./document.js";
import { planOf } from "./plan.js";

const MOST_SHOWN = 200;
/** @type {Record<string, string>} */
const STAGES = {
  $match: "{}",
  $group: '{"_id": "$field", "count": {"$sum": 1}}',
  $sortByCount: '"$field"',
  $sort: '{"_id": 1}',
  $limit: "10",
  $project: '{"_id": 1}',
  $set: '{"field": 1}',
  $unwind: '"$field"',
  $lookup: '{"from": "other", "localField": "field", "foreignField": "_id", "as": "joined"}',
  $count: '"count"',
};

/**
 * @param {import("../api.js").Collection} collection
 * @param {URLSearchParams} given
 */
export async function pipelineTab({ name, view }, given) {
  const editor = new Editor("Pipeline", given.get("pipeline") ?? "[]", { minLines: 6 });
  const stage = select(Object.keys(STAGES));
  const [plan, results] = [new Region(), new Region()];
  const typed = () => checked(editor.text, "pipeline", "array");
  const aggregate = (/** @type {string} */ pipeline, headers = {}) =>
    readText(`${pathOf(name)}/aggregate`, compose({ pipeline }), headers);

  /** @param {string} pipeline */
  async function resultsOf(pipeline) {
    const limited = appended(pipeline, `{"$limit": ${MOST_SHOWN + 1}}`);
    const { documents } = parseExactly(await aggregate(limited));
    if (!documents.length) return empty("The pipeline gives no documents.");
    const summary =
      documents.length > MOST_SHOWN
        ? `The first ${MOST_SHOWN} documents; an export has all`
        : counted(documents.length, "document");
    const open = (/** @type {any} */ it) => button("Open", () => showDocument(it));
    return [note(summary), documentTable("Results", documents.slice(0, MOST_SHOWN), open)];
  }

  const run = () => {
    const pipeline = typed();
    remember({ pipeline });
    plan.clear();
    if (!writes(pipeline)) return results.show(() => resultsOf(pipeline));
    confirm("Run", "This pipeline writes to a collection, and may replace what that holds.", async () => {
      await aggregate(pipeline);
      results.show(async () => empty("The results have been written."));
    });
  };
  const explain = () => {
    const stages = parseExactly(typed());
    const filter = stages[0]?.$match ? JSON.stringify(stages.shift().$match) : "{}";
    const body = compose({ filter, sort: JSON.stringify(stages[0]?.$sort) });
    return plan.show(() => planOf(name, body, "Plan of the first $match and $sort"));
  };
  const exportAll = async () => {
    if (writes(typed())) throw new Error("A pipeline that writes gives no documents to export.");
    downloadText(await aggregate(typed(), { Accept: "application/x-ndjson" }), `${name}.ndjson`);
  };
  const add = () => {
    editor.text = appended(typed(), compose({ [stage.value]: STAGES[stage.value] }));
  };

  // A link must not be able to make its reader write.
  if (given.has("pipeline")) {
    results.show(async () =>
      writes(typed()) ? empty("This pipeline writes, so it waits for Run.") : resultsOf(typed()),
    );
  }
  const actions = [
    submit("Run", run),
    !view && button("Show plan", explain),
    button("Export", exportAll),
  ];
  return [
    h(
      "div",
      { class: "card" },
      form(editor.element, row(field("Stage", stage), button("Add stage", add), actions)),
    ),
    plan.element,
    results.element,
  ];
}

/**
 * @param {string} pipeline
 * @param {string} stage
 */
function appended(pipeline, stage) {
  const start = pipeline.slice(0, -1).trimEnd();
  return `${start}${start === "[" ? "" : ","}\n  ${stage}\n]`;
}

/** @param {string} pipeline */
function writes(pipeline) {
  return JSON.parse(pipeline).some((/** @type {any} */ stage) => stage?.$out ?? stage?.$merge);
}
