// Use over time, as a bar for each step with the largest users stacked in it.

import { h, svg } from "./dom.js";
import { amount, duration } from "./format.js";
import { key } from "./meter.js";
import { axis, empty } from "./parts.js";
import { redraw } from "./route.js";
import { fromTo, minuteOf } from "./usage-period.js";

const COLOURS = 7;
const SIZE = 1000;
const TOPS = [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10, 12];
/** In seconds. */
const NEGLIGIBLE = 1;

/** A time in the bar that the reader has picked. */
let picked = null;
addEventListener("hashchange", () => {
  picked = null;
});

const identity = (row) => row.id ?? row.name;
const sum = (values) => values.reduce((all, value) => all + value, 0);

/** Those that get a colour of their own. */
function largest(steps, resource) {
  const totals = new Map();
  for (const row of steps.flatMap((step) => step.rows)) {
    const total = (totals.get(identity(row))?.total ?? 0) + (row.allocated[resource] ?? 0);
    totals.set(identity(row), { id: identity(row), name: row.name, total });
  }
  const ranked = [...totals.values()].filter(({ total }) => total > 0).sort((a, b) => b.total - a.total);
  return ranked.slice(0, COLOURS);
}

/** The mean of each layer in the recorded part of one step. The last is all the others. */
function means({ recorded_seconds, rows, total }, layers, resource) {
  const own = layers.map(({ id }) => rows.find((row) => identity(row) === id)?.allocated[resource] ?? 0);
  const others = (total[resource] ?? 0) - sum(own);
  return [...own, others > 0.01 ? others : 0].map((seconds) => (recorded_seconds > 0 ? seconds / recorded_seconds : 0));
}

/** A round amount that is no less, in the unit in which it is shown. */
function topOf(highest, resource) {
  if (!(highest > 0)) return 1;
  const unit = resource === "mem" || resource === "disk" ? 1024 ** Math.max(0, Math.floor(Math.log2(highest) / 10)) : 1;
  const power = unit * 10 ** Math.floor(Math.log10(highest / unit));
  return power * TOPS.find((top) => top * power >= highest);
}

function pick({ since, until }) {
  picked = (since + until) / 2;
  redraw();
}

/** Which bar is read out, with buttons that lead to its neighbours. */
function stepper(steps, index) {
  const { since, until, period, recorded_seconds } = steps[index];
  const isPartial = recorded_seconds < until - since - NEGLIGIBLE;
  const remark = recorded_seconds > 0 ? `, in the ${duration(recorded_seconds)} on record` : ", with no records";
  const button = (text, step) =>
    h("button", { type: "button", "aria-disabled": String(!step), onclick: () => step && pick(step) }, text);
  return h(
    "div.stepper",
    h("span", fromTo(period), isPartial && remark),
    h("div.buttons", button("Earlier", steps[index - 1]), button("Later", steps[index + 1])),
  );
}

function plot(stacks, { colours, top, read }) {
  const width = SIZE / stacks.length;
  const bars = stacks.map((stack, index) => {
    let y = SIZE;
    return stack.map((mean, layer) => {
      const height = (SIZE * mean) / top;
      y -= height;
      return (
        mean > 0 && svg("rect", { class: colours[layer], x: (index + 0.1) * width, width: 0.8 * width, y, height })
      );
    });
  });
  const frame = {
    class: "plot",
    viewBox: `0 0 ${SIZE} ${SIZE}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": "Use over time",
  };
  return svg(
    "svg",
    frame,
    svg("rect", { class: "picked", x: read * width, width, height: SIZE }),
    svg("path", { class: "grid", d: `M0,0H${SIZE}M0,${SIZE / 2}H${SIZE}` }),
    bars,
  );
}

/** The legend reads out the latest bar, or the one that a pointer, a finger or the buttons have picked. */
export function stackedChart(steps, resource) {
  const layers = largest(steps, resource);
  if (!layers.length) return empty("Nothing was allocated in that time.");
  const stacks = steps.map((step) => means(step, layers, resource));
  const names = [...layers.map(({ name }) => name), "others"];
  const colours = [...layers.map((_, layer) => `layer-${layer}`), "layer-rest"];
  const top = topOf(Math.max(...stacks.map(sum)), resource);
  const found = steps.findIndex(({ since, until }) => picked !== null && since <= picked && picked < until);
  const read = found < 0 ? steps.length - 1 : found;

  const point = (event) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    const step = steps[Math.floor((steps.length * (event.clientX - left)) / width)];
    if (step && step !== steps[read]) pick(step);
  };
  const shown = (mean) => (steps[read].recorded_seconds > 0 ? amount(resource, mean) : null);
  const keys = names.map(
    (name, layer) => stacks.some((stack) => stack[layer] > 0) && key(colours[layer], name, shown(stacks[read][layer])),
  );
  const total = shown(sum(stacks[read]));
  const legend = h("div.legend", keys, total && h("span.key", "in all", h("b", total)));
  return h(
    "div.chart.tall",
    axis(
      "vertical",
      [top, top / 2, 0].map((value) => amount(resource, value)),
    ),
    h("div.canvas", { onpointermove: point, onpointerdown: point }, plot(stacks, { colours, top, read })),
    axis("horizontal", [steps[0].period[0], steps.at(-1).period[1]].map(minuteOf)),
    h("div.readout", { "aria-live": "polite" }, stepper(steps, read), legend),
  );
}
