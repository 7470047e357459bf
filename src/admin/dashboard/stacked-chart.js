// Use over time, as a bar for each step with the largest users stacked in it.

import { h, svg } from "./dom.js";
import { amount, moment } from "./format.js";
import { key } from "./meter.js";
import { axis, empty } from "./parts.js";

const COLOURS = 7;
const SIZE = 1000;

const identity = (row) => row.id ?? row.name;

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

/** The mean of each layer in one step. The last is all the others. */
function means({ since, until, rows, total }, layers, resource) {
  const own = layers.map(({ id }) => rows.find((row) => identity(row) === id)?.allocated[resource] ?? 0);
  const others = (total[resource] ?? 0) - own.reduce((sum, seconds) => sum + seconds, 0);
  return [...own, others > 0.01 ? others : 0].map((seconds) => seconds / (until - since));
}

export function stackedChart(steps, resource) {
  const layers = largest(steps, resource);
  if (!layers.length) return empty("Nothing was allocated in that time.");
  const stacks = steps.map((step) => means(step, layers, resource));
  const names = [...layers.map(({ name }) => name), "others"];
  const colour = (layer) => (layer < layers.length ? `layer-${layer}` : "layer-rest");
  const top = 1.05 * Math.max(...stacks.map((stack) => stack.reduce((sum, mean) => sum + mean)));
  const width = SIZE / steps.length;
  const bars = stacks.map((stack, index) => {
    let y = SIZE;
    return stack.map((mean, layer) => {
      const height = (SIZE * mean) / top;
      y -= height;
      const title = svg("title", {}, `${names[layer]}: ${amount(resource, mean)} from ${moment(steps[index].since)}`);
      return (
        mean > 0 &&
        svg("rect", { class: colour(layer), x: (index + 0.1) * width, width: 0.8 * width, y, height }, title)
      );
    });
  });
  const [start, end] = [steps[0].since, steps.at(-1).until];
  const frame = {
    class: "plot",
    viewBox: `0 0 ${SIZE} ${SIZE}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": "Use over time",
  };
  return h(
    "div.chart.tall",
    axis(
      "vertical",
      [top, top / 2, 0].map((value) => amount(resource, value)),
    ),
    h("div.canvas", svg("svg", frame, svg("path", { class: "grid", d: `M0,0H${SIZE}M0,${SIZE / 2}H${SIZE}` }), bars)),
    axis("horizontal", [start, (start + end) / 2, end].map(moment)),
    h(
      "div.legend",
      names.map((name, layer) => stacks.some((stack) => stack[layer] > 0) && key(colour(layer), name)),
    ),
  );
}
