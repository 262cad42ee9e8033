// Naming and merging the clusters that are shown: the run's own, or those of this viewer's K.

import { element, icon, section, swatch, toast } from "./dom.js";
import { colourOf, shownClusters, state, update, watch } from "./store.js";
import { askName, hint, keyedList, nameInput, showName } from "./teaching-parts.js";
import { clusterKey, cutKey, teach, wireCut } from "./teaching-state.js";

const ticked = new Set(); // by `clusterKey`
let merging = false;
const indices = () => [...shownClusters().keys()];
const indexOf = (key) => indices().find((index) => clusterKey(index) === key);
const nameAt = (index) => state.names?.[index]?.name ?? "";
const unconfirmed = () => indices().filter((index) => state.names?.[index]?.unconfirmed);

function giveNames(names) {
  return teach({ request: "name-clusters", names, pixels: state.legend.map((each) => each.pixels), cut: wireCut() });
}

function clusterRow(key) {
  const tick = element("input", { type: "checkbox" });
  tick.onchange = () => {
    ticked[tick.checked ? "add" : "delete"](key);
    show();
  };
  const [colour, number, share] = [swatch(""), element("span", { className: "number" }), element("span")];
  const input = nameInput({ placeholder: "no name" }, (name) => giveNames([[indexOf(key), name]]));
  return {
    node: element("li", { className: "row" }, element("label", { className: "taught-tick" }, tick, colour, number), input, share),
    show(index) {
      const name = state.names?.[index];
      Object.assign(tick, { checked: ticked.has(key), disabled: !state.mayControl, ariaLabel: `Select cluster ${index}` });
      colour.style.backgroundColor = colourOf(index);
      number.textContent = index;
      input.ariaLabel = `Name of cluster ${index}`;
      showName(input, nameAt(index));
      Object.assign(share, { className: "badge caution", hidden: !name?.unconfirmed });
      if (name?.unconfirmed) share.textContent = `${Math.floor(100 * name.share) || "< 1"} % named`;
    },
  };
}

async function merge() {
  const chosen = () => indices().filter((index) => ticked.has(clusterKey(index)));
  merging = true;
  const name = await askName(`Merge clusters ${chosen().join(", ")} under one name.`, "Merge", chosen().map(nameAt).find(Boolean));
  if (name && chosen().length && (await giveNames(chosen().map((index) => [index, name])))) ticked.clear();
  merging = false;
  show();
}

const list = keyedList("Clusters", clusterRow);
const help = hint("");
const mergeButton = element("button", { onclick: merge }, icon("merge"), "Merge…");
const confirmation = element(
  "div",
  { className: "notice caution small row" },
  element("p", { className: "grow" }, "These names were given on another map. Only the pixels that were named then are trained on."),
  element("button", { className: "needs-control", onclick: () => giveNames(unconfirmed().map((index) => [index, nameAt(index)])) }, "Extend"),
);
const actions = element("div", { className: "row needs-control" }, mergeButton, help);
const empty = hint("There are no clusters yet. They come with the first tile of tissue.");

export const clustersSection = section("Clusters", empty, list.node, confirmation, actions);

const halfTyped = () => [...list.node.querySelectorAll("input[list]")].filter((input) => input.value !== input.defaultValue);

// An event is heard after its effect, and focus moves in two of them.
function noteNaming() {
  const here = clustersSection.contains(document.activeElement);
  update({ naming: merging || (here && (ticked.size > 0 || halfTyped().length > 0)) });
}

for (const kind of ["input", "keyup", "focusout"]) clustersSection.addEventListener(kind, () => setTimeout(noteNaming));
// Classes and reasons have the clusters' colours, and a name must go to what the person sees.
list.node.addEventListener("focusin", () => state.layer.name === "clusters" || update({ layer: { name: "clusters" } }));

function show() {
  const keys = indices().map(clusterKey);
  list.show(keys.map((key, index) => [key, index]));
  mergeButton.disabled = keys.filter((key) => ticked.has(key)).length < 2;
  help.textContent = mergeButton.disabled ? "Tick some, or give them one name." : "";
  empty.hidden = keys.length > 0;
  actions.hidden = !keys.length;
  confirmation.hidden = !unconfirmed().length;
  setTimeout(noteNaming);
}

// A name that is half typed must not land on another K's cluster of the same number.
let shown;
watch(["run", "cut"], ({ run }) => {
  if (shown === run + cutKey()) return;
  shown = run + cutKey();
  if (state.naming) toast("The map has changed, and its clusters with it. Look again before you name them.", "error");
  ticked.clear();
  for (const input of halfTyped()) input.value = input.defaultValue;
});
watch(["legend", "cut", "teaching", "names", "palette", "mayControl"], show);
