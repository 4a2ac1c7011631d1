// Listing, building and dropping indexes.

import { may, pathOf, read, write } from "../api.js";
import { fill, h } from "../dom.js";
import { number } from "../format.js";
import { checked, compose } from "../json.js";
import { repeat } from "../place.js";
import {
  card,
  cell,
  destructive,
  failure,
  field,
  form,
  input,
  note,
  row,
  submit,
  table,
} from "../widgets.js";

/** @param {import("../api.js").Collection} collection */
export async function indexesTab({ name, count }) {
  const path = `${pathOf(name)}/indexes`;
  const [list, progress, warnings] = [
    h("div"),
    h("div", { role: "status" }),
    h("div", { role: "status" }),
  ];
  let shown = "";

  /** @param {any} index */
  const describe = ({ name: index, keys, ...options }) => [
    index,
    cell(keys),
    Object.keys(options).length ? cell(options) : "",
    may("admin") &&
      index !== "_id_" &&
      destructive(
        "Drop",
        `This drops the index ${index}. Queries that use it will slow down.`,
        async () => {
          await write("DELETE", `${path}/${encodeURIComponent(index)}`);
          await refresh();
        },
      ),
  ];
  /** @param {any} build */
  const describeBuild = ({ name: index, entries }) =>
    row(
      h("progress", { max: Math.max(count, entries), value: entries, "aria-label": index }),
      note(`Building ${index}: ${number(entries)} entries so far, for ${number(count)} documents`),
    );

  async function refresh() {
    const { indexes, building = [] } = await read(path);
    fill(progress, building.map(describeBuild));
    // Drawing an unchanged table again would take the keyboard's focus away.
    if (shown === JSON.stringify(indexes)) return;
    shown = JSON.stringify(indexes);
    fill(list, table("Indexes", ["Name", "Keys", "Options", ""], indexes.map(describe)));
  }

  const keys = input({ required: true, placeholder: '{"a": 1, "b": -1}', class: "code" });
  const options = input({ placeholder: '{"unique": true}', class: "code" });
  const build = async () => {
    const others = checked(options.value.trim() || "{}", "text of the options")
      .slice(1, -1)
      .trim();
    const first = compose({ keys: checked(keys.value, "text of the keys") });
    fill(warnings);
    const answer = await write("POST", path, others ? `${first.slice(0, -1)}, ${others}}` : first);
    fill(
      warnings,
      [`The index ${answer.name} is ready.`, ...(answer.warnings ?? [])].map((text) => note(text)),
    );
    await refresh();
  };
  await refresh();
  repeat(500, () => refresh().catch((error) => fill(progress, failure(error))));
  const hint = note(
    'A key is 1, -1, "text", "2dsphere", "2d", "cidr" or "hashed". Reads and writes go on meanwhile.',
  );
  return [
    list,
    progress,
    may("admin") &&
      card(
        "New index",
        form(row(field("Keys", keys), field("Options", options), submit("Build", build))),
        hint,
        warnings,
      ),
  ];
}
