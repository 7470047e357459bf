// What a framework has used, and whom preemption has set it against. A finished one has both too.

import { get } from "./api.js";
import { entryColumns, newestFirst } from "./columns.js";
import { h } from "./dom.js";
import { duration, moment, number, resourcesOf, resourceTime } from "./format.js";
import { card, empty, facts, frameworkLink, link } from "./parts.js";
import { redraw } from "./route.js";
import { table, withoutEmpty } from "./table.js";

const USE_MS = 10_000;
const MOST_RIVALS = 20;
const KINDS_OF_USE = {
  allocated: "Allocated",
  measured: "Really used",
  held: "Held in offers",
  preempted: "Lost to preemption",
  made_room: "Run on room made for it",
};

let recorded = {};

/** As far as it is known. The records are slow to read, so the page does not wait for them. */
export function recordedUse(id) {
  if (recorded.id !== id) recorded = { id, asked: -Infinity };
  const mine = recorded;
  if (performance.now() > mine.asked + USE_MS) {
    mine.asked = performance.now();
    get(`frameworks/${encodeURIComponent(id)}/use`)
      .then(
        (used) => Object.assign(mine, { used, failure: null }),
        (error) => Object.assign(mine, { used: null, failure: error.message }),
      )
      .then(redraw);
  }
  return mine;
}

export function useCard({ name }, { used, failure }) {
  const others = link("All frameworks of this name", "usage", { by: "framework", period: "month", search: name });
  if (failure) return card("Use in all", others, empty(`The records cannot be read (${failure}).`));
  if (!used) return null;
  const rows = resourcesOf(...Object.keys(KINDS_OF_USE).map((kind) => used[kind])).map((name) => ({ name }));
  const columns = Object.entries(KINDS_OF_USE).map(([kind, title]) => ({
    title,
    kind: "number",
    cell: ({ name }) => used[kind][name] > 0 && resourceTime(name, used[kind][name]),
  }));
  const resource = { title: "Resource", cell: (row) => row.name };
  return card(
    "Use in all",
    others,
    rows.length ? table([resource, ...withoutEmpty(columns, rows)], rows) : empty("It has been allocated nothing."),
    facts([["Waited", used.waiting_seconds > 0 && duration(used.waiting_seconds)]]),
  );
}

function rivals(title, list) {
  const columns = [
    { title, cell: ({ id, name }) => frameworkLink(id, name) },
    { title: "Tasks", kind: "number", cell: (rival) => number(rival.tasks) },
    { title: "The last at", cell: (rival) => moment(rival.last_time) },
  ];
  const rest = list.length - MOST_RIVALS;
  return [table(columns, list.slice(0, MOST_RIVALS)), rest > 0 && h("p.faint", `The log has ${number(rest)} more.`)];
}

/** `kills` are the latest entries of the log about the tasks that died for it. */
export function preemptionCards({ id, preempted_from: victims, preempted_for: winners }, kills) {
  const { time, subject, action } = entryColumns;
  return [
    victims.length > 0 &&
      card(
        "Tasks that were preempted for it",
        link("All in the log", "log", { winner: id }),
        rivals("Taken from", victims),
        h("h3", "The latest"),
        table([time, subject, action], newestFirst(kills)),
      ),
    winners.length > 0 &&
      card(
        "Tasks that it lost to preemption",
        link("All in the log", "log", { framework: id, reason: "preempted" }),
        rivals("Lost to", winners),
      ),
  ];
}
