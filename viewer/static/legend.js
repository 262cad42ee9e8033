// The legend, with its areas and the limits of a layer of numbers.

import { byId, element, swatch } from "./dom.js";
import { formatValue, isNumbers, partsOf, unitOf } from "./layers.js";
import { PLANNED_COLOUR, showsPlan } from "./map-marks.js";
import { PALETTES } from "./palette.js";
import { addSection } from "./shell.js";
import { isAnalysing, state, update, watch } from "./store.js";

watch(["run", "layer"], () => update({ limits: null, picked: null }));
// A cluster is known by its colour. When the colours move, so have the numbers.
let colours = "";
watch(["cut", "legend"], ({ cut, legend }) => {
  if (colours !== (colours = `${cut?.tree} ${(cut?.legend ?? legend).map(({ colour }) => colour)}`)) update({ picked: null });
});

// The legend's rows, with areas and shares as text. The saved picture has the same.
export function legendRows() {
  const { status } = state;
  const parts = partsOf(state, state.scale);
  const total = parts.reduce((sum, { pixels = 0 }) => sum + pixels, 0) || 1;
  const pixelMm2 = status.pixel_size_um && (status.pixel_size_um[0] * status.pixel_size_um[1]) / 1e6;
  const digits = Math.min(8, Math.max(0, 3 - Math.floor(Math.log10(total * pixelMm2))));
  const measures = (pixels) => ({
    area: pixelMm2 ? `${(pixels * pixelMm2).toFixed(digits)} mm²` : `${pixels} px`,
    share: pixels && pixels < total / 2000 ? "< 0.1 %" : `${((100 * pixels) / total).toFixed(1)} %`,
  });
  return [
    ...parts.map((part) => ({ ...part, ...(part.pixels === undefined ? {} : measures(part.pixels)) })),
    ...(showsPlan(state) ? [{ name: "Planned", colour: PLANNED_COLOUR }] : []),
    ...(status.failed.length ? [{ name: "Failed tile", colour: null }] : []),
  ];
}

const limitInputs = ["Lower limit", "Upper limit"].map((label) =>
  element("input", { type: "number", step: "any", className: "limit", "aria-label": label, title: label, onchange: setLimits }),
);
const automatic = element("button", { className: "plain small", onclick: () => update({ limits: null }) }, "Reset");
const unit = element("span", { id: "unit", className: "quiet small clip" });
const gradient = element("div", { className: "gradient" });
const ramp = element(
  "div",
  { id: "ramp", className: "stack" },
  gradient,
  element("div", { className: "row between" }, limitInputs[0], element("div", { className: "row clip" }, unit, automatic), limitInputs[1]),
);
const counted = element("ul", { className: "counted" });
const others = element("ul", { className: "others" });
const legend = element("div", { id: "legend", className: "stack" }, ramp, counted, others);
// It comes after the controls that change its length, which would otherwise move under the pointer.
const title = addSection({ order: 40, title: "Legend", node: legend }).firstChild;

function setLimits() {
  const limits = limitInputs.map((input) => input.valueAsNumber);
  const cleared = limits.some(Number.isNaN);
  const valid = cleared || limits[0] < limits[1];
  for (const input of limitInputs) input.setCustomValidity(valid ? "" : "The lower limit must be below the upper.");
  if (valid) update({ limits: cleared ? null : limits });
  else this.reportValidity();
}

function showRamp() {
  const limits = state.limits ?? state.scale.limits;
  ramp.hidden = !isNumbers(state) || !limits;
  if (ramp.hidden) return;
  gradient.style.background = `linear-gradient(to right, ${PALETTES.ramps[state.ramp]})`;
  unit.textContent = unitOf(state);
  automatic.hidden = !state.limits;
  limitInputs.forEach((input, end) => {
    if (input === document.activeElement) return;
    input.value = state.limits?.[end] ?? formatValue(limits[end], limits).replace("−", "-");
    input.setCustomValidity("");
  });
}

const patch = (colour) => (colour ? swatch(colour) : element("span", { className: "swatch failed" }));

// Rows are kept and filled in, so that an update takes neither the focus nor a click from one.
function showCounted(rows) {
  while (counted.children.length > rows.length) counted.lastChild.remove();
  while (counted.children.length < rows.length) {
    const cells = ["clip", "number quiet small", "number"].map((className) => element("span", { className }));
    counted.append(element("li", {}, element("button", { className: "plain" }, swatch(""), cells)));
  }
  rows.forEach(({ colour, name, area, share, bytes, unconfirmed }, index) => {
    const button = counted.children[index].firstChild;
    const [mark, ...cells] = button.children;
    const picked = bytes.includes(state.picked);
    mark.style.backgroundColor = colour;
    [unconfirmed ? `${name}?` : name, area, share].forEach((text, cell) => {
      if (cells[cell].textContent !== text) cells[cell].textContent = text;
    });
    button.title = `${name}${unconfirmed ? " (not confirmed)" : ""}. Click to ${picked ? "show all" : "pick it out"}.`;
    button.ariaPressed = String(picked);
    button.onclick = () => update({ picked: picked ? null : (bytes[0] ?? null) });
  });
  counted.hidden = !rows.length;
}

watch(["status", "legend", "classes", "layout", "layer", "limits", "picked", "scale", "cut", "names", "palette", "ramp"], ({ status }) => {
  legend.hidden = !status || isAnalysing(state);
  if (!status) return;
  const rows = legendRows();
  title.replaceChildren("Legend", status.state === "finished" ? "" : element("span", { className: "caution" }, " · provisional"));
  showRamp();
  showCounted(rows.filter(({ share }) => share));
  others.replaceChildren(...rows.filter(({ share }) => !share).map(({ colour, name }) => element("li", {}, patch(colour), name)));
});

// On the stage, since the legend's tab may not be the open one.
watch(["scale", "connected"], ({ scale: { error, missing }, connected }) => {
  const left = missing ? `Working out this layer: ${missing} ${missing === 1 ? "tile" : "tiles"} to go` : "";
  const text = connected ? (error ?? left) : "";
  Object.assign(byId("layer-note"), { hidden: !text, textContent: text, className: `floating ${error ? "bad" : "quiet"}` });
});
