// The tree of groups.

import { get } from "./api.js";
import { budgetSummary, tightestAllowance } from "./budgets.js";
import { shareColumn, usedColumns } from "./columns.js";
import { h } from "./dom.js";
import { amounts, number, weight } from "./format.js";
import { shareLegend } from "./meter.js";
import { overridesCard } from "./overrides.js";
import { empty, groupLink, matches, searchBox } from "./parts.js";
import { href, refine } from "./route.js";
import { pagedTable } from "./table.js";

export async function load() {
  const [groups, overrides] = await Promise.all([get("groups"), get("overrides")]);
  return { groups, overrides };
}

function branch({ name }) {
  const levels = name.split("/");
  return [levels.slice(1).map(() => h("span.indent")), h("a.group", { href: href("group", { name }) }, levels.at(-1))];
}

function members({ frameworks, limits }) {
  return "frameworks" in limits ? `${number(frameworks)} / ${number(limits.frameworks)}` : number(frameworks);
}

export function view({ groups, overrides }, query, status) {
  const { cluster } = status;
  const byName = new Map(groups.map((group) => [group.name, group]));
  const shown = groups.filter(({ name }) => matches(query.search, [name]));
  // Indenting makes sense only while each group is below its parent.
  const isTree = !query.search && !query.sort;
  const columns = [
    {
      title: "Group",
      sort: (g) => g.name,
      cell: isTree ? branch : ({ name }) => groupLink(name),
    },
    { title: "Frameworks", kind: "number", sort: (g) => g.frameworks, cell: members },
    { title: "Queued", kind: "number", sort: (g) => g.queued, cell: (g) => g.queued > 0 && number(g.queued) },
    { title: "Weight", kind: "number", sort: (g) => g.weight, cell: weight },
    ...usedColumns(groups, cluster.total),
    shareColumn(shown, cluster.total),
    { title: "Guarantee", kind: "wraps", cell: (g) => amounts(g.guarantees) },
    {
      title: "Budget left",
      kind: "wraps",
      sort: (g) => tightestAllowance(g.name, byName)?.part ?? -1,
      cell: (g) => budgetSummary(g.name, byName),
    },
  ];
  return [
    h("div.title", h("h1", "Groups"), h("span.faint", `${number(groups.length)} in all`)),
    h(
      "section.card",
      h(
        "div.filters",
        searchBox("Search groups", query.search, (search) => refine({ search })),
        shareLegend(),
      ),
      shown.length
        ? pagedTable(columns, shown, query)
        : empty(groups.length ? "None matches." : "No framework is in a group."),
    ),
    overridesCard(overrides, status),
  ];
}
