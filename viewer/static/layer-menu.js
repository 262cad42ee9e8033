// The choice of layer and of colours.

import { element, offer } from "./dom.js";
import { isNumbers, layerNames, titleOf } from "./layers.js";
import { PALETTES } from "./palette.js";
import { addSection } from "./shell.js";
import { isAnalysing, state, update, watch } from "./store.js";

const BAND = " band"; // in the menu; no layer of a run has this name

let band = null; // the last one chosen on a spectrum, which the menu goes on offering
let wanted = null; // the person's choice, which comes back whenever the run has it
let fallback = state.layer;

const layerMenu = element("select", {
  id: "layer",
  className: "grow",
  "aria-label": "Layer",
  onchange: () => update({ layer: layerMenu.value === BAND ? band : { name: layerMenu.value } }),
});
const colourMenu = element("select", {
  id: "palette",
  "aria-label": "Colours",
  title: "Colours",
  onchange: () => update({ [isNumbers(state) ? "ramp" : "palette"]: colourMenu.value }),
});
const menus = element("div", { className: "row" }, layerMenu, colourMenu);
addSection({ order: 10, title: "Layer", node: menus });

watch(["layer"], ({ layer }) => {
  if (layer !== fallback) wanted = layer;
  if (layer.band_cm1) band = layer;
});

// Another run may not have measured that band.
watch(["run"], () => {
  if (wanted === band) wanted = null;
  band = null;
});

watch(["run", "classes", "layerUnits"], ({ layer }) => {
  const names = layerNames(state);
  if (wanted && (wanted.band_cm1 || names.includes(wanted.name))) update({ layer: wanted });
  else if (layer.name !== names[0]) update({ layer: (fallback = { name: names[0] }) });
});

watch(["run", "layer", "classes", "layerUnits"], ({ layer }) => {
  const choices = layerNames(state).map((name) => [titleOf({ name }), name]);
  offer(layerMenu, band ? [...choices, [titleOf(band), BAND]] : choices, layer.band_cm1 ? BAND : layer.name);
  const [sets, shown] = isNumbers(state) ? [PALETTES.ramps, state.ramp] : [PALETTES.clusters, state.palette];
  offer(colourMenu, Object.keys(sets).map((name) => [name, name]), shown);
});

watch(["status", "legend"], ({ status }) => (menus.hidden = !status || isAnalysing(state)));
