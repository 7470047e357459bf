// One framework: why it stands where it does, who it is, and the actions.

import { frameworkActions } from "./actions.js";
import { get } from "./api.js";
import { chart } from "./chart.js";
import { entryColumns, newestFirst, offerColumns, resourceTable } from "./columns.js";
import { h } from "./dom.js";
import { counted, duration, moment, weight, words } from "./format.js";
import { card, empty, facts, frameworkLink, groupLink, link, pairs, ruleAt } from "./parts.js";
import { stateBadge } from "./reasons.js";
import { pagedTable, table } from "./table.js";

export const LOADS_BY = ["id"];

export async function load({ id = "" }) {
  const framework = await get(`frameworks/${encodeURIComponent(id)}`);
  if (framework.finished) return { framework };
  const only = { framework: framework.id };
  const [history, log] = await Promise.all([get("history", only), get("log", { ...only, limit: 20 })]);
  return { framework, history, log };
}

function record(framework) {
  return [
    h("div.title", h("h1", framework.name || framework.id), stateBadge(framework.reason)),
    explanation(framework),
    card("Identity", null, identity(framework), facts([["Group", framework.group]])),
  ];
}

function explanation(framework) {
  return h(
    "section.card.explanation",
    framework.explanation.map((sentence) => h("p", sentence)),
  );
}

export function view({ framework, history, log }, query) {
  if (framework.finished) return record(framework);
  const { id, name, reason, mode, used, offered, limits, due, measured, commands, held_offers } = framework;
  const offer = offerColumns(held_offers);
  const { time, reason: why, action } = entryColumns;
  return [
    h(
      "div.title",
      h("h1", name || id),
      stateBadge(reason),
      mode === "observe" && h("span.tag", "observed"),
      frameworkActions(framework),
    ),
    explanation(framework),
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
    commands.length > 0 && card("Commands", h("small", "secrets are masked"), commands.map(command)),
    card(
      "Held offers",
      null,
      held_offers.length
        ? pagedTable([offer.age, offer.agent, offer.resources], held_offers, query, offer.age.title)
        : empty("It holds none."),
    ),
    card(
      "Decisions",
      link("Its whole log", "log", { framework: id }),
      log.length ? table([time, why, action], newestFirst(log)) : empty("None yet."),
    ),
  ];
}

function treatment(framework) {
  const { rule, group, priority, strikes, preempted, waiting_seconds } = framework;
  const { run_seconds, idle_seconds, ends_in_seconds } = framework;
  return facts([
    ["Rule", rule ? ruleAt(rule) : "the defaults"],
    ["Group", group && groupLink(group)],
    ["Weight", weight(framework)],
    ["Priority", String(priority)],
    ["Has run for", run_seconds != null && duration(run_seconds)],
    ["Idle for", idle_seconds != null && duration(idle_seconds)],
    [framework.mode === "observe" ? "Would end in" : "Ends in", ends_in_seconds != null && duration(ends_in_seconds)],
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
