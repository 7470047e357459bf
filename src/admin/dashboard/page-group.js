// One group, with the frameworks in it and below it.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { resourceTable } from "./columns.js";
import { h } from "./dom.js";
import { moment, number, percent, weight } from "./format.js";
import { overridesCard } from "./overrides.js";
import { frameworkList } from "./page-frameworks.js";
import { card, empty, facts, groupLink } from "./parts.js";

export const LOADS_BY = ["name"];

export async function load({ name }) {
  const [groups, frameworks, history] = await Promise.all([
    get("groups"),
    get("frameworks"),
    get("history", { group: name }),
  ]);
  const members = frameworks.filter(({ group }) => group && `${group}/`.startsWith(`${name}/`));
  return { group: groups.find((group) => group.name === name), members, history };
}

export function view({ group, members, history }, query, { cluster }) {
  if (!group) return empty("There is no such group at present.");
  const { name, used, offered, guarantees, keep_free, limits, budget } = group;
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
    ["Weight", weight(group)],
    ["Order", group.order === "arrival" && "by arrival"],
    ["Past share", group.past_share != null && percent(group.past_share)],
    ["Budget", budget && `${percent(budget.part)} spent, until ${moment(budget.renews)}; then ${budget.then}`],
    ["Queued", number(group.queued)],
  ]);
  return [
    h("div.title", h("h1", name), h("span.faint", "group")),
    h(
      "div.split.wide-first",
      card("Share of the cluster", null, chart(history)),
      card("Resources", null, resourceTable(resources), more),
    ),
    overridesCard(group.overrides, name),
    frameworkList(members, query, cluster.total),
  ];
}
