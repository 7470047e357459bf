// The columns that several tables share.

import { h } from "./dom.js";
import { amount, amounts, duration, moment, number, percent, resourcesOf } from "./format.js";
import { bar, shareBar, standing } from "./meter.js";
import { frameworkLink } from "./parts.js";
import { decisionBadge, rank, stateBadge } from "./reasons.js";
import { table } from "./table.js";

const SCALES = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5];
const TITLES = new Map(Object.entries({ cpus: "CPUs", mem: "Memory", gpus: "GPUs", disk: "Disk" }));

export const nameColumn = {
  title: "Framework",
  sort: (framework) => framework.name,
  cell: ({ id, name, distinction, mode, reason, paused, due = {} }) =>
    h(
      "div.named",
      frameworkLink(id, name),
      paused && reason !== "paused" && h("span.tag", "paused"),
      mode === "observe" && h("span.tag", "observed"),
      Object.keys(due).length > 0 && h("span.tag", { title: amounts(due) }, "due room"),
      distinction && h("small", distinction),
    ),
};

export const stateColumn = { title: "State", sort: (f) => -rank(f.reason), cell: (f) => stateBadge(f.reason) };

export function secondsColumn(title, field) {
  const cell = (row) => row[field] != null && duration(row[field]);
  return { title, kind: "number", sort: (row) => row[field] ?? -1, cell };
}

function usedColumn(title, resource) {
  const cell = ({ used, limits }) => {
    const now = used[resource] ?? 0;
    if (!(resource in limits)) return now ? amount(resource, now) : h("span.faint", "0");
    return h(now >= limits[resource] ? "span.reached" : "span", amount(resource, now, limits[resource]));
  };
  return { title, kind: "number", sort: (row) => row.used[resource] ?? 0, cell };
}

/** A column for each resource of the cluster, with disk only where it is used or limited. */
export function usedColumns(rows, total) {
  const hasDisk = rows.some(({ used, limits }) => used.disk > 0 || "disk" in limits);
  const names = resourcesOf({ cpus: 0, mem: 0 }, total).filter((name) => hasDisk || name !== "disk");
  return names.map((name) => usedColumn(TITLES.get(name) ?? name, name));
}

/** All bars of a table have one scale. */
export function shareColumn(rows, total) {
  const largest = rows.reduce((most, row) => Math.max(most, row.share, row.fair_share), 0);
  const scale = SCALES.find((part) => part >= largest * 1.1) ?? 1;
  const cell = (row) => shareBar(standing(row, total), scale);
  return { title: "Share", note: `bar: 0 to ${percent(scale)}`, sort: (row) => row.share, cell };
}

export function offerColumns(offers) {
  const oldest = Math.max(1, ...offers.map((offer) => offer.seconds));
  const age = ({ seconds }) => h("div.gauge", h("span", duration(seconds)), bar("Age", { offered: seconds / oldest }));
  return {
    age: { title: "Held for", sort: (offer) => offer.seconds, cell: age },
    holder: { title: "Framework", sort: (o) => o.name, cell: (o) => frameworkLink(o.framework, o.name) },
    agent: { title: "Agent", kind: "wraps", sort: (offer) => offer.hostname, cell: (offer) => offer.hostname },
    resources: {
      title: "Resources",
      kind: "wraps",
      sort: (o) => o.resources.cpus ?? 0,
      cell: (o) => amounts(o.resources),
    },
  };
}

/** The gate sees only the sum of the offers that do not pass through it. */
export function heldAtMaster(frameworks) {
  const holders = frameworks.filter(({ offers, offered }) => offers === 0 && Object.values(offered).some(Boolean));
  return holders.map(({ id, name, offered, oldest_offer_seconds: age }) =>
    h(
      "p.aside",
      frameworkLink(id, name),
      ` holds ${amounts(offered)} in offers that it got from the master itself`,
      age != null && `, for ${duration(age)} now`,
      ".",
    ),
  );
}

export const entryColumns = {
  time: { title: "Time", kind: "faint", cell: (entry) => moment(entry.last_time) },
  subject: { title: "Framework", cell: (entry) => entry.framework && frameworkLink(entry.framework, entry.name) },
  reason: { title: "Reason", cell: (entry) => decisionBadge(entry.reason) },
  action: {
    title: "Action",
    kind: "prose",
    cell: ({ action, actor, observed, count, time }) => [
      action,
      actor && h("small", ` · by ${actor}`),
      observed && h("span.tag", "observed only"),
      count > 1 && h("small", ` · ${number(count)} times since ${moment(time)}`),
    ],
  },
};

export const newestFirst = (entries) => entries.toSorted((a, b) => b.last_time - a.last_time || b.id - a.id);

/** One row for each resource, from `{ title: amounts }`. Columns with nothing to say are left out. */
export function resourceTable(lists) {
  // A limit of 0 is worth showing, but an offer of nothing is not.
  const offered = Object.fromEntries(Object.entries(lists.Offered).filter(([, value]) => value > 0));
  const all = { ...lists, Used: { cpus: 0, mem: 0, ...lists.Used }, Offered: offered };
  const known = Object.entries(all).filter(([, list]) => Object.keys(list).length > 0);
  const columns = known.map(([title, list]) => ({
    title,
    kind: "number",
    cell: ({ name }) => (list[name] == null ? h("span.faint", "–") : amount(name, list[name])),
  }));
  const rows = resourcesOf(...Object.values(all)).map((name) => ({ name }));
  return table([{ title: "Resource", cell: (row) => row.name }, ...columns], rows);
}
