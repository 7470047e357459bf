// One agent: who may use it, what Mesos keeps on it, and what runs there.

import { badge, keeper, maintenance, only, stranded } from "./agent-parts.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { amount, amounts, counted, moment } from "./format.js";
import { card, empty, facts, frameworkLink, link, pairs, ruleAt } from "./parts.js";
import { pagedTable, table } from "./table.js";

export const LOADS_BY = ["id"];

export const load = ({ id = "" }) => get(`agents/${encodeURIComponent(id)}`);

const TENANTS = [
  { title: "Framework", cell: (row) => frameworkLink(row.id, row.name) },
  { title: "Used", kind: "wraps", cell: (row) => amounts(row.used) },
  { title: "Offered", kind: "wraps", cell: (row) => amounts(row.offered) },
];
const RESERVATIONS = [
  { title: "Role", kind: "wraps", cell: (row) => row.role },
  { title: "Resources", kind: "wraps", cell: (row) => amounts(row.resources) },
  {
    title: "Kind",
    kind: "wraps",
    cell: (row) => [row.dynamic ? "dynamic" : "static", row.principal && `, by ${row.principal}`],
  },
  { title: "Labels", kind: "wraps", cell: (row) => pairs(row.labels) },
];
const VOLUMES = [
  { title: "Volume", kind: "wraps", cell: (row) => h("code", row.id) },
  { title: "Role", kind: "wraps", cell: (row) => row.role },
  { title: "Size", kind: "number", cell: (row) => amount("disk", row.size) },
];
const TASKS = [
  {
    title: "Task",
    kind: "wraps",
    sort: (row) => row.id,
    cell: (row) => [h("code", row.id), row.kind !== "task" && h("span.tag", row.kind)],
  },
  { title: "Framework", sort: (row) => row.name, cell: (row) => frameworkLink(row.framework, row.name) },
  { title: "Resources", kind: "wraps", sort: (row) => row.resources.cpus ?? 0, cell: (row) => amounts(row.resources) },
  { title: "Started", sort: (row) => row.started, cell: (row) => moment(row.started) },
];

function offeredElsewhere({ offered_elsewhere: held }) {
  const holders = link("frameworks that go around the gate", "offers");
  return Object.values(held).some(Boolean) && h("p.faint", `of that, ${amounts(held)} to `, holders);
}

function about(agent, now) {
  const { id, attributes, rule, total, used, offered, free, earmarks } = agent;
  const withReserved = agent.reservations.length > 0 && h("p.faint", "with what is reserved and not in use");
  return facts([
    ["Id", h("code", id)],
    ["Attributes", pairs(attributes)],
    ["Maintenance", maintenance(agent, now)],
    ["Only for", only(agent)],
    ["Rule", rule && ruleAt(rule)],
    ["Total", amounts(total)],
    ["Used", amounts(used)],
    ["Offered", [amounts(offered), offeredElsewhere(agent)]],
    ["Free", agent.state === "active" ? [amounts(free), withReserved] : "nothing, while it is out of service"],
    ["Stranded", stranded(agent)],
    ["Empty since", agent.empty_since != null && moment(agent.empty_since)],
    ["Room kept", earmarks.map((earmark) => h("p", `${amounts(earmark.resources)} for `, keeper(earmark)))],
  ]);
}

/** All but the title. Without a `query` of its own, it has all tasks on one page. */
export function agentCards(agent, query, { time }) {
  const { access, frameworks, reservations, volumes, tasks } = agent;
  const isKnown = !["unreachable", "recovering"].includes(agent.state);
  const none = isKnown ? "None." : "The master does not know what runs there.";
  const count = h("small", counted(tasks.filter((task) => task.kind === "task").length, "task"));
  const list = () => (query ? pagedTable(TASKS, tasks, query) : table(TASKS, tasks));
  return [
    h(
      "section.card.explanation",
      access.map((sentence) => h("p", sentence)),
    ),
    h(
      "div.split",
      card(agent.hostname, null, about(agent, time)),
      card("Frameworks", null, frameworks.length ? table(TENANTS, frameworks) : empty(none)),
    ),
    reservations.length > 0 && card("Reservations", h("small", "in use or not"), table(RESERVATIONS, reservations)),
    volumes.length > 0 && card("Persistent volumes", null, table(VOLUMES, volumes)),
    card("Tasks", isKnown && count, tasks.length ? list() : empty(none)),
  ];
}

export function view(agent, query, status) {
  return [h("div.title", h("h1", agent.hostname), badge(agent)), agentCards(agent, query, status)];
}
