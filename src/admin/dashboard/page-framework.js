// One framework: why it stands where it does, who it is, and the actions.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { entryColumns, heldAtMaster, newestFirst, offerColumns, resourceTable } from "./columns.js";
import { h } from "./dom.js";
import { counted, duration, moment, number, weight, words } from "./format.js";
import { frameworkActions } from "./framework-actions.js";
import { preemptionCards, recordedUse, useCard } from "./framework-past.js";
import { card, empty, facts, frameworkLink, groupLink, link, pairs, ruleAt } from "./parts.js";
import { stateBadge } from "./reasons.js";
import { table } from "./table.js";

export const LOADS_BY = ["id"];

const MOST_ROWS = 10;
/** The gate lists no more. */
const MOST_COMMANDS = 200;

export async function load({ id = "" }) {
  const framework = await get(`frameworks/${encodeURIComponent(id)}`);
  const only = { framework: framework.id };
  const [history, log, kills] = await Promise.all([
    framework.finished ? [] : get("history", only),
    framework.log_entries > 0 ? get("log", { ...only, limit: 20 }) : [],
    framework.preempted_from.length > 0 ? get("log", { winner: framework.id, limit: MOST_ROWS }) : [],
  ]);
  return { framework, history, log, kills, use: !framework.finished && recordedUse(framework.id) };
}

function record({ framework, log, kills }) {
  const { id, name, reason, group, finished } = framework;
  const ending = facts([
    [finished.how === "unknown" ? "Last seen" : "Ended", moment(finished.ended)],
    ["Group", group && groupLink(group)],
  ]);
  return [
    h("div.title", h("h1", name || id), stateBadge(reason)),
    explanation(framework),
    h("div.split", card("Identity", null, identity(framework), ending), useCard(framework, { used: finished })),
    preemptionCards(framework, kills),
    decisionsCard(framework, log),
  ];
}

function decisionsCard({ id, log_entries }, log) {
  const { time, reason, action } = entryColumns;
  return card(
    "Decisions",
    log_entries > 0 && link("Its whole log", "log", { framework: id }),
    log.length ? table([time, reason, action], newestFirst(log)) : empty("The log has none."),
  );
}

function offersCard(framework) {
  const { id, offers, held_offers } = framework;
  const oldest = held_offers.slice(0, MOST_ROWS);
  const { age, agent, resources } = offerColumns(oldest);
  const elsewhere = heldAtMaster([framework]);
  return card(
    "Held offers",
    offers > MOST_ROWS && link(`All ${number(offers)}`, "offers", { framework: id }),
    elsewhere,
    oldest.length ? table([age, agent, resources], oldest) : !elsewhere.length && empty("It holds none."),
  );
}

function commandsCard({ commands }) {
  const cut = commands.length >= MOST_COMMANDS && `the latest ${MOST_COMMANDS}; `;
  return commands.length > 0 && card("Commands", h("small", cut, "secrets are masked"), commands.map(command));
}

function explanation(framework) {
  return h(
    "section.card.explanation",
    framework.explanation.map((sentence) => h("p", sentence)),
  );
}

export function view(data, _query, status) {
  const { framework, history, log, kills, use } = data;
  if (framework.finished) return record(data);
  const { id, name, reason, mode, paused, used, offered, limits, due, measured } = framework;
  return [
    h(
      "div.title",
      h("h1", name || id),
      stateBadge(reason),
      paused && reason !== "paused" && h("span.tag", "paused"),
      mode === "observe" && h("span.tag", "observed"),
      frameworkActions(framework, status),
    ),
    explanation(framework),
    preemptionCards(framework, kills),
    h(
      "div.split.wide-first",
      card("Share of the cluster", null, chart(history)),
      card(
        "Resources",
        null,
        resourceTable({
          Used: used,
          Measured: measured ?? {},
          Offered: offered,
          Due: due,
          Limit: limits,
          "User's limit": framework.user_limits,
        }),
        treatment(framework),
      ),
    ),
    h("div.split.wide-first", card("Identity", null, identity(framework)), timelineCard(framework)),
    useCard(framework, use),
    commandsCard(framework),
    offersCard(framework),
    decisionsCard(framework, log),
  ];
}

function treatment(framework) {
  const { rule, group, priority, strikes, preempted, waiting_seconds } = framework;
  const { run_seconds, idle_seconds, ends_in_seconds } = framework;
  if (framework.reason === "bypassing")
    return facts([
      ["Rule", "none holds for it"],
      ["Group", group && groupLink(group)],
    ]);
  return facts([
    ["Rule", rule ? ruleAt(rule) : "the defaults"],
    ["Group", group && groupLink(group)],
    ["Weight", weight(framework)],
    ["Priority", String(priority)],
    ["Has run for", run_seconds != null && duration(run_seconds)],
    ["Idle for", idle_seconds != null && duration(idle_seconds)],
    [framework.mode === "observe" ? "Would end in" : "Ends in", ends_in_seconds != null && duration(ends_in_seconds)],
    [
      "Paused",
      framework.paused && (framework.paused_until ? `until ${moment(framework.paused_until)}` : "until resumed"),
    ],
    ["Strikes", strikes],
    ["Lost to preemption", preempted > 0 && counted(preempted, "task")],
    ["Waiting", waiting_seconds != null && duration(waiting_seconds)],
  ]);
}

/** The address is the framework's own word, and any other scheme could run a script. */
function webLink(url) {
  return /^https?:\/\//i.test(url) ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, url) : url;
}

function parentTask({ framework, name, task, command, guess }) {
  const doubt = guess && h("span.tag", { title: "Only the host speaks for it" }, "a guess");
  return ["task ", h("code", task), " of ", frameworkLink(framework, name), doubt, command && h("pre", command)];
}

function identity(framework) {
  return facts([
    ["Id", h("code", framework.id)],
    ["Differs by", framework.distinction],
    ["User", framework.user],
    ["Principal", framework.principal],
    ["Roles", framework.roles.join(", ")],
    ["Labels", pairs(framework.labels)],
    ["Host", framework.hostname],
    ["Source", framework.source],
    ["Web UI", framework.webui_url && webLink(framework.webui_url)],
    ["Started", framework.started != null && moment(framework.started)],
    ["Launched by", framework.launched_by && parentTask(framework.launched_by)],
  ]);
}

function timelineCard({ timeline, subscribe_seconds }) {
  const step = ({ stage, time, detail }, index) =>
    h(
      "li",
      h("span", words(stage), detail && h("small", ` ${detail}`)),
      h("span.faint", index ? `+${duration(time - timeline[0].time)}` : moment(time)),
    );
  return card(
    "Registration",
    subscribe_seconds != null && h("small", `subscribed in ${duration(subscribe_seconds)}`),
    timeline.length ? h("ol.timeline", timeline.map(step)) : empty("This gate did not see it register."),
  );
}

function command({ kind, id, count, command, environment, labels }) {
  return h(
    "div.command",
    h("small", `${counted(count, kind)}${count > 1 ? ", such as" : ":"} ${id}`),
    h("pre", command),
    pairs({ ...labels, ...environment }),
  );
}
