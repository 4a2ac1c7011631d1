// How values are written for people.

import { isObject } from "./json.js";

const LONGEST_CELL = 200;

/** @param {number} value */
export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), 4);
  return `${number(size / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {string | number} moment */
export const time = (moment) => new Date(moment).toLocaleString("sv");

/** Write a stored value on one short line.
 * @param {any} value */
export function brief(value) {
  const text = spelt(value);
  return text.length > LONGEST_CELL ? `${text.slice(0, LONGEST_CELL)}…` : text;
}

/** @param {any} value */
function spelt(value) {
  if (value === undefined) return "";
  if (typeof value === "string") return value || '""';
  const shape = isObject(value) ? Object.keys(value).join() : "";
  const inner = shape ? Object.values(value) : [];
  if ((shape === "$oid" || shape === "$date") && typeof inner[0] === "string") return inner[0];
  if (shape === "bitmask,net_addr" && value.net_addr?.version) {
    return `${value.net_addr[`ipv${value.net_addr.version}`]}/${value.bitmask}`;
  }
  const items = inner.map((item) => JSON.stringify(item));
  if (shape === "major,minor,patch") return items.join(".");
  return shape === "lat,lon" ? items.join(", ") : JSON.stringify(value);
}
