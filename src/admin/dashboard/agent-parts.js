// What the list of agents and the page of one have in common.

import { h } from "./dom.js";
import { amounts, moment } from "./format.js";
import { frameworkLink, groupLink, listed } from "./parts.js";

export const STATES = {
  active: "good",
  disconnected: "bad",
  deactivated: "quiet",
  draining: "waits",
  drained: "quiet",
  recovering: "waits",
  unreachable: "bad",
};

export const badge = ({ state }) => h(`span.badge.${STATES[state] ?? "quiet"}`, state);
export const only = (agent) => agent.only && (agent.only.length ? listed(agent.only.map(groupLink)) : "nobody");
export const keeper = ({ framework, name }) => (framework ? frameworkLink(framework, name) : groupLink(name));

/** Every full agent strands some disk, which is no news. */
export function stranded(agent) {
  const pieces = Object.entries(agent.stranded).filter(([name, some]) => name !== "disk" && some > 0);
  return pieces.length > 0 && amounts(Object.fromEntries(pieces));
}

/** A window stays in the master's schedule once it has passed. */
export function maintenance({ maintenance: planned }, now) {
  if (!planned) return null;
  const { start, end } = planned;
  if (end !== null && end < now) return `was planned until ${moment(end)}`;
  return `planned from ${moment(start)}${end === null ? ", with no end" : ` to ${moment(end)}`}`;
}
