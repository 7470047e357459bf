// The address holds the page and its filters, as in `#/frameworks?search=spark`, so any view can be shared.

import { continueAt } from "./place.js";

export function route() {
  const [, page, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { page: page || "overview", query: Object.fromEntries(new URLSearchParams(search)) };
}

export function href(page, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return search ? `#/${page}?${search}` : `#/${page}`;
}

/** Changes filters without a step in the browser's history. */
export function refine(changes) {
  const { page, query } = route();
  history.replaceState(history.state, "", href(page, { ...query, page: null, ...changes }));
  redraw();
}

/** Turns to another page of `list`. That is a step in the history, and the reader goes on at the top of the list. */
export function turnPage(list, changes) {
  const { page, query } = route();
  history.pushState(null, "", href(page, { ...query, ...changes }));
  continueAt(list);
  redraw();
}

export const redraw = () => dispatchEvent(new Event("redraw"));
export const reload = () => dispatchEvent(new Event("reload"));
