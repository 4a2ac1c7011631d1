// Watching the change feed.

import { pathOf, ticketed } from "../api.js";
import { fill, h } from "../dom.js";
import { counted } from "../format.js";
import { parseExactly } from "../json.js";
import { repeat, screenSignal } from "../place.js";
import { button, cell, empty, failure, note, row, table } from "../widgets.js";

const MOST_KEPT = 100;

/** @param {import("../api.js").Collection} collection */
export async function changesTab({ name }) {
  const signal = screenSignal();
  const status = h("div", { role: "status" }, note("Connecting…"));
  const list = h("div", { class: "region" }, empty("Changes appear here as they happen."));
  /** @type {{time: Date, data: string}[]} */
  const latest = [];
  let [seen, drawn, isPaused, after] = [0, 0, false, ""];

  async function listen() {
    const source = new EventSource(await ticketed(`${pathOf(name)}/changes`, { after }));
    signal.addEventListener("abort", () => source.close());
    source.onopen = () => fill(status, note("Listening"));
    source.onmessage = ({ data, lastEventId }) => {
      [seen, after] = [seen + 1, lastEventId];
      if (latest.push({ time: new Date(), data }) > MOST_KEPT) latest.shift();
    };
    source.onerror = () => {
      // A browser connects again by itself, unless the server has refused, as it does an old ticket.
      if (source.readyState === source.CLOSED) stopped(new Error("The server has ended the feed."));
      else fill(status, failure(new Error("The connection is lost. Trying again…")));
    };
  }
  /** @param {unknown} error */
  function stopped(error) {
    fill(
      status,
      failure(error, () => listen().catch(stopped)),
    );
  }

  repeat(250, () => {
    if (isPaused || drawn === seen) return;
    drawn = seen;
    const rows = latest.toReversed().map(({ time, data }) => {
      const { op, _id, document } = parseExactly(data);
      return [time.toLocaleTimeString("sv"), op, cell(_id), cell(document)];
    });
    fill(
      list,
      note(`${counted(seen, "change")}, the newest first`),
      table("Changes", ["Seen", "Change", "Id", "Document"], rows),
    );
  });
  const pause = button("Pause", () => {
    isPaused = !isPaused;
    pause.textContent = isPaused ? "Go on" : "Pause";
  });
  await listen();
  return [row(pause, status), list];
}
