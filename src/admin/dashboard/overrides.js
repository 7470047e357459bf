// Overrides of groups: listing them, and giving and cancelling one.

import { confirmThen, menu, orderButton, send } from "./actions.js";
import { h } from "./dom.js";
import { localZone, moment } from "./format.js";
import { card, empty, groupLink, timeField, timeIn } from "./parts.js";
import { table } from "./table.js";

const LENGTHS = { "1 hour": 3600, "8 hours": 28800, "1 day": 86400, "3 days": 259200, "1 week": 604800 };

const isPattern = (group) => /[*?[{]/.test(group);
const changesOf = ({ changes }) => Object.entries(changes).map(([key, value]) => `${key} ${value}`);
const asText = (field) => new Date(timeIn(field) * 1000).toISOString();

function about({ id }) {
  const isUndone = ({ data }) => data?.overrides?.every((override) => String(override.id) !== String(id));
  return { subject: `override ${id}`, isUndone };
}

function give(group = "") {
  const field = (placeholder, more = {}) => h("input", { placeholder, ...more });
  const fields = {
    group: field("", { value: group, required: true }),
    limits: field("such as cpus:40;mem:64GiB"),
    guarantees: field("such as cpus:16"),
    keep_free: field("such as cpus:4"),
    weight: field("such as 2", { type: "number", step: "any", min: 0.001 }),
    note: field("why"),
  };
  const start = timeField();
  const length = menu(LENGTHS);
  const end = timeField(null, (time) => length.toggleAttribute("disabled", time !== null));
  const proceed = () => {
    const given = Object.entries(fields).filter(([, input]) => input.value.trim());
    const body = Object.fromEntries(
      given.map(([key, input]) => [key, key === "weight" ? input.valueAsNumber : input.value]),
    );
    if (start.value) body.from = asText(start);
    if (end.value) body.until = asText(end);
    else body.seconds = Number(length.value);
    return send("overrides", body, about);
  };
  const labelled = (inputs) =>
    h(
      "div.fields",
      Object.entries(inputs).map(([key, input]) => h("label", key, input)),
    );
  confirmThen(
    proceed,
    "Override",
    "Change a group for a time?",
    h("p", "What you leave empty stays as it is."),
    labelled(fields),
    h("p", `It starts now, unless you give a start. Give a length or an end. Times are in ${localZone()}.`),
    labelled({ start, for: length, end }),
  );
}

function cancelButton(override, status) {
  if (override.id == null) return null;
  const sets = `It sets ${changesOf(override).join("; ")} for ${override.group}.`;
  const proceed = () => send(`overrides/${override.id}/cancel`, {}, about);
  const [question, effect] = override.in_force
    ? ["End this override now?", "Tasks over a lower limit run on until they end."]
    : ["End this override before it starts?", "Nothing changes now."];
  const onclick = () => confirmThen(proceed, "End it", question, h("p", `${sets} ${effect}`));
  return orderButton(status, "End…", { onclick });
}

function standing({ in_force, superseded, replaced, starts, ends, weekly }) {
  const exceptions = replaced.map(({ by, keys, only_for }) =>
    h("p.faint", `${by} replaces its ${keys.join(" and ")}`, only_for && ` for ${only_for}`),
  );
  if (superseded) return [h("span.badge.quiet", "replaced"), exceptions];
  if (!in_force && !starts) return h("span.badge.quiet", "over");
  if (!in_force) return [h("span.badge.waits", "scheduled"), weekly && h("p.faint", `next at ${moment(starts)}`)];
  const badge = h("span.badge.good", replaced.length ? "partly in force" : "in force");
  return [badge, weekly && ends && h("p.faint", `until ${moment(ends)}`), exceptions];
}

function when({ weekly, from, until }) {
  const parts = [weekly, from && `from ${moment(from)}`, until && `until ${moment(until)}`].filter(Boolean);
  return parts.map((part) => h("p", part));
}

/** For one `group`, they include those of the groups above it. */
export function overridesCard(overrides, status, group) {
  const depth = (name) => name.split("/").length;
  const whose = (row) => [
    isPattern(row.group) ? row.group : groupLink(row.group),
    group && depth(row.group) < depth(group) && h("p.faint", "above this group"),
  ];
  const origin = ({ id, actor, place, note }) => [
    h("p", place ?? `override ${id}, by ${actor}`),
    note && h("p.faint", note),
  ];
  const columns = [
    { title: "Group", kind: "wraps", cell: whose },
    { title: "Sets", kind: "wraps", cell: (row) => changesOf(row).map((change) => h("p", change)) },
    { title: "State", kind: "wraps", cell: standing },
    { title: "When", kind: "wraps", cell: when },
    { title: "From", kind: "wraps", cell: origin },
    { title: "Action", cell: (row) => cancelButton(row, status) },
  ];
  const add = orderButton(status, "Override…", { onclick: () => give(group) });
  const none = group ? "None holds or is scheduled, for it or for a group above it." : "None holds or is scheduled.";
  return card("Overrides", add, overrides.length ? table(columns, overrides) : empty(none));
}
