// Small pieces that several pages use.

import { h, present } from "./dom.js";
import { href, refine } from "./route.js";

export function card(title, aside, ...content) {
  return h("section.card", { "data-key": title }, h("div.heading", h("h2", title), aside), content);
}

export const empty = (text) => h("p.empty", text);
export const link = (text, page, query) => h("a", { href: href(page, query) }, text);
export const groupLink = (name) => h("a.group", { href: href("group", { name }) }, name);
export const agentLink = (id, hostname) => h("a.name", { href: href("agent", { id }) }, hostname);
export const listed = (items) => items.map((item, index) => [index > 0 && ", ", item]);
export const pairs = (map) => Object.entries(map).map(([name, value]) => h("code.pair", `${name}=${value}`));
export const ruleAt = ({ matches, file, line }) => [h("code", matches), h("p.faint", `${file ?? "line"}:${line}`)];

export function frameworkLink(id, name) {
  return h("a.name", { href: href("framework", { id }), title: `${name ?? ""}\n${id}` }, name || id);
}

/** A list of `[term, value]`, without those that have no value. */
export function facts(terms) {
  const known = terms.filter(([, value]) => present(value).length > 0);
  return h(
    "dl.facts",
    known.map(([term, value]) => h("div", { "data-key": term }, h("dt", term), h("dd", value))),
  );
}

/** The labels along one side of a chart. */
export function axis(kind, texts) {
  return h(
    `div.axis.${kind}`,
    texts.map((text) => h("span", text)),
  );
}

/** A labelled menu of `[value, text]`. */
export function choice(label, options, chosen, choose) {
  const items = options.map(([value, text]) => h("option", { value }, text));
  const menu = h("select", { "aria-label": label, onchange: (event) => choose(event.target.value) }, items);
  menu.value = chosen ?? "";
  return menu;
}

/** A field for a local date and time. `time` and what `choose` gets are in seconds since 1970, or missing. */
export function timeField(time, choose) {
  const date = new Date(time * 1000);
  const local = new Date(date - date.getTimezoneOffset() * 60_000).toJSON();
  const onchange = (event) => choose?.(timeIn(event.target));
  return h("input", {
    type: "datetime-local",
    max: "9999-12-31T23:59",
    value: (time && local?.slice(0, 16)) || "",
    onchange,
  });
}

export const timeIn = (field) => (field.value ? new Date(field.value).getTime() / 1000 : null);

/** Shows that the `filter` of the address is on, and takes it off. */
export function onlyButton(filter, text) {
  return h(
    "button.chip",
    { type: "button", title: "Show all", onclick: () => refine({ [filter]: null }) },
    `✕ Only ${text}`,
  );
}

export function searchBox(label, text, search) {
  const oninput = (event) => search(event.target.value);
  return h("input", { type: "search", "aria-label": label, placeholder: label, value: text ?? "", oninput });
}

/** Whether each word of the search is in one of the texts. */
export function matches(search, texts) {
  if (!search) return true;
  const all = texts.join(" ").toLowerCase();
  return search.split(/\s+/).every((word) => all.includes(word.toLowerCase()));
}
