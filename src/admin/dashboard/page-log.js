// The decision log.

import { get } from "./api.js";
import { entryColumns, newestFirst } from "./columns.js";
import { h } from "./dom.js";
import { words } from "./format.js";
import { choice, empty, searchBox } from "./parts.js";
import { NOTABLE } from "./reasons.js";
import { refine } from "./route.js";
import { PAGE_SIZE, pageOf, pager, table } from "./table.js";

export const LOADS_BY = ["framework", "reason", "within", "search", "page"];

const PERIODS = [
  ["", "Any time"],
  ["300", "Last 5 minutes"],
  ["3600", "Last hour"],
  ["86400", "Last day"],
];

/** The notable reasons and all that have come by, so that the menu does not shrink to the one chosen. */
const reasons = new Set(NOTABLE);

export async function load(query) {
  const { framework, reason, within, search } = query;
  // By the gate's clock, which may differ from the browser's.
  const since = within && Math.floor((await get("status")).time - within);
  const offset = (pageOf(query) - 1) * PAGE_SIZE;
  // One more than a page tells whether there is another.
  const entries = await get("log", { framework, reason, since, search, offset, limit: PAGE_SIZE + 1 });
  for (const entry of entries) reasons.add(entry.reason);
  if (reason) reasons.add(reason);
  return entries;
}

export function view(entries, query) {
  const { framework, reason, within, search } = query;
  const [shown, page] = [newestFirst(entries).slice(0, PAGE_SIZE), pageOf(query)];
  const pages = entries.length > PAGE_SIZE ? page + 1 : page;
  const named = [...reasons].sort().map((name) => [name, words(name)]);
  const showAll = { type: "button", title: "Show all frameworks", onclick: () => refine({ framework: null }) };
  return [
    h("div.title", h("h1", "Decision log")),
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
      shown.length ? table(Object.values(entryColumns), shown) : empty("No decision matches."),
      pages > 1 && pager(page, pages, `Page ${page}`),
    ),
  ];
}
