// The server's health as it changes, and its backup.

import { mayRunServer, read, readText, ticketed } from "../api.js";
import { LiveChart } from "../charts.js";
import { download, fill, h } from "../dom.js";
import { bytes, number, time } from "../format.js";
import { Reading } from "../metrics.js";
import { repeat } from "../place.js";
import { button, card, facts, failure, note, row, table } from "../widgets.js";

export async function serverScreen() {
  const charts = {
    rates: new LiveChart("Each second"),
    latency: new LiveChart("Latency", (value) => `${number(value)} ms`),
    space: new LiveChart("Space", bytes),
    scrub: new LiveChart("Scrub"),
    cluster: new LiveChart("Cluster"),
  };
  const [trouble, health, members, groups] = [h("div"), h("div"), h("div"), h("div")];
  /** @type {Reading | undefined} */
  let earlier;

  async function refresh() {
    const [text, cluster] = await Promise.all([readText("/metrics"), read("/v1/cluster")]);
    const now = new Reading(text);
    const {
      used_bytes: used,
      free_bytes: free,
      damage,
      scrubbed_timestamp_seconds: scrubbed,
    } = now.gauges;
    fill(
      trouble,
      cluster.fault && failure(cluster.fault),
      damage > 0 && failure("Some data is damaged. The server's log names the place."),
    );
    fill(
      health,
      facts([
        ["Data", bytes(used)],
        ["Room left", bytes(free)],
        ["Last verified", scrubbed ? time(scrubbed * 1000) : "Not yet"],
        ["Quorum", cluster.quorum ? "Yes" : "No"],
        ["Can survive", `${cluster.survivable} more failures`],
      ]),
    );
    fill(members, cluster.cluster ? membersOf(cluster) : note("This is a single node."));
    fill(groups, cluster.cluster && card("Groups", ...groupsOf(cluster)));
    if (earlier) {
      charts.rates.add({
        requests: now.rate(earlier, (it) => it.requests),
        changes: now.rate(earlier, (it) => it.gauges.revision),
        "server errors": now.rate(earlier, (it) => it.errors),
      });
      charts.latency.add({
        "half within": now.quantile(earlier, 0.5),
        "99% within": now.quantile(earlier, 0.99),
      });
    }
    charts.space.add({ data: used, "held by old snapshots": now.gauges.pinned_bytes });
    charts.scrub.add({
      "hours since verified": scrubbed ? Math.max(Date.now() / 1000 - scrubbed, 0) / 3600 : Number.NaN,
      "damaged places": damage,
    });
    const lags = cluster.members.map((/** @type {any} */ it) => it.lag);
    charts.cluster.add({
      "failures it can survive": cluster.survivable,
      "greatest lag": Math.max(0, ...lags),
    });
    earlier = now;
  }

  await refresh();
  repeat(2000, () => refresh().catch((error) => fill(trouble, failure(error))));
  const backUp = async () =>
    download(await ticketed("/v1/backup"), `lodestore-${time(Date.now()).replace(/\W/g, "-")}.backup`);
  return [
    row(h("h1", {}, "Server"), mayRunServer() && button("Download a backup", backUp)),
    trouble,
    card("Now", health),
    groups,
    h(
      "div",
      { class: "columns" },
      ...Object.values(charts).map((chart) => chart.element),
      card("Nodes", members),
    ),
  ];
}

/** @param {{members: any[]}} cluster */
function membersOf({ members }) {
  const rows = members.map((it) => [
    it.url,
    it.live ? (it.leads ? "leads" : "follows") : "silent",
    number(it.lag),
  ]);
  return table("Nodes", ["Node", "State", "Changes behind"], rows);
}

/** @param {{groups: Record<string, any>, moves: any[], spares: string[]}} cluster */
function groupsOf({ groups, moves, spares }) {
  const rows = Object.entries(groups).map(([name, it]) => [
    name,
    it.quorum ? (it.draining ? "draining" : "serving") : "unreachable",
    `${it.survivable} of ${it.tolerate}`,
    `${it.nodes.filter((/** @type {any} */ node) => node.live).length} of ${it.nodes.length}`,
    number(it.collections),
  ]);
  const moving = moves.map((it) => [it.collection, it.source, it.to, number(it.slots)]);
  return [
    table("Groups", ["Group", "State", "Failures it can survive", "Nodes heard", "Collections"], rows),
    moves.length > 0 && table("Moves", ["Moving", "From", "To", "Slots"], moving),
    note(spares.length ? `Spares: ${spares.join(", ")}` : "No spare is waiting."),
  ];
}
