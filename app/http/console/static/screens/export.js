// Downloading the matches of a filter.

import { pathOf, readText, ticketed } from "../api.js";
import { download } from "../dom.js";
import { queryText } from "../place.js";
import { button, dialog, field, form, input, note, row, select, submit } from "../widgets.js";

const FORMATS = ["ndjson", "json", "csv", "geojson", "geofeed", "cidr", "nginx", "haproxy", "mmdb"];

/**
 * @param {string} name
 * @param {string} filter
 */
export function exportMatches(name, filter) {
  const [format, fields] = [select(FORMATS), input({ placeholder: "all, or such as a,b.c" })];
  dialog("Export", (close) => {
    const start = async () => {
      const [path, options] = [
        `${pathOf(name)}/export`,
        { format: format.value, fields: fields.value.trim() },
      ];
      // A browser does not say why a download failed. So an export of nothing tries the options first.
      await readText(
        path + queryText({ ...options, filter: `{"$and": [{"_id": {"$in": []}}, ${filter}]}` }),
      );
      download(await ticketed(path, { ...options, filter }), `${name}.${format.value}`);
      close();
    };
    return form(
      note("The file has every match of the filter, in no chosen order."),
      row(field("Format", format), field("Fields", fields)),
      row(button("Cancel", close), submit("Download", start)),
    );
  });
}
