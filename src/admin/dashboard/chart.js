// Shares over time.

import { h, svg } from "./dom.js";
import { moment, percent } from "./format.js";
import { key } from "./meter.js";
import { axis, empty } from "./parts.js";
import { redraw } from "./route.js";

const SIZE = 1000;
const TOPS = [0.0001, 0.001, 0.01, 0.1].flatMap((power) => [1, 2, 4, 6, 8].map((digit) => digit * power));

/** How far across the chart the pointer is, if it is on it. A page has one chart. */
let pointer = null;
addEventListener("hashchange", () => {
  pointer = null;
});

function plot(samples, { marks, top, cursor }) {
  const [start, end] = [samples[0].time, samples.at(-1).time];
  const x = (sample) => (((sample.time - start) / (end - start || 1)) * SIZE).toFixed(1);
  const point = (sample, field) => `${x(sample)},${(SIZE * (1 - sample[field] / top)).toFixed(1)}`;
  const area = (kind, field) =>
    svg("path", { class: kind, d: `M0,${SIZE}L${samples.map((s) => point(s, field)).join("L")}V${SIZE}Z` });
  const line = (kind, field) => {
    const pen = (index) => (samples[index - 1]?.[field] == null ? "M" : "L");
    const steps = samples.map((s, index) => (s[field] == null ? "" : pen(index) + point(s, field)));
    return svg("path", { class: kind, d: steps.join("") });
  };
  return svg(
    "svg",
    { class: "plot", viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", role: "img" },
    svg("title", {}, `Share of the cluster since ${moment(start)}`),
    [area("offered", "with_offers"), area("running", "share")],
    svg("path", { class: "grid", d: `M0,0H${SIZE}M0,${SIZE / 2}H${SIZE}` }),
    marks && [line("cap", "cap"), line("fair", "fair_share")],
    cursor && svg("path", { class: "cursor", d: `M${x(cursor)},0V${SIZE}` }),
  );
}

/** Only the latest marks count: a fair share is briefly the whole cluster while nobody else wants it. */
function topOf(samples) {
  const { fair_share, cap } = samples.at(-1);
  const highest = Math.max(fair_share, cap ?? 0, ...samples.map((s) => s.with_offers));
  return TOPS.find((top) => top > highest * 1.05) ?? 1;
}

export function sparkline(samples) {
  return samples.length > 1 && h("div.sparkline", plot(samples, { marks: true, top: topOf(samples) }));
}

function moveTo(part) {
  pointer = part === null ? null : Math.min(Math.max(part, 0), 1);
  redraw();
}

/** A mouse, a finger or the arrow keys pick a sample. What a finger has picked stays once it is lifted. */
function controls(samples, read) {
  const follow = (event) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    moveTo((event.clientX - left) / width);
  };
  const onkeydown = (event) => {
    const index = samples.indexOf(read);
    const to = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: samples.length - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    if (samples[to]) moveTo(partOf(samples, samples[to]));
  };
  return {
    tabindex: 0,
    role: "slider",
    "aria-label": "Time in the chart",
    "aria-valuemax": samples.length - 1,
    "aria-valuenow": samples.indexOf(read),
    "aria-valuetext": `${percent(read.share)} running at ${moment(read.time)}`,
    onpointerdown: follow,
    onpointermove: follow,
    onpointerleave: (event) => event.pointerType === "mouse" && moveTo(null),
    // A redraw may be what takes the focus away, and must not start another.
    onblur: () => setTimeout(() => moveTo(null)),
    onkeydown,
  };
}

const partOf = (samples, { time }) => (time - samples[0].time) / (samples.at(-1).time - samples[0].time || 1);

/** The legend reads out the latest sample, or the one that is picked. */
export function chart(samples, { wholeCluster = false } = {}) {
  if (samples.length < 2) return empty("No history yet.");
  const [start, end] = [samples[0].time, samples.at(-1).time];
  const cursor = pointer !== null && samples.find((s) => partOf(samples, s) >= pointer);
  const read = cursor || samples.at(-1);
  const top = wholeCluster ? 1 : topOf(samples);
  const legend = h(
    "div.legend",
    key("running", "running", percent(read.share)),
    key("offered", "offered", percent(Math.max(0, read.with_offers - read.share))),
    wholeCluster && key("free", "free", percent(Math.max(0, 1 - read.with_offers))),
    !wholeCluster && key("fair", "fair share", percent(read.fair_share)),
    read.cap != null && !wholeCluster && key("cap", "cap", percent(read.cap)),
    h("span", `at ${moment(read.time)}`),
  );
  const drawing = plot(samples, { marks: !wholeCluster, top, cursor });
  return h(
    "div.chart",
    axis("vertical", [top, top / 2, 0].map(percent)),
    h("div.canvas", controls(samples, read), drawing),
    axis("horizontal", [start, (start + end) / 2, end].map(moment)),
    legend,
  );
}
