// A collection's records on a map.

import { pathOf, read } from "../api.js";
import { h } from "../dom.js";
import { Editor } from "../editor.js";
import { counted, number } from "../format.js";
import { checked, compose } from "../json.js";
import { PlaceMap, placeOf } from "../map.js";
import { remember } from "../place.js";
import { button, empty, form, note, Region, row, submit } from "../widgets.js";

const MOST_MARKS = 2000;

/**
 * @param {import("../api.js").Collection} collection
 * @param {URLSearchParams} given
 */
export async function placesTab({ name }, given) {
  const editor = new Editor("Filter", given.get("filter") ?? "{}");
  const [map, status] = [await PlaceMap.create(), new Region()];
  /** @type {string | undefined} The field that holds the places, once a document has shown it. */
  let path;

  /** @param {boolean} inView */
  async function mark(inView) {
    const typed = checked(editor.text.trim() || "{}", "filter");
    const area = inView && path && JSON.stringify({ [path]: { $geoWithin: { $box: map.box } } });
    const body = compose({
      filter: area ? `{"$and": [${typed}, ${area}]}` : typed,
      limit: String(MOST_MARKS),
    });
    const { documents, next } = await read(`${pathOf(name)}/find`, body);
    path = documents.map(placeOf).find(Boolean)?.path ?? path;
    const marked = map.show(documents, !inView);
    if (!marked) return empty("No match has a place: a point with lat and lon, or a GeoJSON shape.");
    return note(counted(marked, "place"), next && `, from the first ${number(documents.length)} matches`);
  }

  const search = (/** @type {boolean} */ inView) => {
    remember({ filter: editor.text });
    return status.show(() => mark(inView));
  };
  status.show(() => mark(false));
  const actions = row(
    submit("Find", () => search(false)),
    button("Search this area", () => search(true)),
  );
  return [h("div", { class: "card" }, form(editor.element, actions)), status.element, map.element];
}
