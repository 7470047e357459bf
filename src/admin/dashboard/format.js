// Numbers, amounts and times as people read them.

const FIRST = ["cpus", "mem", "gpus", "disk"];
const SIZES = ["MiB", "GiB", "TiB", "PiB"];
const COARSE = new Intl.NumberFormat("en", { maximumFractionDigits: 1, signDisplay: "negative" });
const FINE = new Intl.NumberFormat("en", { maximumSignificantDigits: 2, signDisplay: "negative" });
const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23", timeZoneName: "short" };
const TIME = new Intl.DateTimeFormat(undefined, CLOCK);
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const DAY_AND_YEAR = new Intl.DateTimeFormat(undefined, { year: "numeric", month: "short", day: "numeric" });
const UNITS_OF_TIME = new Map(Object.entries({ cpus: "cpu", gpus: "gpu" }));

export const number = (value) => (value < 1 ? FINE : COARSE).format(value);
export const percent = (part) => `${number(part * 100)}%`;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll("_", " ");

export function weight({ weight: stated, effective_weight: effective }) {
  return effective > 0 && effective < stated ? `${number(stated)} (now ${number(effective)})` : number(stated);
}

export const isSize = (resource) => resource === "mem" || resource === "disk";
const stepOf = (size) => SIZES.findLastIndex((_, index) => index === 0 || size >= 1024 ** index);
const inStep = (size, step) => number(size / 1024 ** step);

/** Amounts of one resource, as in "3.7 TiB" or "3 / 12 GiB". One that is far smaller has its own unit. */
export function amount(resource, ...values) {
  if (!isSize(resource)) return values.map(number).join(" / ");
  const step = stepOf(Math.max(...values));
  const isFarSmaller = (value) => value > 0 && stepOf(10 * value) < step;
  if (values.some(isFarSmaller)) return values.map((value) => amount(resource, value)).join(" / ");
  return `${values.map((value) => inStep(value, step)).join(" / ")} ${SIZES[step]}`;
}

/** From resource-seconds, as in "12.5 cpu-hours" or "3.7 TiB-hours". */
export function resourceTime(resource, seconds) {
  const unitSeconds = isSize(resource) ? seconds / 1024 : seconds;
  const [unit, value] = unitSeconds > 0 && unitSeconds < 3600 ? ["seconds", seconds] : ["hours", seconds / 3600];
  if (isSize(resource)) return `${amount(resource, value)}-${unit}`;
  return `${number(value)} ${UNITS_OF_TIME.get(resource) ?? resource}-${unit}`;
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

/** The local day, with its year unless that is this one. */
export function day(time) {
  const date = new Date(time * 1000);
  return (date.getFullYear() === new Date().getFullYear() ? DAY : DAY_AND_YEAR).format(date);
}

/** The local time with its zone, and with the day unless that is today. */
export function moment(time) {
  const date = new Date(time * 1000);
  if (Number.isNaN(date.getTime())) return "never";
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? TIME.format(date) : `${day(time)} ${TIME.format(date)}`;
}

export const localZone = () => TIME.resolvedOptions().timeZone;
