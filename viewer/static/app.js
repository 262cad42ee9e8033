// Follows the gateway by long polling. Text from a run goes in through textContent, never as markup.

const STATES = {
  scanning: "Live · provisional",
  finishing: "Final pass",
  finished: "Final",
  failed: "Failed",
};
const CLASSIFIER_LAYERS = { confidence: "Confidence", score: "Score" };
// What a core's label holds, by the least width of a core on the screen.
const LABEL_ROOM = [[70, "words"], [48, "name"], [14, "dot"], [0, "none"]];
const CAPTION_HEIGHT = 32;
const FRAME_PAUSE_MS = 100;
const RETRY_MS = 2000;

const byId = (id) => document.getElementById(id);
const folderName = (path) => path.split(/[\\/]/).at(-1);
let state = { revision: -1, runs: [] };
let pinnedRun = "";
let chosenLayer = "";
let limits = [0, 1];
let drawings = 0;
let shownClasses = "";

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

async function request(path, query) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, {
    headers: { Authorization: `Bearer ${location.hash.slice(1)}` },
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function shownRun() {
  return (
    state.runs.find(({ run }) => run === pinnedRun) ??
    state.runs.findLast(({ status }) => status.state === "scanning") ??
    state.runs.at(-1)
  );
}

function showAlert(text) {
  byId("alert").textContent = text;
  byId("alert").hidden = !text;
}

function offer(menu, usual, choices, chosen, fewest) {
  // Rebuilding a menu would close it under the pointer.
  if (menu.dataset.choices !== JSON.stringify(choices)) {
    menu.dataset.choices = JSON.stringify(choices);
    menu.replaceChildren(new Option(usual, ""), ...choices.map((choice) => new Option(...choice)));
    menu.value = choices.some(([, value]) => value === chosen) ? chosen : "";
  }
  menu.hidden = choices.length < fewest;
}

function showProgress(status) {
  const total = status.tiles_planned ?? (status.state === "finished" ? status.tiles_stored : null);
  if (total === null && status.state !== "failed") byId("progress").removeAttribute("value");
  else Object.assign(byId("progress"), { max: total ?? 1, value: status.tiles_mapped });
  const waiting = status.tiles_stored - status.tiles_mapped - status.failed.length;
  byId("tiles").textContent =
    `${status.tiles_mapped}${total === null ? "" : ` of ${total}`} ` +
    `${(total ?? status.tiles_mapped) === 1 ? "tile" : "tiles"} mapped` +
    (waiting > 0 ? `, ${waiting} waiting` : "");
  byId("message").textContent = status.state === "failed" ? "" : status.message;
}

function holding(parent, ...children) {
  parent.append(...children);
  return parent;
}

function swatch(colour) {
  const patch = element("span", "", colour ? "swatch" : "swatch failed");
  patch.style.backgroundColor = colour;
  return patch;
}

function legendRow(colour, name, area = "", share = "") {
  const row = Object.assign(element("li"), { title: name });
  return holding(row, swatch(colour), ...[name, area, share].map((text) => element("span", text)));
}

// Each class and then "unknown", with its share of the whole map's or one core's `pixels`.
function classParts({ names, colours }, pixels) {
  const total = pixels.reduce((sum, count) => sum + count, 0) || 1;
  return pixels.map((count, index) => ({
    name: names[index] ?? "Unknown",
    colour: colours[index] ?? state.colours.unknown,
    pixels: count,
    percent: (100 * count) / total,
  }));
}

// As the gateway names it: the clusters have no name.
function shownLayer({ classes }) {
  const chosen = byId("layer").value;
  return chosen === "clusters" ? "" : chosen || (classes ? "classes" : "");
}

function offerLayers({ classes, layers } = { layers: {} }) {
  const own = classes ? Object.keys(CLASSIFIER_LAYERS).filter((name) => name in layers) : [];
  const choices = [
    ...(classes ? [["Clusters", "clusters"]] : []),
    ...own.map((name) => [CLASSIFIER_LAYERS[name], name]),
    ...Object.keys(layers).filter((name) => !own.includes(name)).map((name) => [name, name]),
  ];
  offer(byId("layer"), classes ? "Classes" : "Clusters", choices, chosenLayer, 1);
}

function rampRows(unit) {
  const stops = state.colours.ramp;
  const value = (stop) => limits[0] + ((limits[1] - limits[0]) * stop) / (stops.length - 1);
  return stops.map((colour, stop) => legendRow(colour, `${Number(value(stop).toPrecision(3))} ${unit}`)).reverse();
}

function showLegend({ status, legend, layers, classes }, layer) {
  const parts =
    layer === "classes"
      ? classParts(classes, classes.pixels)
      : legend.map((cluster, label) => ({ ...cluster, name: `Cluster ${label}` }));
  const kept = parts.reduce((sum, { pixels }) => sum + pixels, 0) || 1;
  const pixelMm2 = status.pixel_size_um && (status.pixel_size_um[0] * status.pixel_size_um[1]) / 1e6;
  const digits = Math.min(8, Math.max(0, 3 - Math.floor(Math.log10(kept * pixelMm2))));
  const area = (pixels) => (pixelMm2 ? `${(pixels * pixelMm2).toFixed(digits)} mm²` : "");
  const partRow = ({ colour, name, pixels }) =>
    legendRow(colour, name, area(pixels), `${((100 * pixels) / kept).toFixed(1)} %`);
  const ramp = Object.hasOwn(layers, layer);
  byId("legend").replaceChildren(
    ...(ramp ? rampRows(layers[layer]) : parts.map(partRow)),
    ...(classes && Object.hasOwn(CLASSIFIER_LAYERS, layer) ? [legendRow(state.colours.unknown, "Unknown")] : []),
    legendRow(state.colours.rejected, "Rejected"),
    legendRow(state.colours.not_scanned, "Not scanned"),
    ...(status.failed.length ? [legendRow("", "Failed tile")] : []),
  );
  byId("legend").classList.toggle("ramp", ramp);
}

function callOf({ call }, { names, colours }) {
  const parts = [swatch(colours[call] ?? state.colours.unknown), element("span", names[call] ?? "No call")];
  return holding(element("span", "", "call"), ...parts);
}

function describe({ name, call, pixels }, classes) {
  const shares = classParts(classes, pixels).map((part) => `${part.name}: ${part.percent.toFixed(1)} %`);
  return [`${name || "All"} · ${classes.names[call] ?? "No call"}`, ...shares].join("\n");
}

// Of two classes the figure is the second's share, as of tumour; of more, the called one's.
function coreRow(core, classes) {
  const parts = classParts(classes, core.pixels);
  const bar = element("div", "", "bar");
  for (const { colour, percent } of parts.filter(({ pixels }) => pixels)) {
    Object.assign(bar.appendChild(element("div")).style, { backgroundColor: colour, width: `${percent}%` });
  }
  const figure = parts[classes.names.length === 2 ? 1 : core.call];
  const shares = holding(element("div", "", "shares"), bar, element("span", figure ? `${Math.round(figure.percent)} %` : ""));
  const row = Object.assign(element("tr"), { title: describe(core, classes) });
  return holding(row, ...[core.name || "All", shares, callOf(core, classes)].map((part) => holding(element("td"), part)));
}

function showClasses({ classes, status }) {
  const key = JSON.stringify([classes, status.state, status.rows, status.columns]);
  if (key === shownClasses) return;
  shownClasses = key;
  const { cores = [], marks = [], names = [], unlisted_cores: unlisted } = classes ?? {};
  byId("marks").hidden = !marks.length;
  byId("marks").querySelector("ul").replaceChildren(...marks.map((mark) => element("li", mark)));

  const named = cores.filter(({ name }) => name);
  const label = (core) => {
    const tag = holding(element("p"), element("span", core.name, "name"), callOf(core, classes));
    return holding(Object.assign(element("div"), { title: describe(core, classes) }), tag);
  };
  byId("core-labels").replaceChildren(...named.map((core) => place(label(core), core.window, status)));

  byId("cores").hidden = !cores.length;
  byId("cores-title").textContent =
    (named.length ? "Cores" : "Whole image") + (status.state === "finished" ? "" : " · provisional");
  byId("share-title").textContent = names.length === 2 ? `Share of ${names[1]}` : "Share of the call";
  byId("cores").querySelector("tbody").replaceChildren(...cores.map((core) => coreRow(core, classes)));
  byId("unlisted").textContent = unlisted ? `${unlisted} more cores are not shown here.` : "";
}

function layOut() {
  const status = shownRun()?.status;
  if (!status) return;
  const [rowPitch, columnPitch] = status.pixel_size_um ?? [1, 1];
  const [width, height] = [status.columns * columnPitch, status.rows * rowPitch];
  const stage = byId("stage");
  const zoom = Math.min(stage.clientWidth / width, (stage.clientHeight - CAPTION_HEIGHT) / height);
  Object.assign(byId("frame").style, { width: `${width * zoom}px`, height: `${height * zoom}px` });
  byId("map").classList.toggle("enlarged", width * zoom > byId("map").width);

  const longest = Math.max(width / 5, 1);
  const decade = 10 ** Math.floor(Math.log10(longest));
  const length = decade * [5, 2, 1].find((step) => step * decade <= longest);
  const metric = length >= 1000 ? `${length / 1000} mm` : `${length} µm`;
  byId("scale-bar").style.width = `${length * zoom}px`;
  byId("scale-text").textContent = status.pixel_size_um ? metric : `${length} pixels`;

  const coreColumns = Math.max(0, ...(shownRun().classes?.cores ?? []).map((core) => core.window.columns));
  const coreWidth = coreColumns * columnPitch * zoom;
  byId("core-labels").dataset.room = LABEL_ROOM.find(([least]) => Math.max(coreWidth, 0) >= least)[1];
  byId("core-labels").style.setProperty("--core-width", `${coreWidth}px`);

  byId("failures").replaceChildren(...status.failed.map((area) => place(element("div"), area, status)));
}

function place(mark, { top, left, rows, columns }, status) {
  const percent = (part, whole) => `${(100 * part) / whole}%`;
  Object.assign(mark.style, {
    top: percent(top, status.rows),
    left: percent(left, status.columns),
    height: percent(rows, status.rows),
    width: percent(columns, status.columns),
  });
  return mark;
}

function showPreview({ preview, status }) {
  const canvas = byId("preview");
  canvas.hidden = !preview;
  if (!preview) return;
  const grey = atob(preview.grey);
  const picture = new ImageData(preview.columns, grey.length / preview.columns);
  picture.data.fill(255);
  for (let i = 0; i < grey.length; i++) picture.data.fill(grey.charCodeAt(i), 4 * i, 4 * i + 3);
  Object.assign(place(canvas, preview.window, status), { width: picture.width, height: picture.height });
  canvas.getContext("2d").putImageData(picture, 0, 0);
  byId("message").append(`, at ${Math.round(preview.wavenumber_cm1)} cm⁻¹`);
}

async function draw() {
  const shown = shownRun();
  const drawing = ++drawings;
  const runs = state.runs.map(({ run }) => [folderName(run), run]);
  offer(byId("runs"), "Follow the newest run", runs, pinnedRun, 2);
  offerLayers(shown);
  byId("empty").hidden = Boolean(shown);
  if (!shown) return showAlert("");

  const { status, run, drawn } = shown;
  const canvas = byId("map");
  const layer = shownLayer(shown);
  if (canvas.dataset.shows !== `${drawn} ${layer} ${run}`) {
    const response = await request("api/map", { run, layer });
    const picture = await createImageBitmap(await response.blob());
    if (drawing !== drawings) return;
    limits = JSON.parse(response.headers.get("Kayser-Limits"));
    Object.assign(canvas, { width: picture.width, height: picture.height });
    canvas.getContext("2d").drawImage(picture, 0, 0);
    canvas.dataset.shows = `${drawn} ${layer} ${run}`;
    picture.close();
  }
  for (const id of ["figure", "panel", "state"]) byId(id).hidden = false;
  document.title = `${status.name} · Kayser`;
  byId("name").textContent = status.name;
  byId("state").textContent = STATES[status.state];
  byId("state").dataset.state = status.state;
  byId("notes").replaceChildren(...status.notes.map((note) => element("li", note)));
  Object.assign(byId("folder"), { textContent: `Run: ${folderName(shown.run)}`, title: shown.run });
  showAlert(status.state === "failed" ? status.message : "");
  showProgress(status);
  showPreview(shown);
  showLegend(shown, layer);
  showClasses(shown);
  layOut();
}

async function follow() {
  for (;;) {
    let pauseMs = FRAME_PAUSE_MS;
    try {
      state = await (await request("api/runs", { after: state.revision })).json();
      await draw();
    } catch (error) {
      const gone = "Kayser has stopped, so this is the last map that it sent.";
      showAlert(error instanceof TypeError ? gone : error.message);
      byId("empty").hidden = true;
      state.revision = -1;
      pauseMs = RETRY_MS;
    }
    await new Promise((resume) => setTimeout(resume, pauseMs));
  }
}

byId("runs").addEventListener("change", ({ target }) => {
  pinnedRun = target.value;
  draw();
});
byId("layer").addEventListener("change", ({ target }) => {
  chosenLayer = target.value;
  draw();
});
new ResizeObserver(layOut).observe(byId("stage"));
follow();
