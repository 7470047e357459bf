// The decision log, searched and paged by the gate.

import { get } from "./api.js";
import { entryColumns, newestFirst } from "./columns.js";
import { h } from "./dom.js";
import { localZone, moment, words } from "./format.js";
import { choice, onlyButton, searchBox, timeField } from "./parts.js";
import { NOTABLE } from "./reasons.js";
import { refine } from "./route.js";
import { pageOf, pageQuery, servedTable } from "./table.js";

export const LOADS_BY = ["framework", "winner", "observed", "reason", "within", "since", "until", "search", "page"];

const PERIODS = [
  ["", "Any time"],
  ["300", "Last 5 minutes"],
  ["3600", "Last hour"],
  ["86400", "Last day"],
  ["604800", "Last 7 days"],
];

/** Later pages go by the moment at which the first was left, so that new entries do not shift them. */
const pinOf = (query) => (pageOf(query) > 1 && Number(query.at)) || null;

export async function load(query) {
  const { framework, winner, observed, reason, within, search } = query;
  // By the gate's clock, which may differ from the browser's.
  const at = pinOf(query) ?? (await get("status")).time;
  const since = within ? at - within : query.since;
  const until = Math.min(at, Number(query.until) || at);
  const [entries, reasons] = await Promise.all([
    get("log", { framework, winner, observed, reason, since, until, search, ...pageQuery(query) }),
    get("log/reasons"),
  ]);
  return { entries, reasons, at };
}

function filters(entries, reasons, { framework, winner, observed, reason, within, since, until, search }) {
  const names = new Set([...NOTABLE, ...reasons.map((logged) => logged.reason), reason].filter(Boolean));
  const named = [...names].sort().map((name) => [name, words(name)]);
  const periods = since || until ? [["dates", "Between dates"], ...PERIODS] : PERIODS;
  const choosePeriod = (chosen) => chosen !== "dates" && refine({ within: chosen, since: null, until: null });
  const date = (label, field, time) =>
    h(
      "label",
      label,
      timeField(time, (chosen) => refine({ [field]: chosen, within: null })),
    );
  return h(
    "div.filters",
    searchBox("Search framework, reason or action", search, (text) => refine({ search: text })),
    choice("Reason", [["", "Any reason"], ...named], reason, (chosen) => refine({ reason: chosen })),
    choice("Period", periods, since || until ? "dates" : within, choosePeriod),
    date("From", "since", since),
    date("Until", "until", until),
    framework && onlyButton("framework", entries.find((entry) => entry.framework === framework)?.name ?? framework),
    winner && onlyButton("winner", `preemptions for ${winner}`),
    observed && onlyButton("observed", "what was left undone"),
  );
}

/** The log drops its oldest entries, so finding nothing says nothing of the time before. */
function extent(reasons, reason) {
  const times = reasons.filter((logged) => !reason || logged.reason === reason).map((logged) => logged.since);
  return times.length > 0 && `${reason ? "for this reason " : ""}back to ${moment(Math.min(...times))}; `;
}

export function view({ entries, reasons, at }, query) {
  return [
    h(
      "div.title",
      h("h1", "Decision log"),
      h("span.faint", extent(reasons, query.reason), `times are in ${localZone()}`),
    ),
    h(
      "section.card",
      filters(entries, reasons, query),
      servedTable(Object.values(entryColumns), newestFirst(entries), query, "No decision in the log matches.", { at }),
    ),
  ];
}
