// The run in words: the header, the banner, the status bar, the empty stage, and the run's notes.

import { byId, element, offer } from "./dom.js";
import { describeByte } from "./layers.js";
import { map } from "./map.js";
import { addHeaderItem, addSection } from "./shell.js";
import { isAnalysing, state, update, watch } from "./store.js";

const STATES = {
  scanning: ["Live · provisional", ""],
  finishing: ["Final pass", ""],
  finished: ["Final", "good"],
  failed: ["Failed", "bad"],
};

const ADVICE = matchMedia("(pointer: coarse)").matches
  ? "Tap a pixel for its spectrum. Pinch to zoom."
  : "Click a pixel for its spectrum. Drag to pan, and scroll to zoom.";

const folderName = (path) => path.split(/[\\/]/).filter(Boolean).at(-1) ?? path;

const runMenu = element("select", { id: "runs", "aria-label": "Run", onchange: () => update({ pinned: runMenu.value }) });
addHeaderItem(runMenu);
watch(["runs", "pinned"], ({ runs, pinned }) => {
  const alike = new Set(runs.map(({ name }) => name)).size < runs.length;
  const choices = runs.map(({ run, name }) => [alike ? folderName(run) : name, run]);
  offer(runMenu, [["Follow the newest run", ""], ...choices], runs.some(({ run }) => run === pinned) ? pinned : "");
  runMenu.hidden = runs.length < 2;
});

watch(["status", "legend", "connected"], ({ status, connected }) => {
  document.title = status ? `${status.name} · Kayser` : "Kayser";
  Object.assign(byId("name"), { textContent: status?.name ?? "", title: status?.name ?? "" });
  const going = status?.state === "scanning" || status?.state === "finishing";
  const [text, tone] = going && !connected ? ["Not live · provisional", "caution"] : (STATES[status?.state] ?? []);
  Object.assign(byId("state"), { hidden: !status || isAnalysing(state), textContent: text, className: `badge ${tone}` });
  byId("progress").hidden = !going || !status.tiles_planned || isAnalysing(state);
  byId("tiles").hidden = !status || isAnalysing(state);
  if (!status) return;
  const total = status.tiles_planned ?? (status.state === "finished" ? status.tiles_stored : null);
  const waiting = status.tiles_stored - status.tiles_mapped - status.failed.length;
  Object.assign(byId("progress"), { max: total || 1, value: status.tiles_mapped });
  byId("tiles").textContent =
    `${status.tiles_mapped}${total === null ? "" : ` of ${total}`} ` +
    `${(total ?? status.tiles_mapped) === 1 ? "tile" : "tiles"} mapped` +
    (waiting > 0 ? `, ${waiting} waiting` : "");
});

watch(["status", "legend", "preview", "coarse", "connected"], ({ status, preview, coarse, connected }) => {
  if (!status || !connected || status.state === "failed" || isAnalysing(state)) return byId("message").replaceChildren();
  const message = coarse ? "Fetching the map's detail" : status.message;
  const text = message + (message && preview ? `, at ${Math.round(preview.wavenumber_cm1)} cm⁻¹` : "");
  const idle = status.state === "finished" ? ADVICE : "";
  Object.assign(byId("message"), { textContent: text || idle, title: text });
});

watch(["status", "trouble"], ({ status, trouble }) => {
  const failure = status?.state === "failed" ? status.message : "";
  const banner = status && trouble ? `${trouble} This is the last map that came.` : failure;
  Object.assign(byId("alert"), { hidden: !banner, textContent: banner, className: `notice ${trouble ? "caution" : "bad"}` });
});

function insteadOfMap({ status, connected, trouble, service }) {
  if (status) return connected && isAnalysing(state) && [status.message, "The map appears here when it is ready."];
  if (!connected) return [trouble ? "Not connected" : "Connecting", trouble];
  return ["Waiting for the first acquisition", `The map appears here ${service?.instrument ? "when a job starts" : "with its first tile"}.`];
}

watch(["status", "legend", "connected", "trouble", "service"], () => {
  const words = insteadOfMap(state);
  byId("stage").classList.toggle("empty", Boolean(words));
  byId("empty").hidden = !words;
  if (words) [byId("empty-title").textContent, byId("empty-text").textContent] = words;
});

watch(["status", "service", "alerts"], ({ status, service, alerts }) => {
  byId("panel").hidden = !status && !service && !alerts.length;
});

const facts = element("dl", { className: "fields small" });
const notes = element("ul", { id: "notes", className: "stack quiet small" });
const path = element("p", { id: "folder", className: "quiet" });
const folder = element("details", { className: "small" }, element("summary", {}, "Folder"), path);
const about = element("div", { id: "about", className: "stack" }, facts, notes, folder);
addSection({ order: 90, title: "Run", node: about });

let described = "";
watch(["run", "status"], ({ run, status }) => {
  about.hidden = !status;
  if (!status) return;
  const { rows, columns, pixel_size_um: pitch } = status;
  const short = (value) => Number(value.toPrecision(3));
  const size = pitch ? `, ${short((columns * pitch[1]) / 1000)} × ${short((rows * pitch[0]) / 1000)} mm` : "";
  const pixel = pitch ? `${[...new Set([pitch[1], pitch[0]].map(short))].join(" × ")} µm` : "size not given";
  const lines = { Size: `${columns} × ${rows} pixels${size}`, Pixel: pixel };
  if (described === (described = JSON.stringify([run, lines, status.notes]))) return; // or a selection would be lost
  facts.replaceChildren(...Object.entries(lines).flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]));
  path.textContent = run;
  notes.replaceChildren(...status.notes.map((note) => element("li", {}, note)));
  notes.hidden = !status.notes.length;
});

function stagePosition({ origin_um: origin, per_row_um: perRow, per_column_um: perColumn }, [row, column]) {
  const [x, y] = [0, 1].map((axis) => Math.round(origin[axis] + row * perRow[axis] + column * perColumn[axis]));
  return `Stage x ${x} y ${y} µm`.replaceAll("-", "−");
}

map.onDrawn(() => {
  const pointed = map.pointed();
  const [row, column] = pointed?.place.map(Math.floor) ?? [];
  const inside = ({ top, left, rows, columns }) => row >= top && row < top + rows && column >= left && column < left + columns;
  const parts = pointed && [
    state.status.failed.some(inside) ? "Failed tile" : describeByte(state, pointed.byte),
    `Row ${row}, column ${column}`,
    state.layout && stagePosition(state.layout, [row + 0.5, column + 0.5]),
  ];
  const texts = parts?.filter(Boolean) ?? [];
  if (byId("readout").textContent !== texts.join("")) byId("readout").replaceChildren(...texts.map((text) => element("span", {}, text)));
});
