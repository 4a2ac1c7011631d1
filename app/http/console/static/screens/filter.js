// Building a filter one condition at a time.

import { fill, h } from "../dom.js";
import { checked, compose, isObject } from "../json.js";
import { button, field, form, input, row, select, suggestions } from "../widgets.js";

const OPERATORS = {
  $eq: "is",
  $ne: "is not",
  $gt: "is above",
  $gte: "is at least",
  $lt: "is below",
  $lte: "is at most",
  $regex: "matches the pattern",
  $contains: "holds the address",
  $within: "is within the network",
};

/** @param {import("../editor.js").Editor} editor gets the conditions. */
export function filterBuilder(editor) {
  const path = input({ list: "paths", required: true });
  const [operator, value] = [select(OPERATORS), input()];
  const kind = select({
    text: "text",
    json: "a number, or other JSON",
    $date: "a date",
    $oid: "an ObjectId",
  });
  const list = h("span");
  /** @type {Map<string, any>} */
  const samples = new Map();
  path.addEventListener("input", () => {
    const sample = samples.get(path.value);
    if (sample === undefined) return;
    const wrapper = ["$date", "$oid"].find((name) => sample?.[name]);
    kind.value = wrapper ?? (typeof sample === "string" || isObject(sample) ? "text" : "json");
  });

  const add = () => {
    const text = JSON.stringify(kind.value === "text" ? value.value : { [kind.value]: value.value });
    const operand = kind.value === "json" ? checked(value.value, "value", "value") : text;
    const condition = compose({ [path.value]: compose({ [operator.value]: operand }) });
    const old = checked(editor.text.trim() || "{}", "filter");
    const names = Object.keys(JSON.parse(old));
    if (!names.length) editor.text = condition;
    else if (names.includes(path.value)) editor.text = `{"$and": [${old}, ${condition}]}`;
    else editor.text = `${old.slice(0, -1)}, ${condition.slice(1)}`;
  };
  const controls = row(
    field("Field", path),
    field("Test", operator),
    field("Value", value),
    field("Read as", kind),
    button("Add condition", add, { type: "submit" }),
  );
  return {
    element: h("details", {}, h("summary", {}, "Build a filter"), form(controls), list),
    /** @param {[string, any][]} seen holds paths, each with a value that it has. */
    suggest(seen) {
      for (const [name, sample] of seen.slice(0, 5000)) samples.set(name, sample);
      fill(list, suggestions("paths", samples.keys()));
    },
  };
}
