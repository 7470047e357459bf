// One group, with the frameworks in it and below it.

import { get } from "./api.js";
import { budgetCard } from "./budgets.js";
import { chart } from "./chart.js";
import { resourceTable } from "./columns.js";
import { h } from "./dom.js";
import { amounts, number, percent, weight } from "./format.js";
import { overridesCard } from "./overrides.js";
import { frameworkList } from "./page-frameworks.js";
import { card, empty, facts, groupLink } from "./parts.js";

export const LOADS_BY = ["name"];

export async function load({ name }) {
  const only = { group: name };
  const [lineage, overrides, frameworks, history] = await Promise.all([
    get("groups", only),
    get("overrides", only),
    get("frameworks"),
    get("history", only),
  ]);
  const members = frameworks.filter(({ group }) => group && `${group}/`.startsWith(`${name}/`));
  return { lineage, overrides, members, history };
}

/** The limits that it shares with the other groups below those above it. */
function limitsAbove(lineage) {
  const limited = lineage.slice(0, -1).filter(({ limits }) => Object.keys(limits).length > 0);
  return limited.map(({ name, limits }) => h("p", `${amounts(limits)} in `, groupLink(name)));
}

export function view({ lineage, overrides, members, history }, query, status) {
  if (!query.name) return empty("The address names no group.");
  const group = lineage.at(-1);
  const { name, used, offered, guarantees, keep_free, limits } = group;
  const parent = name.split("/").slice(0, -1).join("/");
  const resources = {
    Used: { ...used, frameworks: group.frameworks },
    Offered: offered,
    Guarantee: guarantees,
    "Kept free": keep_free,
    Limit: limits,
  };
  const more = facts([
    ["Part of", parent && groupLink(parent)],
    ["Limits above", limitsAbove(lineage)],
    ["Weight", weight(group)],
    ["Order", group.order === "arrival" && "by arrival"],
    ["Past share", group.past_share != null && percent(group.past_share)],
    ["Queued", number(group.queued)],
  ]);
  return [
    h("div.title", h("h1", name), h("span.faint", group.frameworks ? "group" : "group, with no framework at present")),
    h(
      "div.split.wide-first",
      card("Share of the cluster", null, chart(history)),
      card("Resources", null, resourceTable(resources), more),
    ),
    budgetCard(name, new Map(lineage.map((one) => [one.name, one])), status),
    overridesCard(overrides, status, name),
    frameworkList(members, query, status.cluster.total),
  ];
}
