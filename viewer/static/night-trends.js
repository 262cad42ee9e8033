// The gauges through the night: one small chart each, on a common time axis, with alerts marked.

import { element, token } from "./dom.js";
import { timeOfDay, when } from "./night-words.js";
import { state, watch } from "./store.js";

const ORDER = ["vapour", "noise", "light", "drift", "sharpness"];
const KINDS = ["tile", "check", "bad"];
const HEIGHT = 84;

const charts = element("div", { id: "trends", className: "stack" });
const key = element(
  "p",
  { className: "row wrap quiet small night-key" },
  Object.entries({ check: "Clean spot", tile: "Tile", bad: "Fault", alert: "Alert" }).map(([kind, text]) =>
    element("span", { dataset: { kind } }, text),
  ),
);
export const trendsSection = element("section", {}, element("h2", {}, "Trends"), charts, key);

const plots = new Map();
let span = [0, 1];

const figure = (value) => Number(value.toPrecision(3)).toLocaleString("en", { maximumFractionDigits: 6 }).replace("-", "−");

function markAlerts({ ctx: context, bbox, valToPos }) {
  context.save();
  context.setLineDash([2 * devicePixelRatio, 3 * devicePixelRatio]);
  Object.assign(context, { strokeStyle: token("--caution"), lineWidth: devicePixelRatio, globalAlpha: 0.7 });
  context.beginPath();
  for (const { time } of state.trends?.events.filter(({ alert }) => alert) ?? []) {
    const x = Math.round(valToPos(Date.parse(time) / 1000, "x", true)) + 0.5;
    context.moveTo(x, bbox.top);
    context.lineTo(x, bbox.top + bbox.height);
  }
  context.stroke();
  context.restore();
}

// The reading under the pointer, or else the latest.
function readOut({ data, cursor }, node) {
  const index = cursor.idx ?? data[0].length - 1;
  const value = data.slice(1).find((values) => (values[index] ?? null) !== null)?.[index];
  if (value === undefined) return;
  node.replaceChildren(element("span", { className: "quiet" }, when(1000 * data[0][index])), element("strong", {}, figure(value)));
}

function newPlot({ name, title }) {
  const reading = element("span", { className: "row" });
  const node = element(
    "figure",
    { dataset: { gauge: name } },
    element("figcaption", { className: "row between small" }, element("span", {}, title), reading),
  );
  const axis = { stroke: token("--quiet"), font: `11px ${token("--font")}`, gap: 3, ticks: { show: false }, grid: { stroke: token("--line"), width: 1 } };
  const dots = (colour, size) => ({ stroke: colour, paths: () => null, points: { show: true, size, width: 0, fill: colour } });
  const floor = (low) => Math.min(low, name === "light" ? 90 : 0);
  const options = {
    width: 300,
    height: HEIGHT,
    padding: [6, 4, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false }, sync: { key: "night" } },
    scales: {
      x: { range: () => span },
      y: { range: (plot, low, high) => [floor(low), high + (high - floor(low) || 1) / 6] },
    },
    axes: [
      { ...axis, size: 20, gap: 6, space: 60, values: (plot, ticks) => ticks.map((tick) => timeOfDay(1000 * tick)) },
      { ...axis, size: 40, space: 22, values: (plot, ticks) => ticks.map(figure) },
    ],
    series: [
      {},
      dots(token("--quiet"), 2.5),
      { stroke: token("--accent"), width: 1.25, spanGaps: true, points: { size: 3, width: 0, fill: token("--accent") } },
      dots(token("--bad"), 4),
    ],
    hooks: { draw: [markAlerts], setCursor: [(plot) => readOut(plot, reading)], setData: [(plot) => readOut(plot, reading)] },
  };
  return { node, plot: new uPlot(options, [[], [], [], []], node) };
}

function fit() {
  for (const { plot } of plots.values()) if (charts.clientWidth) plot.setSize({ width: charts.clientWidth, height: HEIGHT });
}

watch("trends", ({ trends }) => {
  const gauges = [...(trends?.gauges ?? [])].sort((one, other) => ORDER.indexOf(one.name) - ORDER.indexOf(other.name));
  trendsSection.hidden = !gauges.length;
  const [first, last] = [Math.min(...gauges.map((g) => g.times_s[0])), Math.max(...gauges.map((g) => g.times_s.at(-1)))];
  const margin = Math.max((last - first) / 50, (300 - (last - first)) / 2);
  span = [first - margin, last + margin];
  for (const gauge of gauges) {
    if (!plots.has(gauge.name)) plots.set(gauge.name, newPlot(gauge));
    const series = KINDS.map((kind) => gauge.values.map((value, index) => (gauge.kinds[index] === kind ? value : null)));
    plots.get(gauge.name).plot.setData([gauge.times_s, ...series]);
  }
  charts.replaceChildren(...gauges.map(({ name }) => plots.get(name).node));
  fit();
});
new ResizeObserver(() => requestAnimationFrame(fit)).observe(charts);
