// The offers that frameworks have yet to answer.

import { get } from "./api.js";
import { offerColumns } from "./columns.js";
import { h } from "./dom.js";
import { counted } from "./format.js";
import { empty, matches, searchBox } from "./parts.js";
import { refine } from "./route.js";
import { pagedTable } from "./table.js";

const MOST_LISTED = 200;

export const load = () => get("offers");

export function view(offers, query) {
  const shown = offers.filter((offer) => matches(query.search, [offer.name, offer.framework, offer.hostname]));
  const columns = offerColumns(offers);
  const extent = offers.length < MOST_LISTED ? counted(offers.length, "offer") : `the ${offers.length} oldest`;
  return [
    h("div.title", h("h1", "Held offers"), h("span.faint", extent)),
    h(
      "section.card",
      h(
        "div.filters",
        searchBox("Search framework or agent", query.search, (search) => refine({ search })),
      ),
      shown.length
        ? pagedTable(Object.values(columns), shown, query, columns.age.title)
        : empty(offers.length ? "None matches." : "No offer is held."),
    ),
  ];
}
