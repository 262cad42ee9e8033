// A classifier's result for each core: a table, a label on the map, and its doubts about the data.

import { byId, element, swatch, token } from "./dom.js";
import { classParts } from "./layers.js";
import { map } from "./map.js";
import { PALETTES } from "./palette.js";
import { addSection } from "./shell.js";
import { inPalette, state, watch } from "./store.js";

// What a core's label holds, by the least width on the screen of a middling core.
const ROOM_FOR = { call: 90, name: 46, dot: 14 };

const callOf = ({ call }, { names, colours }) => ({ name: names[call] ?? "No call", colour: inPalette(colours[call] ?? PALETTES.unknown) });

function sharesOf({ pixels }, classes) {
  const total = pixels.reduce((sum, count) => sum + count, 0) || 1;
  return classParts(classes, pixels).map((part) => ({ ...part, percent: (100 * part.pixels) / total }));
}

// Of two classes the figure is the second's share, as of tumour; of more, the called one's.
function coreRow(core, classes) {
  const [parts, call] = [sharesOf(core, classes), callOf(core, classes)];
  const bar = parts.map(({ colour, percent }) => element("div", { style: { backgroundColor: colour, width: `${percent}%` } }));
  const figure = parts[classes.names.length === 2 ? 1 : core.call];
  const cells = [
    core.name ? element("button", { className: "link", onclick: () => map.show(core.window) }, core.name) : "All",
    element("div", { className: "row" }, element("div", { className: "bar" }, bar), element("span", { className: "number" }, figure ? `${Math.round(figure.percent)} %` : "")),
    element("div", { className: "row" }, swatch(call.colour), element("span", { className: "clip" }, call.name)),
  ];
  const title = parts.map(({ name, percent }) => `${name}: ${percent.toFixed(1)} %`).join("\n");
  return element("tr", { title }, cells.map((cell) => element("td", {}, cell)));
}

const shareTitle = element("th", { className: "clip" });
const rows = element("tbody");
const unlisted = element("p", { className: "quiet small" });
const table = element("table", {}, element("thead", {}, element("tr", {}, element("th", {}, "Core"), shareTitle, element("th", {}, "Call"))), rows);
const cores = element("div", { id: "cores" }, element("div", { className: "scrolling", tabIndex: 0 }, table), unlisted);
const title = Object.assign(addSection({ order: 60, title: "Cores", node: cores }).firstChild, { id: "cores-title" });

// A night names its cores by the survey. The live analysis may number them otherwise, and then yields.
const listedCores = () => (state.cores?.cores.length ? [] : (state.classes?.cores ?? []));

watch(["classes", "cores", "palette"], ({ classes }) => {
  const { marks = [], names = [], unlisted_cores: more } = classes ?? {};
  const listed = listedCores();
  map.redraw();
  byId("marks").hidden = !marks.length;
  byId("marks").querySelector("ul").replaceChildren(...marks.map((mark) => element("li", {}, mark)));
  cores.hidden = !listed.length;
  shareTitle.textContent = names.length === 2 ? `Share of ${names[1]}` : "Share of the call";
  rows.replaceChildren(...listed.map((core) => coreRow(core, classes)));
  unlisted.textContent = more ? `${more} more cores are not shown here.` : "";
});

watch(["classes", "status"], ({ classes, status }) => {
  const provisional = status?.state === "finished" ? "" : element("span", { className: "caution" }, " · provisional");
  title.replaceChildren(classes?.cores.some(({ name }) => name) ? "Cores" : "Whole image", provisional);
});

function drawLabel(context, core, [x, y, width, height], room) {
  const call = callOf(core, state.classes);
  const whole = `${core.name} · ${call.name}`;
  const fits = room >= ROOM_FOR.call && context.measureText(whole).width < 1.2 * room;
  const text = fits ? whole : room >= ROOM_FOR.name ? core.name : "";
  const length = text ? context.measureText(text).width + 21 : 12;
  const [left, top] = text ? [x + (width - length) / 2, y + height - 2] : [x + width - 8, y + height - 10];
  const tall = text ? 16 : 12;
  context.fillStyle = `${token("--back")}d0`;
  context.beginPath();
  context.roundRect(left, top, length, tall, 3);
  context.fill();
  const dot = [left + (tall - 8) / 2, top + (tall - 8) / 2, 8, 8];
  context.strokeRect(...dot);
  context.fillStyle = call.colour;
  context.fillRect(...dot);
  context.fillStyle = token("--ink");
  context.fillText(text, left + 16, top + 12);
}

map.addOverlay({
  order: 40,
  draw(context, view) {
    Object.assign(context, { font: `11px ${token("--font")}`, strokeStyle: "#ffffff70" });
    const widths = listedCores().map((core) => core.window.columns);
    const room = widths.sort((a, b) => a - b)[widths.length >> 1] * view.zoom;
    for (const core of room >= ROOM_FOR.dot ? listedCores() : []) {
      const box = view.rectangle(core.window);
      if (core.name && view.sees(box)) drawLabel(context, core, box, room);
    }
  },
});
