// Stepping in: asks first where an order hurts, and shows the gate's answer for as long as that is true.

import { post, Refusal } from "./api.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { reload } from "./route.js";

const OUTCOME_MS = 8000;
const MOST_OUTCOMES = 5;
const MODES = {
  config: ["As configured", "Return to the configured modes?", "Each framework gets the mode that its rule gives it."],
  observe: ["Observe", "Stop enforcing for all frameworks?", "No cap, share or deadline holds until you switch back."],
  enforce: ["Enforce", "Enforce for all frameworks?", "This includes those that the config file only observes."],
};

/** Those on the screen, each with its `element`, and the `subject` and `isUndone` of its order. */
let outcomes = [];

function dropOutcomes(isOver) {
  for (const outcome of outcomes.filter(isOver)) outcome.element.remove();
  outcomes = outcomes.filter(({ element }) => element.isConnected);
}

/** Each order starts the polls anew, so what has just been `polled` is newer than any outcome. */
export const dropOutdatedOutcomes = (polled) => dropOutcomes(({ isUndone }) => isUndone?.(polled));

/**
 * An error or a warning stays until it is dismissed, until there is news of the same `subject`,
 * or until `isUndone` finds in a newly polled `{ status }` or `{ data }` that its order no longer holds.
 */
export function report(tone, text, { subject = text, isUndone } = {}) {
  const dismiss = () => dropOutcomes((old) => old === outcome);
  const lasting = tone && [
    h("time", moment(Date.now() / 1000)),
    h("button", { type: "button", onclick: dismiss }, "Dismiss"),
  ];
  const outcome = { element: h(tone ? `p.${tone}` : "p.passing", text, lasting), subject, isUndone };
  dropOutcomes((old) => old.subject === subject || old.element.matches(".passing"));
  dropOutcomes((_, index) => index <= outcomes.length - MOST_OUTCOMES);
  document.querySelector("#outcome").append(outcome.element);
  outcomes.push(outcome);
  if (!tone) setTimeout(dismiss, OUTCOME_MS);
}

function describeFailure(error) {
  return error instanceof Refusal ? error.message : "The gate did not answer. Check whether this took effect.";
}

/** Throws unless the gate has carried the order out. `about` is as for `report`, or makes that of the answer. */
export async function send(path, body, about) {
  const done = await post(path, body).finally(reload);
  const text = done.warning ? `${done.message}. Warning: ${done.warning}.` : done.message;
  report(done.warning && "waits", text, typeof about === "function" ? about(done) : about);
}

/** For an order that has no dialog to show its refusal in. */
export function sendAtOnce(path, about) {
  return send(path, {}, about).catch((error) => report("bad", describeFailure(error), { subject: about.subject }));
}

/** The dialog stays, with all that was typed, until `proceed` has succeeded. */
export function confirmThen(proceed, verb, question, ...details) {
  const dialog = document.querySelector("dialog");
  const cancel = h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Cancel");
  const confirm = h("button.primary", verb);
  const refusal = h("p.error", { role: "alert" });
  const isOpen = () => dialog.open && confirm.isConnected;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (confirm.ariaDisabled === "true") return;
    confirm.ariaDisabled = true;
    refusal.textContent = "";
    try {
      await proceed();
      if (isOpen()) dialog.close();
    } catch (error) {
      if (isOpen()) refusal.textContent = describeFailure(error);
      else report("bad", describeFailure(error));
    }
    confirm.ariaDisabled = false;
  };
  const title = h("h2", { id: "question" }, question);
  dialog.replaceChildren(h("form", { onsubmit }, title, details, refusal, h("div.buttons", cancel, confirm)));
  dialog.showModal();
}

/** A menu of `{ text: value }` for a dialog. */
export function menu(options) {
  const list = Object.entries(options).map(([text, value]) => h("option", { value }, text));
  return h("select", list);
}

/** It is disabled for a token that may only read. */
export function orderButton({ token }, text, properties) {
  const refused = token?.may === "read" && { disabled: true, title: `The token "${token.name}" may only read` };
  return h("button", { type: "button", ...properties, ...refused }, text);
}

export function modeSwitch(status) {
  const buttons = Object.entries(MODES).map(([mode, [text, question, effect]]) => {
    const isUndone = (polled) => polled.status && polled.status.mode !== mode;
    const proceed = () => send("mode", { mode }, { subject: "mode", isUndone });
    const onclick = () => mode !== status.mode && confirmThen(proceed, "Switch", question, h("p", effect));
    return orderButton(status, text, { "aria-pressed": String(mode === status.mode), onclick });
  });
  return h("div.switch", { role: "group", "aria-label": "Mode" }, buttons);
}
