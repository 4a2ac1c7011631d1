// What a query costs.

import { pathOf, read } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { card, facts } from "../widgets.js";

/**
 * @param {string} name
 * @param {string} body is that of a find.
 */
export async function planOf(name, body, title = "Plan") {
  const answer = await read(`${pathOf(name)}/explain`, body);
  return card(
    title,
    facts([
      ["Index", answer.index ?? "None: a scan"],
      ["Keys read", number(answer.keys_examined)],
      ["Documents read", number(answer.documents_examined)],
      ["Returned", number(answer.returned)],
    ]),
    h("pre", { tabindex: 0 }, JSON.stringify(answer.plan, null, 2)),
  );
}
