// The orders about one framework.

import { confirmThen, menu, orderButton, send, sendAtOnce } from "./actions.js";
import { h } from "./dom.js";
import { counted } from "./format.js";

const PAUSES = { "10 minutes": 600, "1 hour": 3600, "8 hours": 28800, "until resumed": "" };
const ORDERS = { "until changed": "", "1 hour": 3600, "8 hours": 28800, "1 day": 86400 };

/** The orders that the gate refuses for a framework in this state. */
const IMPOSSIBLE = new Map([
  ["bypassing", ["Reclaim…", "Revive", "Pause…", "Priority…"]],
  ["disconnected", ["Reclaim…", "Revive"]],
]);

const lasting = (length) => (length.value ? { seconds: Number(length.value) } : {});

export function frameworkActions({ id, name, reason, priority, used }, status) {
  const path = (verb) => `frameworks/${encodeURIComponent(id)}/${verb}`;
  const about = (topic, isOver) => ({
    subject: `${topic} ${id}`,
    isUndone: ({ data }) => data?.framework?.id === id && isOver?.(data.framework),
  });
  const reclaim = () => {
    const effect = h("p", "A launch that is under way on one of them is lost. Running tasks stay.");
    const proceed = () => send(path("reclaim"), {}, about("reclaim"));
    confirmThen(proceed, "Reclaim", `Take back the offers of ${name}?`, effect);
  };
  const prioritise = () => {
    const value = h("input", { type: "number", step: 1, value: priority, placeholder: "that of its rule" });
    const length = menu(ORDERS);
    const proceed = () => {
      const given = value.value === "" ? null : value.valueAsNumber;
      const isOver = (framework) => given !== null && framework.priority !== given;
      return send(path("priority"), { priority: given, ...lasting(length) }, about("priority", isOver));
    };
    const effect = h("p", "In its group, a higher priority gets all that it wants first.");
    const fields = h("div.fields", h("label", "Priority", value), h("label", "How long", length));
    confirmThen(proceed, "Set", `Change the priority of ${name}?`, effect, fields);
  };
  const kill = () => {
    const effect = h("p", `This ends ${id} for good, and ${counted(used.tasks ?? 0, "task")} with it.`);
    confirmThen(() => send(path("kill"), {}, about("kill")), "Kill", `Kill ${name}?`, effect);
  };
  const pause = () => {
    const length = menu(PAUSES);
    const isOver = (framework) => !framework.paused;
    const proceed = () => send(path("pause"), lasting(length), about("pause", isOver));
    const effect = h("p", "It gets no offers meanwhile. Running tasks stay.");
    confirmThen(proceed, "Pause", `Pause ${name}?`, effect, h("div.fields", h("label", "How long", length)));
  };
  const atOnce = (verb, topic) => () => sendAtOnce(path(verb), about(topic));
  const button = (text, title, onclick) => {
    const disabled = IMPOSSIBLE.get(reason)?.includes(text);
    return orderButton(status, text, { title: disabled ? `Not while it is ${reason}` : title, disabled, onclick });
  };
  return h(
    "div.buttons",
    button("Reclaim…", "Take back the offers that it holds", reclaim),
    button("Revive", "Clear its filters, so that it sees what is free", atOnce("revive", "revive")),
    button("Pause…", "Show it no offers", pause),
    button("Resume", "End a pause", atOnce("resume", "pause")),
    button("Forgive", "Clear its strikes", atOnce("forgive", "forgive")),
    button("Priority…", "Move it ahead in its group", prioritise),
    button("Kill…", "Tear it down, with all its tasks", kill),
  );
}
