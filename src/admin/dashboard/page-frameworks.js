// All frameworks, or those of one group.

import { get } from "./api.js";
import { nameColumn, secondsColumn, shareColumn, stateColumn, usedColumns } from "./columns.js";
import { h } from "./dom.js";
import { amount, number, words } from "./format.js";
import { shareLegend } from "./meter.js";
import { choice, empty, groupLink, link, matches, searchBox } from "./parts.js";
import { isWaiting, rank } from "./reasons.js";
import { refine } from "./route.js";
import { pagedTable } from "./table.js";

const priorityColumn = {
  title: "Priority",
  kind: "number",
  sort: (f) => f.priority,
  cell: (f) => f.priority !== 0 && f.priority,
};

export const load = () => get("frameworks");

export function view(frameworks, query, { cluster }) {
  return [
    h("div.title", h("h1", "Frameworks"), h("span.faint", `${number(frameworks.length)} in all`)),
    frameworkList(frameworks, query, cluster.total),
  ];
}

function measured({ measured }) {
  if (!measured) return null;
  return [measured.cpus != null && `${number(measured.cpus)} cpus, `, amount("mem", measured.mem)];
}

function isInState(framework, state) {
  if (state === "waiting") return isWaiting(framework);
  return framework.reason === state || (state === "paused" && framework.paused);
}

function nothing(frameworks, search) {
  const text = frameworks.length ? "None matches. " : "There is none at present. ";
  const past = link("Look among those that have finished", "usage", { by: "framework", period: "month", search });
  return empty([text, past]);
}

export function frameworkList(frameworks, query, total) {
  const { state, search } = query;
  const shown = frameworks
    .filter((f) => !state || isInState(f, state))
    .filter((f) => matches(search, [f.name, f.id, f.distinction, f.user, f.principal, f.group, ...f.roles]));
  const columns = [
    nameColumn,
    stateColumn,
    { title: "Group", sort: (f) => f.group ?? "", cell: (f) => f.group && groupLink(f.group) },
    ...usedColumns(frameworks, total),
    { title: "Measured", kind: "number faint", sort: (f) => f.measured?.cpus ?? -1, cell: measured },
    shareColumn(shown, total),
    secondsColumn("Oldest offer", "oldest_offer_seconds"),
    secondsColumn("Waiting", "waiting_seconds"),
    ...(frameworks.some((f) => f.idle_seconds != null) ? [secondsColumn("Idle", "idle_seconds")] : []),
    ...(frameworks.some((f) => f.priority) ? [priorityColumn] : []),
    { title: "Strikes", kind: "number", sort: (f) => f.strikes, cell: (f) => f.strikes > 0 && f.strikes },
  ];
  const paused = frameworks.some((f) => f.paused) && "paused";
  const reasons = [...new Set([...frameworks.map((f) => f.reason), paused, state])].filter((r) => r && r !== "waiting");
  reasons.sort((a, b) => rank(a) - rank(b));
  const states = [["", "Any state"], ["waiting", "All that wait"], ...reasons.map((reason) => [reason, words(reason)])];
  return h(
    "section.card",
    { "data-key": "frameworks" },
    h(
      "div.filters",
      searchBox("Search name, id, user, role or group", search, (text) => refine({ search: text })),
      choice("State", states, state, (chosen) => refine({ state: chosen })),
      shareLegend(),
    ),
    shown.length ? pagedTable(columns, shown, query, "Share") : nothing(frameworks, search),
  );
}
