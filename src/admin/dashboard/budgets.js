// What groups may spend, and what they have left.

import { h } from "./dom.js";
import { isSize, moment, percent, resourcesOf, resourceTime } from "./format.js";
import { bar } from "./meter.js";
import { card, groupLink } from "./parts.js";
import { table } from "./table.js";

const WHEN_SPENT = {
  stop: "it gets no offers",
  yield: "it gets only what nobody else wants",
  kill: "its tasks are killed",
};

/** One for each resource of the group's budget. */
function allowances({ name, budget }) {
  return resourcesOf(budget.allowed).map((resource) => {
    const [allowed, spent] = [budget.allowed[resource], budget.spent[resource] ?? 0];
    const left = Math.max(0, allowed - spent);
    return { id: `${name} ${resource}`, name, resource, allowed, spent, left, part: spent / allowed, budget };
  });
}

/** The group and those above it, as far as they have budgets, the nearest first. */
function withBudgets(name, groups) {
  const lineage = name.split("/").map((_, index, levels) => levels.slice(0, levels.length - index).join("/"));
  return lineage.map((above) => groups.get(above)).filter((group) => group?.budget);
}

/** Of all that hold the group, the allowance that is nearest to being spent. `groups` is a map by name. */
export function tightestAllowance(name, groups) {
  const all = withBudgets(name, groups).flatMap(allowances);
  return all.toSorted((one, other) => other.part - one.part)[0];
}

export function budgetSummary(name, groups) {
  const tightest = tightestAllowance(name, groups);
  if (!tightest) return null;
  const { resource, allowed, left, budget } = tightest;
  const owner = tightest.name !== name && `of ${tightest.name}, `;
  return [
    h(
      left > 0 ? "p" : "p.reached",
      `${resourceTime(resource, left)} of ${resourceTime(resource, allowed)}`,
      isSize(resource) && ` ${resource}`,
    ),
    h("p.faint", owner, `until ${moment(budget.renews)}`),
  ];
}

export function budgetCard(name, groups, { mode_in_force }) {
  const rows = withBudgets(name, groups).flatMap(allowances);
  const time = (field) => (row) => resourceTime(row.resource, row[field]);
  const columns = [
    { title: "Of the group", cell: (row) => (row.name === name ? "its own" : groupLink(row.name)) },
    { title: "Resource", cell: (row) => row.resource },
    { title: "Allowance", cell: (row) => `${time("allowed")(row)} a ${row.budget.per}` },
    { title: "Spent", kind: "number", cell: time("spent") },
    { title: "Left", kind: "number", cell: (row) => h(row.left > 0 ? "span" : "span.reached", time("left")(row)) },
    {
      title: "Part spent",
      cell: ({ part }) => h("div.gauge", h("span", percent(part)), bar("Spent", { running: part })),
    },
    { title: "Renews", cell: (row) => moment(row.budget.renews) },
    { title: "Once spent", kind: "wraps", cell: (row) => WHEN_SPENT[row.budget.then] },
  ];
  const aside = mode_in_force === "observe" && h("small", "observed frameworks are not held to it");
  return rows.length > 0 && card("Budget", aside, table(columns, rows));
}
