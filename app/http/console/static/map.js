// A map of places over the outlines of the countries, made with Leaflet.

import { read } from "./api.js";
import { h, whenShown } from "./dom.js";
import { isObject, walk } from "./json.js";
import { screenSignal } from "./place.js";
import { cell, facts } from "./widgets.js";

const SHAPES = /^((Multi)?(Point|LineString|Polygon)|GeometryCollection)$/;
const LAND = { color: "#b4bfc4", weight: 1, fillColor: "#fbfaf6", fillOpacity: 1 };
const MARK = { color: "#0f5c6e", weight: 1.5, fillColor: "#f2a541", fillOpacity: 0.75, radius: 5 };

/** @type {any} */
let outlines;

/** Return the path of a document's first point or shape, and that as GeoJSON.
 * @param {any} document */
export function placeOf(document) {
  for (const [path, value] of walk(document).filter(([, value]) => isObject(value))) {
    if (typeof value.lat === "number" && typeof value.lon === "number") {
      return { path, geometry: { type: "Point", coordinates: [value.lon, value.lat] } };
    }
    if (typeof value.type === "string" && SHAPES.test(value.type)) return { path, geometry: value };
  }
}

export class PlaceMap {
  element = h("div", { class: "map", role: "application", "aria-label": "Map" });
  #marks = L.featureGroup();
  #map = L.map(this.element, { preferCanvas: true, attributionControl: false, minZoom: 1, maxZoom: 14 });
  #isShown = new Promise((resolve) => whenShown(this.element, () => resolve(null)));

  static async create() {
    outlines ??= await read("/console/outlines.json");
    return new PlaceMap();
  }

  constructor() {
    this.#isShown.then(() => {
      this.#map.invalidateSize().fitWorld({ animate: false });
      L.geoJSON(outlines, { style: LAND, interactive: false }).addTo(this.#map);
      this.#marks.addTo(this.#map);
    });
    screenSignal().addEventListener("abort", () => this.#map.off().remove());
  }

  /** The visible corners, as `$box` takes them. */
  get box() {
    const bounds = this.#map.getBounds();
    return [bounds.getSouthWest(), bounds.getNorthEast()].map(({ lng, lat }) => [lng, lat]);
  }

  /**
   * Mark the documents that have a place, and return how many do.
   * @param {any[]} documents
   * @param {boolean} moves says whether the map moves to show them all.
   */
  show(documents, moves = true) {
    this.#marks.clearLayers();
    for (const document of documents) {
      const mark = markOf(placeOf(document)?.geometry);
      const describe = () => facts(Object.entries(document).map(([name, value]) => [name, cell(value)]));
      mark?.bindPopup(describe).addTo(this.#marks);
    }
    const bounds = this.#marks.getBounds();
    if (moves && bounds.isValid()) {
      this.#isShown.then(() =>
        this.#map.fitBounds(bounds, { maxZoom: 5, padding: [20, 20], animate: false }),
      );
    }
    return this.#marks.getLayers().length;
  }
}

/** @param {any} geometry */
function markOf(geometry) {
  try {
    const pointToLayer = (/** @type {unknown} */ _, /** @type {L.LatLng} */ at) =>
      L.circleMarker(at, MARK);
    return geometry && L.geoJSON(geometry, { style: MARK, pointToLayer });
  } catch {
    return undefined; // A document may hold a shape that is not valid.
  }
}
