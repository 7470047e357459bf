// The gate itself: its config, its standbys, and who depends on it.

import { h } from "./dom.js";
import { amount, amounts, counted, duration, moment, number, words } from "./format.js";
import { card, empty, facts, frameworkLink, link } from "./parts.js";
import { pagedTable, table } from "./table.js";

const frameworkColumn = { title: "Framework", cell: ({ id, name }) => frameworkLink(id, name) };

/** The status, which every page gets, has it all. */
export const load = () => null;

export function view(_data, query, status) {
  const { config, observed, drivers, awaited, unmeasured } = status;
  const would = (row) =>
    Object.entries(row.would)
      .map(([reason, count]) => `${words(reason)} ×${number(count)}`)
      .join(", ");
  const over = ({ whose, resource, limit, by, own_use }) =>
    h(
      "p",
      `${amount(resource, by)} ${resource} over ${amount(resource, limit)} (${whose}); it uses ${amount(resource, own_use)}`,
    );
  const victim = ({ framework, name, task, resources }) =>
    h("p", h("code", task), " of ", frameworkLink(framework, name), `, with ${amounts(resources)}`);
  const observedColumns = [
    frameworkColumn,
    { title: "Interventions left undone", kind: "wraps", cell: would },
    { title: "Over a limit", kind: "wraps", cell: (row) => row.over.map(over) },
    { title: "Would preempt", kind: "wraps", cell: (row) => row.would_preempt.map(victim) },
  ];
  const driverColumns = [frameworkColumn, { title: "Address", cell: (driver) => h("code", driver.pid) }];
  const fate = ({ removal }) =>
    removal ? `removed in ${duration(Math.max(0, removal - status.time))}` : "left to the master's failover timeout";
  const awaitedColumns = [
    frameworkColumn,
    { title: "Away for", cell: ({ since }) => duration(status.time - since) },
    { title: "If it stays away", kind: "prose", cell: fate },
  ];
  const unmeasuredColumns = [
    { title: "Agent", cell: (agent) => agent.hostname },
    { title: "Why", kind: "prose", cell: (agent) => agent.cause },
  ];
  const about = facts([
    ["Version", status.version],
    ["Ready", status.obstacle ? `no: ${status.obstacle}` : "yes"],
    ["Up for", duration(status.time - status.started)],
    ["Leading master", status.leader ?? "none"],
    ["Config file", config.file ? h("code", config.file) : "none"],
    ["Loaded", moment(config.loaded)],
    ["Policy", h("code", config.policy)],
  ]);
  const top = [
    h("div.title", h("h1", "Gate")),
    h("div.split", card("This gate", null, about), card("Election", null, peers(status))),
  ];
  const driversCard = card(
    "Drivers that depend on this gate",
    null,
    drivers.length ? table(driverColumns, drivers) : empty("None."),
  );
  if (!status.active) return [top, driversCard, empty("Only the active gate knows of frameworks and agents.")];
  const isCut = status.observed_frameworks > observed.length;
  return [
    top,
    card(
      "What enforcement would have done",
      status.left_undone > 0 && link("All in the log", "log", { observed: true }),
      isCut && h("p.aside", `These are the ${observed.length} most affected of ${number(status.observed_frameworks)}.`),
      observed.length ? pagedTable(observedColumns, observed, query) : empty(nothingObserved(status)),
    ),
    card("Frameworks that are awaited back", null, awaited.length ? table(awaitedColumns, awaited) : empty("None.")),
    driversCard,
    unmeasured.length > 0 &&
      card(
        `Agents whose real use cannot be measured: ${number(status.unmeasured_agents)}`,
        status.unmeasured_agents > unmeasured.length && h("small", `the first ${unmeasured.length}`),
        table(unmeasuredColumns, unmeasured),
      ),
  ];
}

function nothingObserved({ left_undone }) {
  if (!left_undone) return "The log has no decision that was left undone in observe mode.";
  return `The log has ${counted(left_undone, "decision")} left undone in observe mode, but none for a framework that is observed now.`;
}

function peers({ active, gates, config }) {
  if (!gates.length) return empty(active ? "This gate knows of no standby." : "This gate cannot see the election.");
  const columns = [
    { title: "Gate", cell: (peer) => peer.address },
    {
      title: "Role",
      cell: ({ active }) => (active ? h("span.badge.good", "active") : h("span.badge.quiet", "standby")),
    },
    { title: "Version", cell: (peer) => peer.version },
    {
      title: "Policy",
      cell: ({ policy }) => [h("code", policy), policy !== config.policy && h("span.tag", "differs")],
    },
  ];
  return table(columns, gates);
}
