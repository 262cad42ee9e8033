// The array as a grid, laid out as the map, and the chosen core's state and result.

import { counted, element, icon, section, swatch } from "./dom.js";
import { map } from "./map.js";
import { mayAddJobs, redo } from "./night-actions.js";
import { showPatients } from "./night-data.js";
import { checkIdentities } from "./night-identities.js";
import { LOOKS, capital, coreKey, whose, withCommands } from "./night-words.js";
import { addTab } from "./shell.js";
import { colourOf, inPalette, nameOf, state, update, watch } from "./store.js";

const UNKNOWN = { name: "Unknown", colour: "var(--quiet)" };
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

const trouble = element("p", { className: "notice bad", role: "alert" });
const notices = element("div", { className: "stack" });
const grid = element("div", { id: "core-grid", role: "group", "aria-label": "Cores, as on the map", onkeydown: moveChoice });
const tally = element("p", { id: "core-tally", className: "row wrap small" });
const redoAll = element("button", { onclick: () => redo(state.cores.cores.filter((core) => core.redo)) });
const detail = element("div", { id: "core-detail", className: "stack" });
const naming = element("div", { id: "naming", className: "stack" });
const check = element("button", { onclick: checkIdentities });
const patients = element("input", { type: "checkbox", onchange: () => showPatients(patients.checked) });
const controls = element("div", { className: "row between" }, check, element("label", { className: "quiet" }, patients, "Show patients"));
const labelled = element("input", { type: "checkbox", checked: true, onchange: () => update({ coresUnmarked: !labelled.checked }) });

const options = element("div", { className: "row between" }, element("label", { className: "quiet" }, labelled, "Mark them on the map"), redoAll);
const identities = section("Identities", naming, controls);
const node = element(
  "div",
  { className: "sections" },
  section("Array", trouble, notices, element("div", { className: "night-scroll" }, grid), tally, options),
  section("Core", detail),
  identities,
);
const tab = addTab({ id: "cores", label: "Cores", order: 40, node });

// Its classes or clusters, with those that share a name added up.
function partsOf({ percent }) {
  const { classes } = state.cores;
  const look = (index) => {
    if (classes.length) return index < classes.length ? { name: classes[index], colour: callColour(classes[index]) } : UNKNOWN;
    if (state.cut) return { name: `The run's cluster ${index}`, colour: inPalette(state.legend[index]?.colour) };
    return { name: nameOf(index), colour: colourOf(index) };
  };
  const parts = new Map();
  percent.forEach((share, index) => {
    const { name, colour } = look(index);
    if (share) parts.set(name, { name, colour: colour ?? UNKNOWN.colour, share: share + (parts.get(name)?.share ?? 0) });
  });
  return [...parts.values()];
}

const callColour = (call) => inPalette(state.classes?.colours[state.cores.classes.indexOf(call)]) ?? UNKNOWN.colour;

// Its shares, around its call.
function pie(core) {
  const whole = core.state === "measuring" ? core.scanned_share : 1;
  let sum = 0;
  const stops = partsOf(core).map(({ colour, share }) => `${colour} 0 ${(sum += whole * share)}%`);
  const eye = core.call ? `radial-gradient(closest-side, ${callColour(core.call)} 52%, var(--panel) 56% 66%, transparent 70%), ` : "";
  return stops.length ? `${eye}conic-gradient(${stops}, transparent 0)` : "";
}

const cells = new Map(); // kept, so that focus and a press outlast each new tile

function cellOf(core, [top, left]) {
  const key = coreKey(core);
  if (!cells.has(key)) cells.set(key, element("button", { dataset: { core: key }, onclick: () => update({ chosenCore: key }) }));
  const cell = cells.get(key);
  const [symbol, tone] = LOOKS[core.state];
  const title = [core.name || core.place, whose(core), core.state, core.call].filter(Boolean).join(" · ");
  if (cell.dataset.shows !== `${title} ${pie(core)}`) {
    cell.dataset.shows = `${title} ${pie(core)}`;
    cell.replaceChildren(
      element("span", { className: "disc", style: { backgroundImage: pie(core) } }),
      element("span", { className: "mark" }, symbol),
      element("span", { className: core.name ? "" : "quiet" }, core.name || core.place),
    );
  }
  Object.assign(cell, { title, ariaLabel: title, className: `core ${tone}`, ariaPressed: String(key === state.chosenCore) });
  cell.dataset.state = core.state;
  cell.style.gridArea = `${core.cell[0] - top + 1} / ${core.cell[1] - left + 1}`;
  return cell;
}

function showGrid(cores) {
  const placed = cores.filter(({ cell }) => cell);
  const origin = [0, 1].map((axis) => Math.min(...placed.map(({ cell }) => cell[axis])));
  const columns = Math.max(...placed.map(({ cell }) => cell[1])) - origin[1] + 1;
  grid.style.setProperty("--columns", columns);
  const nodes = placed.map((core) => cellOf(core, origin));
  const inTabOrder = nodes.find((cell) => cell.ariaPressed === "true") ?? nodes[0];
  for (const cell of nodes) cell.tabIndex = cell === inTabOrder ? 0 : -1;
  if (nodes.length !== grid.children.length || nodes.some((cell, index) => cell !== grid.children[index])) grid.replaceChildren(...nodes);
}

