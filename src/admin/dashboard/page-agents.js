// The agents, searched and paged by the gate, since there may be tens of thousands.

import { get } from "./api.js";
import { h } from "./dom.js";
import { amount, amounts, counted, moment, resourcesOf } from "./format.js";
import { card, choice, empty, facts, frameworkLink, groupLink, link, pairs, ruleAt, searchBox } from "./parts.js";
import { refine } from "./route.js";
import { PAGE_SIZE, pageOf, pager, table } from "./table.js";

export const LOADS_BY = ["search", "state", "page"];

const STATES = {
  active: "good",
  disconnected: "bad",
  deactivated: "quiet",
  draining: "waits",
  drained: "quiet",
  recovering: "waits",
  unreachable: "bad",
};

/** One more than a page shows whether there is another. */
export function load(query) {
  const state = query.state in STATES && query.state;
  return get("agents", { search: query.search, state, offset: (pageOf(query) - 1) * PAGE_SIZE, limit: PAGE_SIZE + 1 });
}

const badge = ({ state }) => h(`span.badge.${STATES[state] ?? "quiet"}`, state);
const listed = (items) => items.map((item, index) => [index > 0 && ", ", item]);
const only = (agent) => agent.only && (agent.only.length ? listed(agent.only.map(groupLink)) : "nobody");
const keeper = ({ framework, name }) => (framework ? frameworkLink(framework, name) : groupLink(name));

/** Every full agent strands some disk, which is no news. */
function stranded(agent) {
  const pieces = Object.entries(agent.stranded).filter(([name, some]) => name !== "disk" && some > 0);
  return pieces.length > 0 && amounts(Object.fromEntries(pieces));
}

function details(agent) {
  const { id, hostname, attributes, rule, total, used, offered, free, frameworks, earmarks } = agent;
  const about = facts([
    ["Id", h("code", id)],
    ["Attributes", pairs(attributes)],
    ["Only for", only(agent)],
    ["Rule", rule ? ruleAt(rule) : "none, so anyone may use it"],
    ["Total", amounts(total)],
    ["Used", amounts(used)],
    ["Offered", amounts(offered)],
    ["Free", amounts(free)],
    ["Stranded", stranded(agent)],
    ["Empty since", agent.empty_since != null && moment(agent.empty_since)],
    ["Room kept", earmarks.map((earmark) => h("p", `${amounts(earmark.resources)} for `, keeper(earmark)))],
  ]);
  const tenants = [
    { title: "Framework", cell: (row) => frameworkLink(row.id, row.name) },
    { title: "Used", cell: (row) => amounts(row.used) },
    { title: "Offered", cell: (row) => amounts(row.offered) },
  ];
  return h(
    "div.split",
    card(hostname, badge(agent), about),
    card("Frameworks", null, frameworks.length ? table(tenants, frameworks) : empty("None.")),
  );
}

export function view(loaded, query, { cluster }) {
  const [agents, page] = [loaded.slice(0, PAGE_SIZE), pageOf(query)];
  const free = (name) => ({
    title: `Free ${name}`,
    kind: "number",
    cell: (agent) => name in agent.total && amount(name, agent.free[name] ?? 0, agent.total[name]),
  });
  const columns = [
    { title: "Agent", cell: ({ id, hostname }) => link(hostname, "agents", { search: id }) },
    { title: "State", cell: badge },
    ...resourcesOf(cluster.total).map(free),
    { title: "Offered cpus", kind: "number", cell: ({ offered }) => offered.cpus > 0 && amount("cpus", offered.cpus) },
    { title: "Stranded", cell: stranded },
    { title: "Frameworks", kind: "number", cell: ({ frameworks }) => frameworks.length },
    { title: "Only for", cell: only },
    { title: "Room kept for", cell: ({ earmarks }) => listed(earmarks.map(keeper)) },
  ];
  const states = [["", "Any state"], ...Object.keys(STATES).map((state) => [state, state])];
  const hasMore = loaded.length > PAGE_SIZE;
  return [
    h("div.title", h("h1", "Agents"), h("span.faint", `${counted(cluster.agents, "agent")} at the master`)),
    h(
      "section.card",
      { "data-key": "agents" },
      h(
        "div.filters",
        searchBox("Search hostname, id or attribute", query.search, (search) => refine({ search })),
        choice("State", states, query.state, (state) => refine({ state })),
      ),
      agents.length ? table(columns, agents) : empty("None matches."),
      (page > 1 || hasMore) && pager(page, page + Number(hasMore), `Page ${page}`),
    ),
    query.search && loaded.length === 1 && details(agents[0]),
  ];
}
