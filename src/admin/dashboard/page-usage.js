// Who used what over a day, a week or a month.

import { report } from "./actions.js";
import { download, get } from "./api.js";
import { h } from "./dom.js";
import { amount, duration, number, percent, resourcesOf } from "./format.js";
import { notice } from "./frame.js";
import { card, choice, empty, frameworkLink, matches, searchBox } from "./parts.js";
import { refine } from "./route.js";
import { stackedChart } from "./stacked-chart.js";
import { pagedTable } from "./table.js";

export const LOADS_BY = ["by", "period"];
export const POLL_MS = 30_000;

const HOUR = 3600;
const PERIODS = {
  day: { text: "Last day", steps: 24, step: HOUR },
  week: { text: "Last week", steps: 28, step: 6 * HOUR },
  month: { text: "Last month", steps: 30, step: 24 * HOUR },
};
const SUBJECTS = ["group", "user", "principal", "role", "framework"];

export async function load({ by, period }) {
  const { steps, step } = PERIODS[period] ?? PERIODS.day;
  // By the gate's clock, and in whole steps, so that the bars stay where they are.
  const until = Math.ceil((await get("status")).time / step) * step;
  const asked = { by: SUBJECTS.includes(by) ? by : "group", since: until - steps * step, until };
  const rows = await get("usage", asked);
  const [series, coverage] = await Promise.all([
    get("usage/series", { ...asked, steps }),
    get("usage/coverage", asked),
  ]);
  return { asked, rows, series, coverage };
}

const hours = (resource, seconds = 0) => amount(resource, seconds / HOUR);

function marks({ allocated, observed, bypassing, is_total }) {
  const parts = Object.entries({ observed, bypassing }).filter(([, part]) => part.cpus > 0);
  const tags = parts.map(([mark, part]) => `${percent(part.cpus / allocated.cpus)} ${mark}`);
  return [...(is_total ? ["with the groups below"] : []), ...tags].map((tag) => h("span.tag", tag));
}

function columns(by, resource) {
  const time = (title, field) => ({
    title,
    kind: "number",
    sort: (row) => row[field][resource] ?? 0,
    cell: (row) => hours(resource, row[field][resource]),
  });
  const part = ({ allocated, measured }) => measured[resource] / allocated[resource];
  const name = (row) => h("div.named", row.id ? frameworkLink(row.id, row.name) : h("span.name", row.name), marks(row));
  return [
    { title: by[0].toUpperCase() + by.slice(1), sort: (row) => row.name, cell: name },
    time("Allocated hours", "allocated"),
    { ...time("Measured hours", "measured"), cell: (row) => part(row) >= 0 && hours(resource, row.measured[resource]) },
    {
      title: "Really used",
      kind: "number",
      sort: (row) => part(row) || 0,
      cell: (row) => part(row) >= 0 && percent(part(row)),
    },
    time("Hours held in offers", "held"),
    {
      title: "Waited",
      kind: "number",
      sort: (row) => row.waiting_seconds,
      cell: (row) => duration(row.waiting_seconds),
    },
  ];
}

export function view({ asked, rows, series, coverage }, query, { cluster }) {
  const resources = resourcesOf({ cpus: 0 }, cluster.total, ...rows.map((row) => row.allocated));
  const resource = resources.includes(query.resource) ? query.resource : "cpus";
  const shown = rows.filter((row) => matches(query.search, [row.name, row.id]));
  const periods = Object.entries(PERIODS).map(([name, { text }]) => [name, text]);
  const complain = (error) => report("bad", `The download failed (${error.message}).`);
  const save = () => download("usage/csv", { ...asked, limit: 100_000 }, `usage-by-${asked.by}.csv`).catch(complain);
  const filters = h(
    "div.filters",
    choice(
      "By",
      SUBJECTS.map((by) => [by, `By ${by}`]),
      asked.by,
      (by) => refine({ by }),
    ),
    choice("Period", periods, query.period in PERIODS ? query.period : "day", (period) => refine({ period })),
    choice(
      "Resource",
      resources.map((name) => [name, name]),
      resource,
      (name) => refine({ resource: name }),
    ),
    h("button", { type: "button", onclick: save }, "Download CSV"),
  );
  return [
    h("div.title", h("h1", "Usage"), h("span.faint", `${number(rows.length)} listed`)),
    coverage.missing_seconds > 0 &&
      notice("waits", "This report is incomplete.", `The use in ${duration(coverage.missing_seconds)} is missing.`),
    card(
      `Mean ${resource} allocated`,
      null,
      filters,
      stackedChart(series, resource),
      coverage.notes.map((note) => h("p.faint", note)),
    ),
    h(
      "section.card",
      h(
        "div.filters",
        searchBox("Search names", query.search, (search) => refine({ search })),
      ),
      shown.length
        ? pagedTable(columns(asked.by, resource), shown, query, "Allocated hours")
        : empty(rows.length ? "None matches." : "Nothing was used in that time."),
    ),
  ];
}