function moveChoice(event) {
  const from = state.cores.cores.find((core) => coreKey(core) === event.target.dataset.core);
  if (!ARROWS[event.key] || !from) return;
  event.preventDefault();
  const [down, across] = ARROWS[event.key];
  const along = ({ cell }) => (cell[0] - from.cell[0]) * down + (cell[1] - from.cell[1]) * across;
  const inLine = (core) => core.cell && core.cell[down ? 1 : 0] === from.cell[down ? 1 : 0] && along(core) > 0;
  const [next] = state.cores.cores.filter(inLine).sort((one, other) => along(one) - along(other));
  if (!next) return;
  update({ chosenCore: coreKey(next) });
  cells.get(coreKey(next)).focus();
}

function showTally({ cores, classes, unlisted }) {
  const entries = Object.entries(LOOKS).flatMap(([name, [symbol, tone]]) => {
    const own = cores.filter((core) => core.state === name);
    const offGrid = own.filter(({ cell }) => !cell).map((core) => core.name);
    const text = ` ${own.length} ${name}${offGrid.length ? ` (${offGrid.join(", ")})` : ""}`;
    return own.length ? [element("span", {}, element("span", { className: tone }, symbol), text)] : [];
  });
  const calls = classes.map((name) =>
    element("span", { className: "row" }, swatch(callColour(name)), `${cores.filter(({ call }) => call === name).length} called ${name}`),
  );
  tally.replaceChildren(...entries, ...calls, unlisted ? `${unlisted} more are only in the report` : "");
}

const zoomTo = element("button", { onclick: () => zoom(chosen()) }, icon("fit"), "Zoom to it");
const redoOne = element("button", { onclick: () => redo([chosen()]) }, icon("repeat"), "Measure again");
const facts = element("div", { className: "stack" });
detail.append(facts, element("div", { className: "row" }, zoomTo, redoOne));

const chosen = () => state.cores?.cores.find((core) => coreKey(core) === state.chosenCore);

function zoom({ centre, radius }) {
  map.show({ top: centre[0] - 1.5 * radius[0], left: centre[1] - 1.5 * radius[1], rows: 3 * radius[0], columns: 3 * radius[1] });
}

function showDetail(core) {
  const toCome = ["waiting", "measuring"].includes(core?.state);
  zoomTo.hidden = !core?.centre;
  redoOne.hidden = !(core?.place && mayAddJobs()) || toCome;
  if (!core) return facts.replaceChildren(element("p", { className: "quiet" }, "Choose a core for its state and result."));
  const part = ({ name, colour, share }) =>
    element("li", { className: "row" }, swatch(colour), element("span", { className: "grow clip", title: name }, name), `${share.toFixed(1)} %`);
  facts.replaceChildren(
    ...[
      element(
        "div",
        { className: "row" },
        element("h3", {}, core.name || "No identity"),
        element("span", { className: "quiet grow" }, core.place && `at ${core.place}`),
        element("span", { className: `badge ${LOOKS[core.state][1]}` }, capital(core.state)),
      ),
      whose(core) && element("p", {}, whose(core)),
      core.reason && element("p", { className: "quiet" }, core.reason),
      core.state === "measuring" && element("p", { className: "quiet" }, `${Math.round(100 * core.scanned_share)} % is measured.`),
      core.call && element("p", {}, element("span", { className: "quiet" }, "Called "), element("strong", {}, core.call)),
      core.percent.length && element("ul", { className: "small night-parts" }, partsOf(core).sort((one, other) => other.share - one.share).map(part)),
    ].filter(Boolean),
  );
}

function showNaming({ naming: told, cores }, { mayControl, connected }) {
  const named = cores.filter(({ place, name }) => place && name).length;
  const found = counted(cores.filter(({ place }) => place).length, "core");
  let lines = [element("p", { className: "quiet" }, "There is no sheet, so cores are known by place. Give one with ", element("kbd", {}, "kayser identify"), ".")];
  if (told?.withheld) lines = [element("p", { className: "notice caution" }, element("strong", {}, "No core is filed under a patient. "), told.withheld)];
  else if (told) lines = [element("p", {}, `${named} of ${found} are filed. `, element("span", { className: "quiet" }, told.basis))];
  if (told && !mayControl) lines.push(element("p", { className: "quiet small" }, "Seeing patients and correcting identities need the control right."));
  naming.replaceChildren(...lines);
  const due = told?.withheld ? "firstChild" : "lastChild"; // what waits for a person comes first
  if (node[due] !== identities) node[told?.withheld ? "prepend" : "append"](identities);
  controls.hidden = !(told && mayControl);
  check.className = told?.withheld ? "primary" : "";
  check.textContent = told?.confirmed && !told.withheld ? "Check or correct…" : "Confirm or correct…";
  check.disabled = !connected;
  patients.checked = state.patients;
}

const KEYS = ["cores", "chosenCore", "nightTrouble", "mayControl", "connected", "service", "legend", "classes", "names", "cut", "palette"];

watch("run", () => cells.clear());
watch(KEYS, ({ cores: reply, nightTrouble, connected }) => {
  const any = Boolean(reply?.cores.length);
  tab.setHidden(!any);
  if (!any) return;
  const toRedo = reply.cores.filter((core) => core.redo).length;
  tab.setBadge(reply.naming?.withheld ? "!" : String(toRedo || ""));
  trouble.hidden = !(nightTrouble && connected);
  trouble.textContent = `This is as it last stood. ${nightTrouble}`;
  notices.hidden = !reply.warnings.length;
  notices.replaceChildren(...reply.warnings.map((text) => element("p", { className: "notice caution" }, withCommands(text))));
  redoAll.hidden = !(toRedo && mayAddJobs());
  redoAll.textContent = `Redo ${counted(toRedo, "core")}`;
  showGrid(reply.cores);
  showTally(reply);
  showDetail(chosen());
  showNaming(reply, state);
});
