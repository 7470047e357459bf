// The decision log.

import { get } from "./api.js";
import { entryColumns, newestFirst } from "./columns.js";
import { h } from "./dom.js";
import { number, words } from "./format.js";
import { choice, empty, matches, searchBox } from "./parts.js";
import { refine } from "./route.js";
import { pagedTable } from "./table.js";

export const LOADS_BY = ["framework", "reason", "within"];

const MOST_LOADED = 1000;
const PERIODS = [
  ["", "Any time"],
  ["300", "Last 5 minutes"],
  ["3600", "Last hour"],
  ["86400", "Last day"],
];

/** Every reason that has come by, so that the menu does not shrink to the one chosen. */
const reasons = new Set();

export async function load({ framework, reason, within }) {
  // By the gate's clock, which may differ from the browser's.
  const since = within && Math.floor((await get("status")).time - within);
  const entries = await get("log", { framework, reason, since, limit: MOST_LOADED });
  for (const entry of entries) reasons.add(entry.reason);
  if (reason) reasons.add(reason);
  return entries;
}

export function view(entries, query) {
  const { framework, reason, within, search } = query;
  const shown = newestFirst(entries.filter((entry) => matches(search, [entry.name, entry.framework, entry.action])));
  const named = [...reasons].sort().map((name) => [name, words(name)]);
  const showAll = { type: "button", title: "Show all frameworks", onclick: () => refine({ framework: null }) };
  return [
    h(
      "div.title",
      h("h1", "Decision log"),
      entries.length === MOST_LOADED && h("span.faint", `the newest ${number(MOST_LOADED)}`),
    ),
    h(
      "section.card",
      h(
        "div.filters",
        searchBox("Search framework or action", search, (text) => refine({ search: text })),
        choice("Reason", [["", "Any reason"], ...named], reason, (chosen) => refine({ reason: chosen })),
        choice("Period", PERIODS, within, (chosen) => refine({ within: chosen })),
        framework &&
          h("button.clipped", showAll, `✕ Only ${entries.find((e) => e.framework === framework)?.name ?? framework}`),
      ),
      shown.length ? pagedTable(Object.values(entryColumns), shown, query) : empty("No decision matches."),
    ),
  ];
}
