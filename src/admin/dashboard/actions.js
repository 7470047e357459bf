// Stepping in: asks first where an action hurts, and shows the gate's answer.

import { post, Refusal } from "./api.js";
import { h } from "./dom.js";
import { counted } from "./format.js";
import { reload } from "./route.js";

const OUTCOME_MS = 8000;
const MOST_OUTCOMES = 5;
const PAUSES = { "10 minutes": 600, "1 hour": 3600, "8 hours": 28800, "until resumed": "" };
const ORDERS = { "until changed": "", "1 hour": 3600, "8 hours": 28800, "1 day": 86400 };
const MODES = {
  config: ["As configured", "Return to the configured modes?", "Each framework gets the mode that its rule gives it."],
  observe: ["Observe", "Stop enforcing for all frameworks?", "No cap, share or deadline holds until you switch back."],
  enforce: ["Enforce", "Enforce for all frameworks?", "This includes those that the config file only observes."],
};

function choice(options) {
  const list = Object.entries(options).map(([text, value]) => h("option", { value }, text));
  return h("select", list);
}

function describeFailure(error) {
  return error instanceof Refusal ? error.message : "The gate did not answer. Check whether this took effect.";
}

/** An error or a warning stays until it is dismissed, whatever comes after it. */
export function report(tone, text) {
  const dismiss = tone && h("button", { type: "button", onclick: () => outcome.remove() }, "Dismiss");
  const outcome = h(tone ? `p.${tone}` : "p.passing", text, dismiss);
  const place = document.querySelector("#outcome");
  const lasting = [...place.children].filter((old) => !old.matches(".passing") && !old.isEqualNode(outcome));
  place.replaceChildren(...lasting.slice(1 - MOST_OUTCOMES), outcome);
  if (!tone) setTimeout(() => outcome.remove(), OUTCOME_MS);
}

export async function send(path, body = {}) {
  await post(path, body).then(
    ({ message, warning }) => (warning ? report("waits", `${message}. Warning: ${warning}.`) : report(null, message)),
    (error) => report("bad", describeFailure(error)),
  );
  reload();
}

export function confirmThen(proceed, verb, question, ...details) {
  const dialog = document.querySelector("dialog");
  const cancel = h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Cancel");
  const buttons = h("div.buttons", cancel, h("button.primary", verb));
  const onsubmit = () => void proceed();
  dialog.replaceChildren(
    h("form", { method: "dialog", onsubmit }, h("h2", { id: "question" }, question), details, buttons),
  );
  dialog.showModal();
}

export function frameworkActions({ id, name, priority, used }) {
  const act = (verb, body) => send(`frameworks/${encodeURIComponent(id)}/${verb}`, body);
  const reclaim = () => {
    const effect = h("p", "A launch that is under way on one of them is lost. Running tasks stay.");
    confirmThen(() => act("reclaim"), "Reclaim", `Take back the offers of ${name}?`, effect);
  };
  const prioritise = () => {
    const value = h("input", { type: "number", step: 1, value: priority, placeholder: "that of its rule" });
    const length = choice(ORDERS);
    const until = () => (length.value ? { seconds: Number(length.value) } : {});
    const proceed = () => act("priority", { priority: value.value === "" ? null : value.valueAsNumber, ...until() });
    const effect = h("p", "In its group, a higher priority gets all that it wants first.");
    const fields = [h("label", "Priority ", value), h("label", "How long ", length)];
    confirmThen(proceed, "Set", `Change the priority of ${name}?`, effect, ...fields);
  };
  const kill = () => {
    const effect = h("p", `This ends ${id} for good, and ${counted(used.tasks ?? 0, "task")} with it.`);
    confirmThen(() => act("kill"), "Kill", `Kill ${name}?`, effect);
  };
  const pause = () => {
    const length = choice(PAUSES);
    const proceed = () => act("pause", length.value ? { seconds: Number(length.value) } : {});
    const effect = h("p", "It gets no offers meanwhile. Running tasks stay.");
    confirmThen(proceed, "Pause", `Pause ${name}?`, effect, h("label", "How long ", length));
  };
  const button = (text, title, onclick) => h("button", { type: "button", title, onclick }, text);
  return h(
    "div.buttons",
    button("Reclaim…", "Take back the offers that it holds", reclaim),
    button("Revive", "Clear its filters, so that it sees what is free", () => act("revive")),
    button("Pause…", "Show it no offers", pause),
    button("Resume", "End a pause", () => act("resume")),
    button("Forgive", "Clear its strikes", () => act("forgive")),
    button("Priority…", "Move it ahead in its group", prioritise),
    button("Kill…", "Tear it down, with all its tasks", kill),
  );
}

export function modeSwitch(current) {
  const buttons = Object.entries(MODES).map(([mode, [text, question, effect]]) => {
    const onclick = () =>
      mode !== current && confirmThen(() => send("mode", { mode }), "Switch", question, h("p", effect));
    return h("button", { type: "button", "aria-pressed": String(mode === current), onclick }, text);
  });
  return h("div.switch", { role: "group", "aria-label": "Mode" }, buttons);
}
