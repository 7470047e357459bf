// The offers that frameworks have yet to answer, searched and paged by the gate.

import { get } from "./api.js";
import { heldAtMaster, offerColumns } from "./columns.js";
import { h } from "./dom.js";
import { counted } from "./format.js";
import { matches, onlyButton, searchBox } from "./parts.js";
import { refine } from "./route.js";
import { pageQuery, servedTable } from "./table.js";

export const LOADS_BY = ["framework", "search", "page"];

export async function load(query) {
  const { framework, search } = query;
  const [offers, frameworks] = await Promise.all([
    get("offers", { framework, search, ...pageQuery(query) }),
    get("frameworks"),
  ]);
  return { offers, frameworks };
}

export function view({ offers, frameworks }, query, { cluster }) {
  const { framework, search } = query;
  const wanted = frameworks.filter(({ id, name }) => (!framework || id === framework) && matches(search, [id, name]));
  const none = framework || search ? "None matches." : "No framework holds an offer that it got through the gate.";
  return [
    h(
      "div.title",
      h("h1", "Held offers"),
      h("span.faint", `${counted(cluster.offers, "offer")} through the gate, the oldest first`),
    ),
    h(
      "section.card",
      h(
        "div.filters",
        searchBox("Search framework or agent", search, (text) => refine({ search: text })),
        framework && onlyButton("framework", frameworks.find(({ id }) => id === framework)?.name ?? framework),
      ),
      heldAtMaster(wanted),
      servedTable(Object.values(offerColumns(offers)), offers, query, none),
    ),
  ];
}
