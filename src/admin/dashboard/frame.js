// What surrounds every page: navigation, the mode switch and notices.

import { modeSwitch } from "./actions.js";
import { h } from "./dom.js";
import { counted, moment } from "./format.js";
import { href } from "./route.js";
import { signOut } from "./token.js";

const TABS = {
  overview: "Overview",
  frameworks: "Frameworks",
  groups: "Groups",
  agents: "Agents",
  offers: "Offers",
  usage: "Usage",
  log: "Log",
  gate: "Gate",
};

function pulse({ status, outage, isSlow }) {
  if (outage) return h("span.badge.bad", "offline");
  if (isSlow) return h("span.badge.waits", "no answer yet");
  return status.active ? h("span.badge.good", "live") : h("span.badge.waits", "standby");
}

function signedIn(token) {
  return h(
    "span.account",
    h("span", "Signed in as ", h("b", token.name, token.may === "read" && ", which may only read")),
    h("button", { type: "button", onclick: signOut }, "Sign out"),
  );
}

function modeInForce({ mode, mode_in_force, mode_unknown, rules_in_other_mode }) {
  if (mode_unknown) return h("span.mode.quiet", h("strong", "Mode unknown"), " since no active gate has told this one");
  const source = mode === "config" ? "by the config" : "by the emergency switch";
  const others = rules_in_other_mode > 0 && `, but not for ${counted(rules_in_other_mode, "rule")}`;
  const [tone, doing] = mode_in_force === "enforce" ? ["good", "Enforcing"] : ["waits", "Only observing"];
  return h(`span.mode.${tone}`, h("strong", doing), ` ${source}`, others);
}

export function header(page, state) {
  const { status, outage } = state;
  const tabs = Object.entries(TABS).map(([name, text]) =>
    h("a", { href: href(name), "aria-current": [page, `${page}s`].includes(name) && "page" }, text),
  );
  return [
    h("span.brand", h("img", { src: "icon.svg", alt: "" }), "offergate"),
    h("nav.tabs", { "aria-label": "Main" }, tabs),
    status && pulse(state),
    status && !outage && modeInForce(status),
    status?.active && !outage && modeSwitch(status),
    status?.token && signedIn(status.token),
  ];
}

export const notice = (tone, title, ...text) => h(`div.notice.${tone}`, h("strong", title), " ", text);

export function notices({ status, outage, failure, time }) {
  const age = time && `This is how things stood at ${moment(time)}. `;
  if (outage) return notice("bad", "The gate is unreachable.", age, `Trying again (${outage}).`);
  if (!status) return [];
  const { config, mode, obstacle, unsaved, warnings } = status;
  return [
    failure && notice("bad", "This page could not be loaded.", age, `Trying again (${failure}).`),
    obstacle && notice("waits", "Not ready:", obstacle),
    config.error &&
      notice("bad", "A saved file is not in force.", "Its last good text is, if it has one.", h("pre", config.error)),
    config.warnings.length > 0 && notice("waits", "The config has warnings.", h("pre", config.warnings.join("\n"))),
    mode !== "config" &&
      notice(
        "waits",
        `The mode switch is on ${mode}.`,
        "It overrides the config file.",
        status.active && unsaved && ` Warning: ${unsaved}.`,
      ),
    warnings.map((warning) => notice("waits", "Warning:", warning)),
  ];
}
