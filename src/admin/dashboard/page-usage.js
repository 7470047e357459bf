// Who used what in a period.

import { report } from "./actions.js";
import { download, get } from "./api.js";
import { h } from "./dom.js";
import { duration, number, resourcesOf } from "./format.js";
import { notice } from "./frame.js";
import { card, choice, empty, searchBox } from "./parts.js";
import { refine } from "./route.js";
import { stackedChart } from "./stacked-chart.js";
import { pagedTable } from "./table.js";
import { columns } from "./usage-columns.js";
import { fromTo, periodControls, stretchOf, withWholeDates } from "./usage-period.js";

export const LOADS_BY = ["by", "period", "from", "to", "resource", "chart", "search"];
export const POLL_MS = 30_000;

const SUBJECTS = ["group", "user", "principal", "role", "framework"];
const MOST_ROWS = 1000;
const MOST_ROWS_IN_A_FILE = 100_000;
const TYPING_MS = 250;
const WITHIN = "within:";

const subjectOf = ({ by }) => (SUBJECTS.includes(by) ? by : "group");

let last = {};
let typing;

function levelOf(by, chart = "") {
  if (by !== "group" || chart === "top") return {};
  return chart.startsWith(WITHIN) ? { within: chart.slice(WITHIN.length) } : { flat: true };
}

/** All that no search changes. It is dear, so a new search keeps it. */
async function overview(asked, level, search) {
  const source = JSON.stringify([asked, level]);
  if (last.source === source && last.search !== search && Date.now() < last.time + POLL_MS) {
    last.search = search;
    return last.parts;
  }
  const [rows, series, coverage] = await Promise.all([
    get("usage", asked),
    get("usage/series", { ...asked, ...level, calendar: true }),
    get("usage/coverage", asked),
  ]);
  last = { source, search, time: Date.now(), parts: { rows, series, coverage } };
  return last.parts;
}

export async function load(query) {
  const stretch = stretchOf(query);
  if (!stretch) return {};
  const { resource, search, chart } = query;
  const asked = { by: subjectOf(query), ...stretch, resource: resource || "cpus", limit: MOST_ROWS };
  const parts = await overview(asked, levelOf(asked.by, chart), search);
  const found = search ? await get("usage", { ...asked, search }) : parts.rows;
  return { ...parts, asked, stretch, search, found };
}

function filters(query, { rows = [], coverage }, cluster) {
  const resource = query.resource || "cpus";
  const resources = resourcesOf({ cpus: 0, [resource]: 0 }, cluster.total, ...rows.map((row) => row.allocated));
  const subjects = SUBJECTS.map((by) => [by, `By ${by}`]);
  const names = resources.map((name) => [name, name]);
  return h(
    "div.filters.report",
    choice("By", subjects, subjectOf(query), (by) => refine({ by })),
    choice("Resource", names, resource, (name) => refine({ resource: name })),
    periodControls(query, coverage),
  );
}

function levelChoice(rows, chosen) {
  const parents = rows.filter((row) => row.is_total).map((row) => WITHIN + row.name);
  const inner = new Set(chosen?.startsWith(WITHIN) ? [...parents, chosen] : parents);
  const levels = [...inner].map((level) => [level, `Within ${level.slice(WITHIN.length)}`]);
  const options = [["", "Every group"], ["top", "Top level"], ...levels];
  return inner.size > 0 && choice("Groups in the chart", options, chosen, (chart) => refine({ chart }));
}

function chartCard({ asked, rows, series, coverage }, query) {
  return card(
    `Mean ${asked.resource} allocated`,
    asked.by === "group" && levelChoice(rows, query.chart),
    stackedChart(series, asked.resource),
    coverage.notes.map((note) => h("p.faint.note", withWholeDates(note))),
  );
}

/** An incomplete report with no use has one row, which only says how much is missing. */
const hasUse = (row) =>
  row.waiting_seconds > 0 || resourcesOf(row.allocated, row.held, row.measured, row.preempted).length > 0;

function tableCard({ asked, stretch, search, found }, query) {
  const { by, resource } = asked;
  const rows = found.filter(hasUse);
  const type = (text) => {
    const { hash } = location;
    clearTimeout(typing);
    typing = setTimeout(() => location.hash === hash && refine({ search: text }), TYPING_MS);
  };
  const complain = (error) => report("bad", `The download failed (${error.message}).`);
  const save = () =>
    download("usage/csv", { ...asked, search, limit: MOST_ROWS_IN_A_FILE }, `usage-by-${by}.csv`).catch(complain);
  const isCut = by !== "group" && rows.length === MOST_ROWS;
  const flags = Object.entries({ by, ...stretch }).map(([flag, value]) => [" ", h("span.flag", `--${flag} ${value}`)]);
  return h(
    "section.card.use",
    h(
      "div.filters",
      searchBox("Search names", query.search, type),
      h("button", { type: "button", onclick: save }, "Download CSV"),
    ),
    isCut &&
      h("p.faint", `These are the ${number(MOST_ROWS)} with the most ${resource}. A search finds the others too.`),
    rows.length
      ? pagedTable(columns(by, resource, rows), rows, query, by === "group" ? null : "Allocated")
      : empty(search ? "None matches." : "Nothing was used in that time."),
    h("p.faint.same", "The same figures: ", h("code", "offergate usage", flags)),
  );
}

export function view(data, query, { cluster }) {
  const { coverage } = data;
  const period = coverage && h("span.faint", fromTo(coverage.period), ` (${coverage.time_zone})`);
  const top = [h("div.title", h("h1", "Usage"), period), filters(query, data, cluster)];
  if (!coverage) return [top, empty("Choose a first day, and a last day that is not before it.")];
  return [
    top,
    coverage.missing_seconds > 0 &&
      notice("waits", "This report is incomplete.", `The use in ${duration(coverage.missing_seconds)} is missing.`),
    chartCard(data, query),
    tableCard(data, query),
  ];
}
