// One plot of spectra, with the wavenumber falling to the right as spectroscopists draw it.

import { element, forLine, token } from "./dom.js";

const FEW_BANDS = 40;
const GAP_STEPS = 4;
const LEAST_DRAG_PX = 4;

const signed = (value) => String(value).replace("-", "−");

// `onRange([low, high])` hears of a drag, and a click gives both ends alike.
export function spectraPlot(title, onRange) {
  const reading = element("span", { className: "quiet clip" });
  const caption = element("span", { className: "clip" }, title);
  const unit = element("span", { className: "spectra-unit quiet" }, "cm⁻¹");
  const area = element("div", { className: "spectra-area" }, unit);
  const absent = element("p", { className: "spectra-absent quiet" });
  const node = element("figure", { className: "spectra-plot" }, element("figcaption", { className: "row between small" }, caption, reading), area, absent);
  let plot, shown, zoom, dragged;
  let ranges = [];

  const size = () => ({ width: area.clientWidth, height: area.clientHeight });
  new ResizeObserver(() => area.clientWidth && plot?.setSize(size())).observe(area);

  function shade(u) {
    const { ctx, bbox } = u;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.clip();
    for (const { range, colour } of dragged ? [...ranges, { range: dragged, colour: token("--ink") }] : ranges) {
      const [left, right] = range.map((value) => u.valToPos(value, "x", true)).sort((a, b) => a - b);
      Object.assign(ctx, { fillStyle: colour, globalAlpha: 0.25 });
      ctx.fillRect(left - 1, bbox.top, right - left + 2, bbox.height);
    }
    ctx.restore();
  }

  // Of the leading line, or else of the one that is nearest the pointer.
  function read(u) {
    const { idx, top } = u.cursor;
    if (idx == null) return (reading.textContent = "");
    const away = ({ lead, value }) => (lead ? -1 : Math.abs(value - u.posToVal(top, "y")));
    const lines = shown.lines.map((line, at) => ({ ...line, value: u.data[at + 1][idx] })).filter(({ value }) => value != null);
    const [line] = lines.sort((a, b) => away(a) - away(b));
    const name = shown.lines.length > 1 && !line?.lead && line?.name;
    reading.textContent = [name, `${u.data[0][idx].toFixed(1)} cm⁻¹`, line && signed(line.value.toPrecision(3))].filter(Boolean).join(" · ");
  }

  // uPlot's own selection takes no touch.
  function listen(u) {
    const at = (event) => u.posToVal(Math.min(Math.max(event.clientX - u.rect.left, 0), u.rect.width), "x");
    u.over.onpointerdown = (down) => {
      if (down.button) return;
      u.syncRect();
      u.over.setPointerCapture(down.pointerId);
      const span = (event) => [at(down), at(Math.abs(event.clientX - down.clientX) < LEAST_DRAG_PX ? down : event)].sort((a, b) => a - b);
      u.over.onpointermove = (event) => {
        dragged = span(event);
        u.redraw(false);
      };
      u.over.onpointerup = u.over.onpointercancel = (event) => {
        dragged = u.over.onpointermove = u.over.onpointerup = u.over.onpointercancel = null;
        u.redraw(false);
        if (event.type === "pointerup") onRange(span(event));
      };
    };
    u.over.onwheel = (event) => {
      event.preventDefault();
      u.syncRect();
      const [pivot, factor] = [at(event), event.deltaY > 0 ? 1.25 : 0.8];
      const min = Math.max(shown.axis[0], pivot + (u.scales.x.min - pivot) * factor);
      const max = Math.min(shown.axis.at(-1), pivot + (u.scales.x.max - pivot) * factor);
      if (shown.axis.filter((band) => band >= min && band <= max).length > 4) u.setScale("x", (zoom = { min, max }));
    };
  }

  // Each line has `values`, a `name` and a `colour`, and perhaps a `spread`; it may be `faint`, or, last, the `lead`.
  function show(axis, lines, whyNone = "") {
    if (String(axis) !== String(shown?.axis)) zoom = null;
    plot?.destroy();
    plot = null;
    shown = { axis, lines };
    absent.textContent = lines.length ? "" : whyNone;
    reading.textContent = "";
    unit.hidden = !lines.length;
    if (!lines.length) return;
    const { x, fill } = withGaps(axis);
    const data = [x, ...lines.map(({ values }) => fill(values))];
    const series = [{}, ...lines.map((line) => seriesOf(line, axis.length < FEW_BANDS))];
    const bands = [];
    for (const { values, spread, colour } of lines.filter((line) => line.spread?.length)) {
      data.push(...[1, -1].map((side) => fill(values.map((value, i) => (value === null ? null : value + side * spread[i])))));
      series.push(...[0, 0].map(() => ({ stroke: "transparent", points: { show: false } })));
      bands.push({ series: [data.length - 2, data.length - 1], fill: forLine(colour, 0.2) });
    }
    const look = { stroke: token("--quiet"), font: `11px ${token("--font")}`, grid: { stroke: token("--line"), width: 1 }, ticks: { show: false }, gap: 3 };
    const plain = (_, ticks) => ticks.map((tick) => signed(Number(tick.toPrecision(6))));
    const options = {
      ...size(),
      series,
      bands,
      padding: [6, 14, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: false, y: false }, bind: { dblclick: () => null } },
      scales: { x: { time: false, dir: -1, ...zoom } },
      axes: [{ ...look, size: 22, values: plain }, { ...look, size: 48, space: 26, values: plain }],
      hooks: { drawClear: [shade], setCursor: [read], ready: [listen] },
    };
    plot = new uPlot(options, data, area);
  }

  function mark(marked) {
    ranges = marked;
    if (plot?.status) plot.redraw(false);
  }

  return { node, show, mark };
}

function seriesOf({ colour, faint, lead }, dotted) {
  return { stroke: forLine(colour), width: lead ? 1.75 : faint ? 0.75 : 1.25, alpha: faint ? 0.3 : 1, points: { show: dotted && !faint, size: 4, fill: forLine(colour) } };
}

// A line must not bridge bands that were cut out or never measured.
function withGaps(axis) {
  const steps = axis.slice(1).map((band, i) => band - axis[i]);
  const usual = steps.toSorted((a, b) => a - b)[steps.length >> 1];
  const gapAfter = (i) => steps[i] > GAP_STEPS * usual;
  return {
    x: axis.flatMap((band, i) => (gapAfter(i) ? [band, band + steps[i] / 2] : band)),
    fill: (values) => values.flatMap((value, i) => (gapAfter(i) ? [value, null] : value)),
  };
}
