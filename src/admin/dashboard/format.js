// Numbers, amounts and times as people read them.

const FIRST = ["cpus", "mem", "gpus", "disk"];
const SIZES = ["MiB", "GiB", "TiB", "PiB"];
const COARSE = new Intl.NumberFormat("en", { maximumFractionDigits: 1, signDisplay: "negative" });
const FINE = new Intl.NumberFormat("en", { maximumSignificantDigits: 2, signDisplay: "negative" });
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

export const number = (value) => (value < 1 ? FINE : COARSE).format(value);
export const percent = (part) => `${number(part * 100)}%`;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll("_", " ");

export function weight({ weight: stated, effective_weight: effective }) {
  return effective > 0 && effective < stated ? `${number(stated)} (now ${number(effective)})` : number(stated);
}

/** Several amounts of one resource in one unit, as in "3 / 12 GiB". */
export function amount(resource, ...values) {
  if (resource !== "mem" && resource !== "disk") return values.map(number).join(" / ");
  const step = SIZES.findLastIndex((_, index) => index === 0 || Math.max(...values) >= 1024 ** index);
  return `${values.map((value) => number(value / 1024 ** step)).join(" / ")} ${SIZES[step]}`;
}

export function resourcesOf(...lists) {
  const names = new Set(lists.flatMap(Object.keys));
  return [...FIRST.filter((name) => names.delete(name)), ...[...names].sort()];
}

export function amounts(list) {
  return resourcesOf(list)
    .map((name) => `${amount(name, list[name])} ${name}`)
    .join(", ");
}

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  const whole = Math.round(seconds);
  const [days, hours, minutes] = [86400, 3600, 60].map((length) => Math.floor(whole / length));
  if (days) return `${days} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min ${whole % 60} s` : `${whole} s`;
}

/** The local time, with the day unless that is today. */
export function moment(time) {
  const date = new Date(time * 1000);
  const today = date.toDateString() === new Date().toDateString();
  return today ? TIME.format(date) : `${DAY.format(date)} ${TIME.format(date)}`;
}
