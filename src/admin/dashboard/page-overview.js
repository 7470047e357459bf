// The cluster at a glance.

import { get } from "./api.js";
import { chart, sparkline } from "./chart.js";
import {
  entryColumns,
  heldAtMaster,
  nameColumn,
  newestFirst,
  offerColumns,
  secondsColumn,
  shareColumn,
  stateColumn,
  usedColumns,
} from "./columns.js";
import { h } from "./dom.js";
import { amount, counted, number, percent, resourcesOf } from "./format.js";
import { bar, key, shareLegend } from "./meter.js";
import { card, empty, link } from "./parts.js";
import { isWaiting, meaning, rank, stateBadge } from "./reasons.js";
import { href } from "./route.js";
import { table } from "./table.js";

const ROWS = 6;

export async function load() {
  const [frameworks, offers, history, log] = await Promise.all([
    get("frameworks"),
    get("offers", { limit: ROWS }),
    get("history"),
    get("log", { limit: ROWS }),
  ]);
  const users = frameworks.filter((f) => f.share > 0).sort((a, b) => b.share - a.share);
  // A framework may leave between the two requests.
  const withHistory = async (f) => ({ ...f, history: await get("history", { framework: f.id }).catch(() => []) });
  return { frameworks, offers, history, log, largest: await Promise.all(users.slice(0, ROWS).map(withHistory)) };
}

export function view({ frameworks, offers, history, log, largest }, _query, { cluster, frameworks: states }) {
  const count = Object.values(states).reduce((sum, some) => sum + some, 0);
  const resources = resourcesOf(cluster.total).filter((name) => cluster.total[name] > 0);
  return [
    h(
      "div.title",
      h("h1", "Overview"),
      h("span.faint", `${counted(cluster.agents, "agent")}, ${counted(count, "framework")}`),
    ),
    h(
      "div.tiles",
      resources.map((name) => resourceTile(name, cluster)),
    ),
    h(
      "div.split.wide-first",
      card("Cluster use", h("small", "of its busiest resource"), chart(history, { wholeCluster: true })),
      statesCard(states),
    ),
    largestCard(largest, cluster.total),
    h("div.split", waitingCard(frameworks), offersCard(offers, frameworks)),
    card(
      "Latest decisions",
      link("Whole log", "log"),
      log.length ? table(Object.values(entryColumns), newestFirst(log)) : empty("None yet."),
    ),
  ];
}

function resourceTile(name, cluster) {
  const total = cluster.total[name];
  const [running, offered] = [cluster.running, cluster.offered].map((list) => (list[name] ?? 0) / total);
  const keys = ["running", "offered", "free"].map((state) =>
    key(state, state, amount(name, cluster[state][name] ?? 0)),
  );
  return card(
    name,
    h("span.faint", h("b.figure", percent(running)), ` of ${amount(name, total)}`),
    bar(`${percent(running)} running, ${percent(offered)} offered`, { running, offered }),
    h("div.legend", keys),
    cluster.unavailable[name] > 0 &&
      h("small", `${amount(name, cluster.unavailable[name])} on agents that are out of service`),
    cluster.stranded[name] > 0 && h("small", `${amount(name, cluster.stranded[name])} stranded`),
  );
}

function statesCard(states) {
  const line = ([reason, count]) =>
    h(
      "a.tally",
      { "data-key": reason, href: href("frameworks", { state: reason }) },
      stateBadge(reason),
      h("small", meaning(reason)),
      h("b", number(count)),
    );
  const counts = Object.entries(states).filter(([, count]) => count > 0);
  counts.sort(([a], [b]) => rank(a) - rank(b));
  return card(
    "Frameworks by state",
    null,
    counts.length ? counts.map(line) : empty("There is no framework at present."),
  );
}

function largestCard(largest, total) {
  const columns = [
    nameColumn,
    stateColumn,
    ...usedColumns(largest, total),
    shareColumn(largest, total),
    { title: "Over time", cell: (framework) => sparkline(framework.history) },
  ];
  return card("Largest users", shareLegend(), largest.length ? table(columns, largest) : empty("Nothing is running."));
}

function waitingCard(frameworks) {
  const waited = secondsColumn("Waiting", "waiting_seconds");
  const waiting = frameworks.filter(isWaiting);
  waiting.sort((a, b) => waited.sort(b) - waited.sort(a) || rank(a.reason) - rank(b.reason));
  return card(
    "Who waits",
    waiting.length > 0 && link(`All ${number(waiting.length)}`, "frameworks", { state: "waiting", sort: waited.title }),
    waiting.length
      ? table([nameColumn, { ...stateColumn, title: "Why" }, waited], waiting.slice(0, ROWS))
      : empty("Nobody waits."),
  );
}

function offersCard(offers, frameworks) {
  const { holder, resources, age } = offerColumns(offers);
  const elsewhere = heldAtMaster(frameworks).slice(0, ROWS);
  return card(
    "Oldest held offers",
    link("All offers", "offers"),
    elsewhere,
    offers.length ? table([holder, age, resources], offers) : !elsewhere.length && empty("No offer is held."),
  );
}
