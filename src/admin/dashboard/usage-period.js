// The period of a report of use: the time up to now, a calendar month, or some days. The gate reads each in its zone.

import { h } from "./dom.js";
import { choice } from "./parts.js";
import { refine } from "./route.js";

const RECENT = new Map([
  ["hour", { text: "Last hour", since: "1h" }],
  ["day", { text: "Last 24 hours", since: "24h" }],
  ["week", { text: "Last 7 days", since: "7d" }],
  ["month", { text: "Last 30 days", since: "30d" }],
]);
const MONTH = /^\d{4}-(0[1-9]|1[0-2])$/;
const MONTH_NAME = new Intl.DateTimeFormat("en", { month: "long", year: "numeric", timeZone: "UTC" });
const DAY_MS = 86_400_000;

const periodOf = ({ period }) => (RECENT.has(period) || period === "days" || MONTH.test(period) ? period : "day");
const dayAfter = (day) => new Date(Date.parse(day) + DAY_MS).toISOString().slice(0, 10);
const dayOf = (time) => time.slice(0, 10);
const clockOf = (time) => time.slice(11, 16);

/** As the API and the command take it. `null` if the days make no period. */
export function stretchOf(query) {
  const period = periodOf(query);
  if (RECENT.has(period)) return { since: RECENT.get(period).since };
  if (period !== "days") return { month: period };
  const { from, to } = query;
  // A year that is being typed begins as 0002.
  const isPeriod = Date.parse(from) <= Date.parse(to) && Date.parse(to) > 0;
  return isPeriod ? { since: from, until: dayAfter(to) } : null;
}

/** A time as the gate writes it, to the minute. */
export const minuteOf = (time) => h("time", { datetime: time }, `${dayOf(time)} ${clockOf(time)}`);

/** A sentence in which no line ends within a date. */
export function withWholeDates(sentence) {
  return sentence.split(/(\d{4}-\d\d-\d\d)/).map((part, index) => (index % 2 ? h("time", part) : part));
}

export function fromTo([since, until]) {
  const end = dayOf(since) === dayOf(until) ? h("time", { datetime: until }, clockOf(until)) : minuteOf(until);
  return [minuteOf(since), " to ", end];
}

export function periodControls(query, coverage) {
  const period = periodOf(query);
  const months = new Set([...(coverage?.months ?? []), period].filter((name) => MONTH.test(name)));
  const options = [
    ...[...RECENT].map(([name, { text }]) => [name, text]),
    ...[...months].map((month) => [month, MONTH_NAME.format(Date.parse(month))]),
    ["days", "Choose days"],
  ];
  const choose = (chosen) => {
    const [from, to] = chosen === "days" && coverage ? coverage.period.map(dayOf) : [];
    refine({ period: chosen, from, to });
  };
  const day = (label, field) => {
    const onchange = (event) => refine({ [field]: event.target.value });
    return h("label.day", label, h("input", { type: "date", max: "9998-12-31", value: query[field] ?? "", onchange }));
  };
  return [
    choice("Period", options, period, choose),
    period === "days" && [day("First day", "from"), day("Last day", "to")],
  ];
}
