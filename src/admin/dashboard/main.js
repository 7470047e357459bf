// Polls the gate for what the present page needs, and draws it.
//
// A page exports `load(query)`, `view(data, query, status)` and, if `load` reads the query, `LOADS_BY`.
// One that is dear to load exports a longer `POLL_MS`.

import { get, Refusal } from "./api.js";
import { h } from "./dom.js";
import { header, notices } from "./frame.js";
import * as agents from "./page-agents.js";
import * as framework from "./page-framework.js";
import * as frameworks from "./page-frameworks.js";
import * as gate from "./page-gate.js";
import * as group from "./page-group.js";
import * as groups from "./page-groups.js";
import * as log from "./page-log.js";
import * as offers from "./page-offers.js";
import * as overview from "./page-overview.js";
import * as usage from "./page-usage.js";
import { empty, frameworkLink } from "./parts.js";
import { patch } from "./patch.js";
import { route } from "./route.js";
import { tokenPrompt } from "./token.js";

const PAGES = new Map(
  Object.entries({ agents, framework, frameworks, gate, group, groups, log, offers, overview, usage }),
);
const POLL_MS = 2000;
const main = document.querySelector("main");

let state = {};
let requested;
let polls = 0;
let timer;

function current() {
  const { page: asked, query } = route();
  const name = PAGES.has(asked) ? asked : "overview";
  const page = PAGES.get(name);
  return { name, page, query, source: JSON.stringify([name, page.LOADS_BY?.map((field) => query[field])]) };
}

async function fetchState({ name, page, query }) {
  const [status, data] = await Promise.allSettled([get("status"), page.load(query)]);
  const error = status.reason ?? data.reason;
  if (error?.status === 401) return { locked: true };
  if (status.reason || (error && !(error instanceof Refusal))) return { ...state, outage: error.message };
  return { name, status: status.value, data: data.value, refusal: error };
}

async function poll() {
  clearTimeout(timer);
  const number = ++polls;
  const start = performance.now();
  const wanted = current();
  requested = wanted.source;
  const fetched = await fetchState(wanted);
  if (number !== polls) return;
  state = fetched;
  // A gate that is slow to answer is asked less often.
  const pause = state.outage ? POLL_MS : Math.max(wanted.page.POLL_MS ?? POLL_MS, 2 * (performance.now() - start));
  if (!document.hidden && !state.locked) timer = setTimeout(poll, pause);
  draw();
}

function content({ name, page, query }) {
  if (state.locked) return tokenPrompt();
  if (state.name !== name) return empty(state.outage ? "Nothing to show until the gate answers." : "Loading…");
  if (!state.refusal) return page.view(state.data, query, state.status);
  const candidates = state.refusal.candidates.map(({ id, name }) =>
    h("p", frameworkLink(id, name), h("small", ` ${id}`)),
  );
  return h("section.card", h("h1", "Nothing to show"), h("p", state.refusal.message), candidates);
}

function draw() {
  const shown = current();
  patch(document.querySelector("header"), header(shown.name, state));
  patch(document.querySelector("#notices"), notices(state));
  patch(main, content(shown));
  if (state.locked && !main.querySelector("form:focus-within")) main.querySelector("[type=password]").focus();
  main.classList.toggle("stale", Boolean(state.outage));
  document.title = `${main.querySelector("h1")?.textContent ?? "Dashboard"} · offergate`;
}

addEventListener("hashchange", () => {
  state = { ...state, name: null };
  draw();
  if (!state.locked) main.focus({ preventScroll: true });
  poll();
});
addEventListener("redraw", () => {
  draw();
  if (current().source !== requested) poll();
});
addEventListener("reload", poll);
document.addEventListener("visibilitychange", () => document.hidden || poll());
draw();
poll();
