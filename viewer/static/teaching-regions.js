// Regions that are drawn on the map and labelled.

import { element, icon, iconButton, section, swatch } from "./dom.js";
import { map } from "./map.js";
import { state, update, watch } from "./store.js";
import { askName, hint, keyedList, nameInput, showName } from "./teaching-parts.js";
import { classColour, teach } from "./teaching-state.js";

const TOOL = "label-region";
let lastName = "";

map.addTool({
  id: TOOL,
  label: "Label a region",
  hint: "Draw around a region, and then name its class.",
  icon: "label",
  shape: "polygon",
  needsControl: true,
  async onDone(polygon) {
    const { run } = state;
    update({ draftRegion: polygon });
    const name = await askName("Which class is this region?", "Label", lastName);
    if (name && (await teach({ request: "label-region", run, name, polygon }))) lastName = name;
    update({ draftRegion: null });
  },
});

function windowOf(polygon) {
  const [rows, columns] = [0, 1].map((axis) => polygon.map((corner) => corner[axis]));
  const [top, left] = [Math.min(...rows), Math.min(...columns)];
  return { top, left, rows: Math.max(...rows) - top, columns: Math.max(...columns) - left };
}

function regionRow(number) {
  const colour = swatch("");
  const input = nameInput({}, (name) => teach({ request: "relabel-region", region: number, name }));
  const find = iconButton("fit", "Show this region");
  const remove = iconButton("trash", "Remove this region", () => teach({ request: "remove-taught", number }));
  remove.classList.add("needs-control");
  const node = element("li", { className: "row" }, colour, input, element("span", { className: "taught-buttons" }, find, remove));
  node.onpointerenter = () => update({ pointedRegion: number });
  node.onpointerleave = () => update({ pointedRegion: null });
  return {
    node,
    show({ name, polygon, at }) {
      colour.style.backgroundColor = classColour(name);
      input.ariaLabel = `Class of region ${at + 1}`;
      showName(input, name);
      find.onclick = () => map.show(windowOf(polygon));
    },
  };
}

const list = keyedList("Regions", regionRow);
const drawButton = element("button", { className: "needs-control", onclick: () => map.use(state.tool === TOOL ? "pixel" : TOOL) }, icon("label"), "Draw a region");
const help = hint("");

export const regionsSection = section("Regions", list.node, element("div", { className: "row" }, drawButton, help));

watch(["teaching", "names", "palette", "mayControl", "tool"], ({ teaching, tool, mayControl }) => {
  const regions = teaching?.regions ?? [];
  list.show(regions.map((region, at) => [region.number, { ...region, at }]));
  drawButton.ariaPressed = String(tool === TOOL);
  help.textContent = mayControl ? "It overrides the clusters." : regions.length ? "" : "None has been drawn.";
});
