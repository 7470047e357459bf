// Overrides of groups: listing them, and giving and cancelling one.

import { confirmThen, send } from "./actions.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { card, empty } from "./parts.js";
import { table } from "./table.js";

const LENGTHS = { "1 hour": 3600, "8 hours": 28800, "1 day": 86400, "3 days": 259200, "1 week": 604800 };

const changesOf = ({ changes }) =>
  Object.entries(changes)
    .map(([key, value]) => `${key} ${value}`)
    .join("; ");

function give(group = "") {
  const field = (placeholder, more = {}) => h("input", { placeholder, ...more });
  const fields = {
    group: field("", { value: group, required: true }),
    limits: field("cpus:40;mem:64GiB"),
    guarantees: field("cpus:16"),
    keep_free: field("cpus:4"),
    weight: field("2", { type: "number", step: "any", min: 0.001 }),
    note: field("why"),
  };
  const length = h(
    "select",
    Object.entries(LENGTHS).map(([text, value]) => h("option", { value }, text)),
  );
  const proceed = () => {
    const given = Object.entries(fields).filter(([, input]) => input.value.trim());
    const values = given.map(([key, input]) => [key, key === "weight" ? input.valueAsNumber : input.value]);
    return send("overrides", { ...Object.fromEntries(values), seconds: Number(length.value) });
  };
  const labelled = Object.entries({ ...fields, for: length }).map(([key, input]) => h("label", key, input));
  confirmThen(
    proceed,
    "Override",
    "Change a group for a time?",
    h("p", "What you leave empty stays as it is."),
    h("div.fields", labelled),
  );
}

function cancelButton(override) {
  const effect = h(
    "p",
    `It sets ${changesOf(override)} for ${override.group}. Tasks over a lower limit run on until they end.`,
  );
  const onclick = () =>
    confirmThen(() => send(`overrides/${override.id}/cancel`), "End it", "End this override now?", effect);
  return override.id != null && h("button", { type: "button", onclick }, "End…");
}

export function overridesCard(overrides, group) {
  const state = ({ in_force, ends }) =>
    in_force
      ? h("span.badge.good", ends ? `until ${moment(ends)}` : "in force")
      : h("span.badge.quiet", "not in force");
  const columns = [
    { title: "Group", cell: (row) => row.group },
    { title: "Sets", kind: "prose", cell: changesOf },
    { title: "When", kind: "prose", cell: (row) => row.when },
    { title: "State", cell: state },
    { title: "From", cell: (row) => row.actor ?? row.place },
    { title: "Note", kind: "prose", cell: (row) => row.note },
    { title: "Action", cell: cancelButton },
  ];
  const add = h("button", { type: "button", onclick: () => give(group) }, "Override…");
  return card("Overrides", add, overrides.length ? table(columns, overrides) : empty("None."));
}
