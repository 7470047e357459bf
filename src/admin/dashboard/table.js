// Tables. A column is `{ title, note, cell(row), kind, sort(row) }`, where `kind` holds classes such as "number".

import { h, present } from "./dom.js";
import { number } from "./format.js";
import { refine, turnPage } from "./route.js";

export const PAGE_SIZE = 50;
const ALPHABET = new Intl.Collator(undefined, { numeric: true });

export const pageOf = (query) => Math.max(1, Number.parseInt(query.page, 10) || 1);

const noteOf = ({ note }) => note && h("small", ` (${note})`);
const plainHeader = (column) => h("th", { scope: "col", class: column.kind }, column.title, noteOf(column));
/** On a phone each row is a list, and each cell has its column's title beside it. */
const labelOf = ({ title, note }) => (note ? `${title} (${note})` : title);

export function table(columns, rows, header = plainHeader) {
  const line = (row) =>
    h(
      "tr",
      { "data-key": row.id ?? row.name },
      columns.map((column) => h("td", { class: column.kind, "data-label": labelOf(column) }, column.cell(row))),
    );
  return h("div.scroller", h("table", h("thead", h("tr", columns.map(header))), h("tbody", rows.map(line))));
}

/** Those of the columns that have something to say of some row. */
export const withoutEmpty = (columns, rows) =>
  columns.filter(({ cell }) => rows.some((row) => present(cell(row)).length > 0));

/** A table that is sorted and paged as the address says. Numbers sort downward at first, and text upward. */
export function pagedTable(columns, rows, query, usualSort) {
  const sorted = columns.find(({ title, sort }) => sort && title === (query.sort ?? usualSort));
  const reverse = Boolean(query.reverse);
  const isText = typeof sorted?.sort(rows[0]) === "string";
  const compare = isText ? ALPHABET.compare : (a, b) => b - a;
  const ordered = sorted ? rows.toSorted((a, b) => (reverse ? -1 : 1) * compare(sorted.sort(a), sorted.sort(b))) : rows;

  const header = (column) => {
    if (!column.sort) return plainHeader(column);
    const direction = column === sorted && (isText === reverse ? "descending" : "ascending");
    const onclick = () => refine({ sort: column.title, reverse: column === sorted && !reverse });
    const button = h("button.sorter", { type: "button", onclick }, column.title);
    return h("th", { scope: "col", class: column.kind, "aria-sort": direction }, button, noteOf(column));
  };

  const pages = Math.ceil(rows.length / PAGE_SIZE);
  const page = Math.max(1, Math.min(pageOf(query), pages));
  const shown = ordered.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
  const range = `${number((page - 1) * PAGE_SIZE + 1)}–${number(Math.min(page * PAGE_SIZE, rows.length))} of ${number(rows.length)}`;
  return [table(columns, shown, header), pages > 1 && pager(page, pages, range)];
}

/** The `offset` and `limit` for a list that the gate pages. One row more shows whether there is another page. */
export const pageQuery = (query) => ({ offset: (pageOf(query) - 1) * PAGE_SIZE, limit: PAGE_SIZE + 1 });

/** A table of the rows that came for `pageQuery`. `pinned` goes into the address when a page is turned. */
export function servedTable(columns, rows, query, none, pinned = {}) {
  const page = pageOf(query);
  const pages = rows.length > PAGE_SIZE ? page + 1 : page;
  const nothing = h("p.empty", page > 1 ? "The list ends before this page." : none);
  return [
    rows.length ? table(columns, rows.slice(0, PAGE_SIZE)) : nothing,
    pages > 1 && pager(page, pages, `Page ${page}`, pinned),
  ];
}

export function pager(page, pages, position, pinned = {}) {
  const step = (text, to) => {
    const possible = to >= 1 && to <= pages;
    const onclick = (event) => possible && turnPage(event.target.closest(".card"), { ...pinned, page: to });
    return h("button", { type: "button", "aria-disabled": String(!possible), onclick }, text);
  };
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h("span", position),
    step("Previous", page - 1),
    step("Next", page + 1),
  );
}
