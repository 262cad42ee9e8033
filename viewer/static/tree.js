// Another K for this viewer alone. The page holds each pixel's leaf, so a cut costs no transfer.

import { ask } from "./api.js";
import { element, icon, svgElement } from "./dom.js";
import { membership } from "./layers.js";
import { addSection } from "./shell.js";
import { showMeans } from "./spectra.js";
import { clusterColour, colourOf, inPalette, state, update, watch } from "./store.js";
import { coloursOf, cutOf, nodesOf } from "./tree-cut.js";
import { HEIGHT, WIDTH, dendrogram } from "./tree-drawing.js";

const MOST_CLUSTERS = 32;

let held = null; // {tree, nodes, legend}: the legend is the run's when the tree was asked for
let wanted = false;
let fetching = false;
let count = null; // the chosen K; until there is one, the run's own
let levels = [];
let counted; // the version whose exact areas were last asked for
let heard = [];
let postponed = false;

const open = element("button", { onclick: () => want(!wanted) }, icon("tree"), "Try another K");
const means = element("button", { onclick: showMeans }, icon("spectrum"), "Mean spectra");
const picture = svgElement("svg", { id: "dendrogram", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Dendrogram" });
const slider = element("input", { id: "k", type: "range", min: 2, className: "grow", oninput: () => cut(slider.valueAsNumber) });
const figure = element("output", { id: "k-value" });
const controls = element("div", { className: "stack" }, picture, element("div", { className: "row" }, element("label", { htmlFor: "k" }, "K"), slider, figure));
const remark = element("p", { id: "tree-remark", role: "status" });
const node = element("div", { className: "stack" }, element("div", { className: "row" }, open, means), controls, remark);
addSection({ order: 30, title: "Clusters", node });

function say(text, mood = "quiet") {
  Object.assign(remark, { textContent: text, className: `small ${mood}`, hidden: !text });
}

function want(value) {
  wanted = value;
  open.ariaPressed = String(value);
  held = count = null;
  controls.hidden = true;
  update({ cut: null });
  say(value ? "Building the hierarchy…" : "");
  refresh();
}

// A new tree has other clusters. The final pass cannot wait, since it outdates every earlier tree.
const mustWait = () => (postponed = state.naming && Boolean(state.cut) && state.status?.state === "scanning");

// One request at a time; a map that has changed meanwhile is asked about again.
async function refresh() {
  if (fetching || !wanted || mustWait()) return;
  fetching = true;
  const { run, legend, status } = state;
  const tree = await ask({ request: "tree" }).catch((error) => error);
  fetching = false;
  if (!wanted || mustWait()) return;
  if (run === state.run && tree instanceof Error) say(tree.message, "bad");
  else if (run === state.run) take(tree, legend);
  if (run !== state.run || legend !== state.legend || status.state !== state.status?.state) refresh();
}

function take(tree, legend) {
  if (tree.pixels.length < 2) return say("There is too little tissue to divide.");
  held = { tree, legend, nodes: nodesOf(tree) };
  slider.max = Math.min(Math.max(MOST_CLUSTERS, legend.length), tree.pixels.length);
  controls.hidden = false;
  say(`${tree.method}. ${tree.provisional ? "Provisional. " : ""}${tree.estimated ? "Areas are estimates. " : ""}Only this page changes.`);
  cut(count ?? legend.length, false);
}

function cut(chosen, byHand = true) {
  const { tree, nodes, legend } = held;
  const own = legend.map(({ colour }) => ({ colour: inPalette(colour) }));
  const k = Math.max(2, Math.min(chosen, slider.max));
  if (byHand) count = k;
  slider.value = figure.value = k;
  const made = cutOf(nodes.at(-1), k, tree, coloursOf(nodes.at(-1), tree, own, clusterColour));
  held.preview = made;
  const isOwn = count === null || k === legend.length; // they keep their numbers and names
  update({ cut: isOwn ? null : made, ...(byHand && state.layer.name !== "clusters" && { layer: { name: "clusters" } }) });
  draw();
}

function draw() {
  if (!held) return;
  const colour = state.cut ? colourOf : (cluster) => inPalette(held.preview.legend[cluster].colour);
  const drawn = dendrogram(held.nodes, Number(slider.max), slider.valueAsNumber, colour);
  levels = drawn.levels;
  picture.replaceChildren(...drawn.parts);
}

function cutAt(event) {
  if (!(event.buttons & 1)) return;
  picture.setPointerCapture(event.pointerId);
  const { top, height } = picture.getBoundingClientRect();
  const distance = (k) => Math.abs(levels[k] - (HEIGHT * (event.clientY - top)) / height);
  const nearest = levels.reduce((best, _, k) => (distance(k) < distance(best) ? k : best), 2);
  if (nearest !== count) cut(nearest);
}

picture.onpointerdown = picture.onpointermove = cutAt;
watch("run", () => want(false));
watch("legend", () => (node.hidden = !state.legend.length));
watch(["legend", "status", "connected"], () => {
  const now = [state.legend, state.status?.state, state.connected];
  if (now.some((value, index) => value !== heard[index]) && state.connected) refresh();
  heard = now;
});
// Memberships are of the run's own clusters, which another K would number otherwise.
watch("layer", ({ layer }) => {
  if (!state.cut || !membership(layer.name)) return;
  count = null;
  cut(held.legend.length, false);
});
watch("naming", ({ naming }) => postponed && !naming && refresh());
watch(["names", "palette"], draw);
// Once every tile's leaves have been worked out, their areas are exact.
watch("scale", () => {
  if (!state.cut || !held?.tree.estimated || state.scale.missing !== 0 || counted === state.cut.tree) return;
  counted = state.cut.tree;
  refresh();
});
