// Bars for the present moment.

import { h, svg } from "./dom.js";
import { percent } from "./format.js";

const at = (part) => `${Math.min(Math.max(part || 0, 0), 1) * 100}%`;

/** Parts run from 0 to 1. `offered` is drawn after `running`, and the others are marks. One past 1 is an arrow. */
export function bar(label, { running = 0, offered = 0, fair, cap }) {
  const stretch = (kind, part) => svg("rect", { class: kind, y: "20%", height: "60%", width: at(part), rx: 2 });
  const line = (kind, part) => svg("line", { class: kind, x1: at(part), x2: at(part), y2: "100%" });
  const arrow = (kind) => svg("svg", { x: "100%", class: "beyond" }, svg("path", { class: kind, d: "M-4 2 2 8-4 14" }));
  const mark = (kind, part) => part != null && (part > 1 ? arrow(kind) : line(kind, part));
  return svg(
    "svg",
    { class: "bar", role: "img" },
    svg("title", {}, label),
    [stretch("free", 1), stretch("offered", running + offered), stretch("running", running)],
    [mark("fair", fair), mark("cap", cap)],
  );
}

/** How a framework or group stands, in parts of the cluster. The cap is that of the resource it uses most. */
export function standing({ used, offered, limits, share, fair_share }, total) {
  const names = Object.keys(total).filter((name) => total[name] > 0);
  const part = (list, name) => (list[name] ?? 0) / total[name];
  const [dominant] = names.toSorted((a, b) => part(used, b) - part(used, a));
  const caps = (share > 0 ? [dominant] : names).filter((name) => name in limits).map((name) => part(limits, name));
  const withOffers = Math.max(share, ...names.map((name) => part(used, name) + part(offered, name)));
  return { running: share, offered: withOffers - share, fair: fair_share, cap: caps.length ? Math.min(...caps) : null };
}

/** Full width is `scale` of the cluster, so that small shares still show. */
export function shareBar({ running, offered, fair, cap }, scale) {
  const capped = cap == null ? "" : `, cap ${percent(cap)}`;
  const label = `Running ${percent(running)}, offered ${percent(offered)}, fair share ${percent(fair)}${capped}`;
  const marks = { fair: fair > 0 ? fair / scale : null, cap: cap == null ? null : cap / scale };
  const parts = { running: running / scale, offered: offered / scale, ...marks };
  const spelt = h("small.without-mouse", `fair share ${percent(fair)}${capped}`);
  return h("div.gauge", h("span", percent(running)), bar(label, parts), spelt);
}

export function key(kind, text, value) {
  return h("span.key", h(`i.${kind}`), text, value && h("b", value));
}

export function shareLegend() {
  const keys = [key("running", "running"), key("offered", "offered"), key("fair", "fair share"), key("cap", "cap")];
  return h("div.legend", keys);
}
