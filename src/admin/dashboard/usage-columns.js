// The columns of a report of use, with the units and the digits of `offergate usage`.

import { h } from "./dom.js";
import { percent } from "./format.js";
import { frameworkLink } from "./parts.js";

const HOUR = 3600;
const UNITS = new Map(Object.entries({ cpus: "cpu", gpus: "gpu", mem: "GiB", disk: "GiB" }));

function hours(seconds) {
  const value = seconds / HOUR;
  if (value < 0.0005) return "0";
  const digits = value < 1 ? 3 : Number(value < 100);
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

function marks({ allocated, observed, bypassing, is_total }) {
  const parts = Object.entries({ observed, bypassing }).filter(([, part]) => part.cpus > 0);
  const tags = parts.map(([mark, part]) => `${percent(part.cpus / allocated.cpus)} ${mark}`);
  return [...(is_total ? ["with the groups below"] : []), ...tags].map((tag) => h("span.tag", tag));
}

/** Measured use and preemption have columns only if one of the `rows` has any. */
export function columns(by, resource, rows) {
  const unit = UNITS.get(resource) ?? resource;
  const time = (title, field) => ({
    title,
    note: `${unit}-hours`,
    kind: "number",
    sort: (row) => row[field][resource] ?? 0,
    cell: (row) => hours((row[field][resource] ?? 0) / (unit === "GiB" ? 1024 : 1)),
  });
  const isKnown = (field) => rows.some((row) => row[field][resource] > 0);
  const part = ({ allocated, measured }) => measured[resource] / allocated[resource];
  const ifMeasured = (column) => ({ ...column, cell: (row) => part(row) >= 0 && column.cell(row) });
  const used = {
    title: "Really used",
    kind: "number",
    sort: (row) => part(row) || 0,
    cell: (row) => percent(part(row)),
  };
  const name = (row) => h("div.named", row.id ? frameworkLink(row.id, row.name) : h("span.name", row.name), marks(row));
  return [
    { title: by[0].toUpperCase() + by.slice(1), sort: (row) => row.name, cell: name },
    time("Allocated", "allocated"),
    ...(isKnown("measured") ? [time("Measured", "measured"), used].map(ifMeasured) : []),
    ...(isKnown("preempted") || isKnown("made_room")
      ? [time("Preempted", "preempted"), time("In room made", "made_room")]
      : []),
    time("Held in offers", "held"),
    {
      title: "Waited",
      note: "hours",
      kind: "number",
      sort: (row) => row.waiting_seconds,
      cell: (row) => hours(row.waiting_seconds),
    },
  ];
}
