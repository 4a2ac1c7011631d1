// The struct in which a typed collection keeps each record.

import { read } from "../api.js";
import { h } from "../dom.js";
import { compose } from "../json.js";
import { note, table } from "../widgets.js";

/**
 * @param {string} schema is a schema's text.
 * @param {(path: string) => import("../dom.js").Content} [control] makes the last cell of a field's row.
 */
export async function layoutOf(schema, control) {
  /** @type {{record_bytes: number, members: {path: string | null, type: string, offset: number, bytes: number}[]}} */
  const { record_bytes: size, members } = await read("/v1/layout", compose({ schema }));
  const blocks = members.map(({ path, type, offset, bytes }) => {
    const block = h("span", { class: path === null && "own", title: path ?? type });
    Object.assign(block.style, { left: `${(100 * offset) / size}%`, width: `${(100 * bytes) / size}%` });
    return block;
  });
  const padding = size - members.reduce((sum, { bytes }) => sum + bytes, 0);
  const rows = members.map(({ path, type, offset, bytes }) =>
    path === null
      ? [offset, bytes, h("i", {}, type), "", ""]
      : [offset, bytes, path, type, control?.(path)],
  );
  return [
    note(`A record takes ${size} bytes, of which ${padding} are padding.`),
    h("div", { class: "struct", "aria-hidden": "true" }, blocks),
    table("Members", ["Offset", "Bytes", "Member", "Type", ""], rows),
  ];
}
