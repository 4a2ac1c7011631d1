// Looking an address up in several collections, to see which one gives each field.

import { readText } from "../api.js";
import { fill, h } from "../dom.js";
import { own, parseExactly } from "../json.js";
import { PlaceMap, placeOf } from "../map.js";
import { link, remember } from "../place.js";
import { card, cell, empty, field, form, input, note, Region, row, submit, table } from "../widgets.js";
import { allCollections } from "./collections.js";

/** @param {URLSearchParams} given */
export async function lookupScreen(given) {
  const names = (await allCollections()).filter(hasNetworks).map(({ name }) => name);
  const title = h("h1", {}, "Lookup");
  if (!names.length)
    return [title, empty('No collection has networks. It needs a cidr key, or a "cidr" index.')];
  const chosen = new Set(given.has("in") ? given.getAll("in") : names.slice(0, 32));
  const ip = input({
    required: true,
    value: given.get("ip") ?? "",
    placeholder: "192.0.2.7",
    class: "code",
  });
  const [order, results] = [note(), new Region()];
  const showOrder = () =>
    fill(
      order,
      `The first that has a field gives it: ${[...chosen].join(", ")}. Tick them in the order that you want.`,
    );
  const boxes = names.map((name) => {
    const onchange = () => {
      if (!chosen.delete(name)) chosen.add(name);
      showOrder();
    };
    return h("label", {}, h("input", { type: "checkbox", checked: chosen.has(name), onchange }), name);
  });
  const show = () => results.show(() => resultsOf(ip.value.trim(), [...chosen]));
  const lookUp = () => {
    if (!chosen.size) throw new Error("Tick at least one collection.");
    remember({ ip: ip.value.trim(), in: [...chosen] });
    return show();
  };
  showOrder();
  if (ip.value) show();
  return [
    title,
    h(
      "div",
      { class: "card" },
      form(row(field("IP address", ip), submit("Look up", lookUp)), row(boxes), order),
    ),
    results.element,
  ];
}

/** @param {import("../api.js").Collection} collection */
function hasNetworks({ schema, indexes }) {
  const isNetworks = (/** @type {string} */ path) => {
    const described = path
      .split(".")
      .reduce((it, name) => it?.fields?.[name], /** @type {any} */ (schema));
    return (described?.items ?? described)?.type === "cidr";
  };
  const firstKeys = indexes
    .filter((it) => !("partial_filter" in it))
    .map(({ keys }) => Object.entries(keys)[0]);
  return (
    isNetworks(schema?.key ?? "") || firstKeys.some(([path, kind]) => kind === "cidr" || isNetworks(path))
  );
}

/**
 * @param {string} ip
 * @param {string[]} collections
 */
async function resultsOf(ip, collections) {
  const ask = (/** @type {boolean} */ merge) =>
    readText("/v1/lookup", JSON.stringify({ ips: [ip], collections, merge }));
  const [apart, merged] = await Promise.all([ask(false), ask(true)]);
  const [{ matches, error }, { document }] = [apart, merged].map((text) => parseExactly(text).results[0]);
  if (error) throw new Error(error);
  if (!document) return empty(`No network holds ${ip}.`);
  const found = collections.filter((name) => own(matches, name));
  const fields = Object.entries(document).map(([name, value]) => {
    const giver = found.find((it) => JSON.stringify(own(matches[it], name)) === JSON.stringify(value));
    return [name, cell(value), giver];
  });
  const records = collections.map((name) => {
    const id = own(matches, name)?._id;
    const href = link(["collections", name], { filter: JSON.stringify({ _id: id }) });
    return [name, id === undefined ? "no match" : h("a", { href }, cell(id))];
  });
  const plain = JSON.parse(merged).results[0].document;
  const map = placeOf(plain) && (await PlaceMap.create());
  map?.show([plain]);
  return h(
    "div",
    { class: "columns" },
    card(
      "Merged",
      table("Fields", ["Field", "Value", "From"], fields),
      h("h2", {}, "Matches"),
      table("Matches", ["Collection", "Record"], records),
    ),
    map?.element,
  );
}
