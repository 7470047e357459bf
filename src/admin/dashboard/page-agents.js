// The agents, searched and paged by the gate, since there may be tens of thousands.

import { badge, keeper, maintenance, only, STATES, stranded } from "./agent-parts.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { amount, counted, resourcesOf } from "./format.js";
import { agentCards, load as loadAgent } from "./page-agent.js";
import { agentLink, choice, listed, searchBox } from "./parts.js";
import { refine } from "./route.js";
import { pageOf, pageQuery, servedTable, withoutEmpty } from "./table.js";

export const LOADS_BY = ["search", "state", "page"];

/** The only one that a search finds is shown in full. */
export async function load(query) {
  const state = query.state in STATES && query.state;
  const agents = await get("agents", { search: query.search, state, ...pageQuery(query) });
  const isTheOne = query.search && agents.length === 1 && pageOf(query) === 1;
  return { agents, found: isTheOne && (await loadAgent(agents[0])) };
}

const roles = ({ reservations }) => [...new Set(reservations.map((reservation) => reservation.role))].join(", ");

export function view({ agents, found }, query, status) {
  const { cluster, time } = status;
  const free = (name) => ({
    title: `Free ${name}`,
    kind: "number",
    cell: (agent) => name in agent.total && amount(name, agent.free[name] ?? 0, agent.total[name]),
  });
  const notes = [
    { title: "Stranded", kind: "wraps", cell: stranded },
    { title: "Reserved for", kind: "wraps", cell: roles },
    { title: "Only for", kind: "wraps", cell: only },
    { title: "Room kept for", kind: "wraps", cell: ({ earmarks }) => listed(earmarks.map(keeper)) },
    { title: "Maintenance", kind: "wraps", cell: (agent) => maintenance(agent, time) },
  ];
  const columns = [
    { title: "Agent", cell: ({ id, hostname }) => agentLink(id, hostname) },
    { title: "State", cell: badge },
    ...resourcesOf(cluster.total).map(free),
    { title: "Offered cpus", kind: "number", cell: ({ offered }) => offered.cpus > 0 && amount("cpus", offered.cpus) },
    { title: "Frameworks", kind: "number", cell: ({ frameworks }) => frameworks.length },
    ...withoutEmpty(notes, agents),
  ];
  const states = [["", "Any state"], ...Object.keys(STATES).map((state) => [state, state])];
  const none = query.search || query.state ? "None matches." : "The gate knows of no agent.";
  return [
    h("div.title", h("h1", "Agents"), h("span.faint", `${counted(cluster.agents, "agent")} at the master`)),
    h(
      "section.card",
      { "data-key": "agents" },
      h(
        "div.filters",
        searchBox("Search hostname, id, attribute or role", query.search, (search) => refine({ search })),
        choice("State", states, query.state, (state) => refine({ state })),
      ),
      servedTable(columns, agents, query, none),
    ),
    found && agentCards(found, null, status),
  ];
}
