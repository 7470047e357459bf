// What each state of a framework means, the most worrying first.

import { h } from "./dom.js";
import { words } from "./format.js";

const STATES = new Map([
  ["penalised", ["bad", "It sat on offers, so it gets fewer for a while"]],
  ["usage_unknown", ["bad", "No offers until its usage is loaded"]],
  ["disconnected", ["bad", "Its stream has closed"]],
  ["paused", ["waits", "An operator paused it"]],
  ["subscribing", ["waits", "No master has accepted it yet"]],
  ["cluster_full", ["waits", "No agent has room for it"]],
  ["fragmented", ["waits", "Much is free, in pieces that its task does not fit"]],
  ["agents_inactive", ["waits", "The agents with room are out of service"]],
  ["yielding", ["waits", "Another framework has the better claim"]],
  ["queued", ["waits", "In line for a place in its group"]],
  ["below_min_offer", ["waits", "What is free is less than its min_offer"]],
  ["not_offered", ["waits", "The master does not offer it the agents with room"]],
  ["agent_kept", ["waits", "The free agents are kept for other groups"]],
  ["room_kept", ["waits", "What is free is kept for other groups"]],
  ["over_budget", ["capped", "Its group has spent its budget"]],
  ["group_at_limit", ["capped", "Its group has reached a limit"]],
  ["role_at_quota", ["capped", "Its role has reached its quota in Mesos"]],
  ["user_at_limit", ["capped", "Its user has reached a limit"]],
  ["at_limit", ["capped", "It has reached its own limit"]],
  ["max_offer", ["capped", "Its max_offer may be less than a task"]],
  ["receiving_offers", ["good", "Nothing is in its way"]],
  ["filtered", ["quiet", "It declined what is free"]],
  ["suppressed", ["quiet", "It asked for no offers"]],
  ["bypassing", ["quiet", "At the master, but not through the gate"]],
  ["finished", ["quiet", "The master has removed it"]],
]);
const USUAL_WAIT_SECONDS = 10;
/** These also hold for a framework that has all it wants. */
const LACK_OF_ROOM = ["cluster_full", "fragmented"];
const ORDER = [...STATES.keys()];
export const NOTABLE = new Set([
  "hoarding",
  "late_accept",
  "overreach",
  "over_limit",
  "over_budget",
  "budget_low",
  "preempted",
  "preemption_failed",
  "hidden",
  "not_returned",
  "ending_soon",
  "ended",
]);

export const rank = (reason) => ORDER.indexOf(reason);
export const meaning = (reason) => STATES.get(reason)?.[1] ?? "";
const tone = (reason) => STATES.get(reason)?.[0] ?? "quiet";

/** Whether something stands in its way. A short wait between offers is no news. */
export function isWaiting({ reason, waiting_seconds }) {
  if (LACK_OF_ROOM.includes(reason)) return Number.isFinite(waiting_seconds);
  return waiting_seconds > USUAL_WAIT_SECONDS || ["bad", "waits", "capped"].includes(tone(reason));
}

export function stateBadge(reason) {
  return h(`span.badge.${tone(reason)}`, { title: meaning(reason) }, words(reason));
}

export function decisionBadge(reason) {
  return h(`span.badge.${NOTABLE.has(reason) ? "bad" : "quiet"}`, words(reason));
}
