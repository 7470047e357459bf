// Polls the gate for what the present page needs, and draws it.
//
// A page exports `load(query)`, `view(data, query, status)` and, if `load` reads the query, `LOADS_BY`.
// One that is dear to load exports a longer `POLL_MS`. The status is polled apart, so no page hides an outage.

import { dropOutdatedOutcomes } from "./actions.js";
import { get, hasToken, Refusal } from "./api.js";
import { h } from "./dom.js";
import { header, notices } from "./frame.js";
import * as agent from "./page-agent.js";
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
import { changePlace, restorePlace } from "./place.js";
import { POLL_MS, poller } from "./polling.js";
import { route } from "./route.js";
import { tokenPrompt } from "./token.js";

const PAGES = new Map(
  Object.entries({ agent, agents, framework, frameworks, gate, group, groups, log, offers, overview, usage }),
);
/** A gate that takes longer than this to tell its status is not called live. */
const SLOW_MS = 3000;
const main = document.querySelector("main");

/** The last `status`, with what has kept a newer one away: `outage`, `denial`, `isSlow`, `isLocked`, `wasRefused`. */
let link = {};
/** The page's `name` and `source`, with its `data` or `refusal`, their `time`, and the `failure` to get newer ones. */
let loaded = {};
let requested;
let slowTimer;

function current() {
  const { page: asked, query } = route();
  const name = PAGES.has(asked) ? asked : "overview";
  const page = PAGES.get(name);
  return { name, page, query, source: JSON.stringify([name, page.LOADS_BY?.map((field) => query[field])]) };
}

function askForStatus() {
  slowTimer ??= setTimeout(() => {
    link = { ...link, isSlow: true };
    draw();
  }, SLOW_MS);
  return get("status");
}

function takeStatus({ value: status, error }) {
  clearTimeout(slowTimer);
  slowTimer = null;
  const wasAway = link.outage || link.isLocked || link.denial;
  if (error?.status === 401) {
    link = { isLocked: true, wasRefused: hasToken() };
    loaded = {};
  } else if (error?.status === 403) {
    link = { denial: error.message };
  } else if (error) {
    link = { status: link.status, isLocked: link.isLocked, outage: error.message };
  } else {
    link = { status };
    dropOutdatedOutcomes({ status });
    if (wasAway) pollPage();
  }
  drawSoon();
  return error?.status === 401 ? null : POLL_MS;
}

function askForPage() {
  const { page, query, source } = current();
  requested = source;
  return Promise.resolve(page.load(query));
}

function takePage({ value: data, error }) {
  const { name, page } = current();
  const isAnswered = !error || (error instanceof Refusal && error.status !== 401);
  if (isAnswered) {
    loaded = { name, source: requested, data, refusal: error, time: link.status?.time };
    dropOutdatedOutcomes({ data });
  } else {
    loaded = { ...loaded, failure: error.status === 401 ? null : error.message };
    if (!link.outage && !link.isLocked) pollStatus();
  }
  drawSoon();
  if (error?.status === 401) return null;
  return error ? POLL_MS : (page.POLL_MS ?? POLL_MS);
}

const pollStatus = poller(askForStatus, takeStatus);
const pollPage = poller(askForPage, takePage);

function pollAll() {
  link = { ...link, wasRefused: false };
  pollStatus();
  pollPage();
}

const isShown = (name) => Boolean(link.status) && loaded.name === name;

function content({ name, page, query }) {
  if (link.isLocked) return tokenPrompt(link.wasRefused);
  if (link.denial) return h("section.card", h("h1", "Nothing to show"), h("p", `The gate refuses: ${link.denial}.`));
  if (!isShown(name))
    return empty(link.outage || loaded.failure ? "Nothing to show until the gate answers." : "Loading…");
  if (!loaded.refusal) return page.view(loaded.data, query, link.status);
  const candidates = loaded.refusal.candidates.map(({ id, name }) =>
    h("p", frameworkLink(id, name), h("small", ` ${id}`)),
  );
  return h("section.card", h("h1", "Nothing to show"), h("p", loaded.refusal.message), candidates);
}

/** A page that cannot be drawn must not end the polls. */
const drawSoon = () => queueMicrotask(draw);

function draw() {
  const shown = current();
  const state = { ...link, failure: loaded.failure, time: loaded.time ?? link.status?.time };
  patch(document.querySelector("header"), header(shown.name, state));
  patch(document.querySelector("#notices"), notices(state));
  patch(main, content(shown));
  if (link.isLocked && !main.querySelector("form:focus-within")) main.querySelector("[type=password]").focus();
  main.classList.toggle("stale", Boolean(link.outage || loaded.failure) && !link.isLocked);
  main.ariaBusy = isShown(shown.name) && loaded.source !== shown.source;
  document.title = `${main.querySelector("h1")?.textContent ?? "Dashboard"} · offergate`;
  if (isShown(shown.name)) restorePlace();
}

addEventListener("hashchange", () => {
  changePlace();
  loaded = {};
  draw();
  if (link.isLocked) return;
  main.focus({ preventScroll: true });
  pollPage();
});
addEventListener("redraw", () => {
  draw();
  if (current().source !== requested) pollPage();
});
addEventListener("reload", pollAll);
document.addEventListener("visibilitychange", () => document.hidden || pollAll());
draw();
pollAll();
