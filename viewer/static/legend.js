// The choice of layer and colours, and the legend with its areas.

import { element, offer, swatch } from "./dom.js";
import { formatValue, isNumbers, layerNames, partsOf, titleOf, unitOf } from "./layers.js";
import { PLANNED_COLOUR, showsPlan } from "./map-marks.js";
import { PALETTES } from "./palette.js";
import { addSection } from "./shell.js";
import { state, update, watch } from "./store.js";

const BAND = " band"; // in the menu; no layer of a run has this name

let band = null; // the last one chosen on a spectrum, which the menu goes on offering
let chosen = false; // whether the person has chosen a layer in this run

const layerMenu = element("select", {
  id: "layer",
  className: "grow",
  "aria-label": "Layer",
  onchange() {
    chosen = true;
    update({ layer: layerMenu.value === BAND ? band : { name: layerMenu.value } });
  },
});
const colourMenu = element("select", {
  id: "palette",
  "aria-label": "Colours",
  title: "Colours",
  onchange: () => update({ [isNumbers(state) ? "ramp" : "palette"]: colourMenu.value }),
});
const menus = element("div", { className: "row" }, layerMenu, colourMenu);
addSection({ order: 10, title: "Layer", node: menus });

watch(["run"], () => {
  [band, chosen] = [null, false];
  update({ layer: { name: "clusters" }, limits: null, picked: null });
});
let hadClasses = false;
watch(["run", "classes", "layerUnits"], ({ layer, classes }) => {
  const names = layerNames(state);
  const first = !chosen && layer.name === "clusters" && !state.cut && (!hadClasses || hadClasses !== state.run);
  if (!layer.band_cm1 && (!names.includes(layer.name) || (classes && first))) update({ layer: { name: names[0] } });
  hadClasses = Boolean(classes) && state.run;
});
watch(["layer"], () => update({ limits: null, picked: null }));
watch(["cut"], () => update({ picked: null }));
watch(["run", "layer", "classes", "layerUnits"], ({ layer, run }) => {
  if (layer.band_cm1) band = layer;
  const choices = layerNames(state).map((name) => [titleOf({ name }), name]);
  offer(layerMenu, band ? [...choices, [titleOf(band), BAND]] : choices, layer.band_cm1 ? BAND : layer.name);
  const [sets, shown] = isNumbers(state) ? [PALETTES.ramps, state.ramp] : [PALETTES.clusters, state.palette];
  offer(colourMenu, Object.keys(sets).map((name) => [name, name]), shown);
  menus.hidden = run === null;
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
    share: `${((100 * pixels) / total).toFixed(1)} %`,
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
const working = element("p", { id: "layer-progress", className: "quiet small", role: "status" });
const failure = element("p", { id: "layer-error", className: "notice bad small", role: "alert" });
const legend = element("div", { id: "legend", className: "stack" }, failure, ramp, counted, others, working);
const title = addSection({ order: 20, title: "Legend", node: legend }).firstChild;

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

watch(["status", "legend", "classes", "layout", "layer", "limits", "picked", "scale", "cut", "names", "palette", "ramp"], ({ status, scale }) => {
  legend.hidden = !status;
  if (!status) return;
  const rows = legendRows();
  title.replaceChildren("Legend", status.state === "finished" ? "" : element("span", { className: "caution" }, " · provisional"));
  showRamp();
  showCounted(rows.filter(({ share }) => share));
  others.replaceChildren(...rows.filter(({ share }) => !share).map(({ colour, name }) => element("li", {}, patch(colour), name)));
  Object.assign(failure, { hidden: !scale.error, textContent: scale.error ?? "" });
  const left = `Working out this layer: ${scale.missing} ${scale.missing === 1 ? "tile" : "tiles"} to go.`;
  Object.assign(working, { hidden: !scale.missing || Boolean(scale.error), textContent: left });
});
