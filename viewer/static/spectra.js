// The spectra of a pixel, of a region or of the clusters, in the dock under the map.

import { ask } from "./api.js";
import { download, element, iconButton, token } from "./dom.js";
import { map } from "./map.js";
import { addDock } from "./shell.js";
import { bandChooser } from "./spectra-band.js";
import { spectraCsv } from "./spectra-csv.js";
import { spectraPlot } from "./spectra-plot.js";
import { colourOf, mergedCluster, nameOf, state, update, watch } from "./store.js";

let question = null; // {kind, title, fetch(), curves(spectra)}, and its `place` or `polygon`
let early = false; // it was posed before the final map
let answer = null;
let asking = 0;

const plots = ["Absorbance, as measured", "Corrected"].map((title) => spectraPlot(title, (range) => bands.onRange(range)));
const bands = bandChooser(() => answer.wavenumber, (ranges) => plots.forEach((plot) => plot.mark(ranges)));
const title = element("h3", { id: "spectra-title" });
const remark = element("p", { id: "spectra-remark", role: "status" });
const provisional = element("span", { className: "badge caution", title: "Further tiles, or the final pass, may change them." }, "Provisional");
const save = iconButton("download", "Save the spectra as CSV", () => download(`${state.status.name}-${question.kind}.csv`, spectraCsv(answer, question.curves(answer))));
const body = element("div", { className: "spectra-plots" }, plots.map(({ node }) => node));
const heading = element("div", { className: "row" }, title, provisional, remark, save, iconButton("close", "Close the spectra", close));
const panel = element("section", { id: "spectra", "aria-label": "Spectra" }, heading, body, bands.node);
const dock = addDock(panel);

function close() {
  question = answer = null;
  asking++;
  dock.close();
  map.redraw();
}

function say(text, mood) {
  Object.assign(remark, { textContent: text, title: text, className: `grow clip ${mood}` });
}

async function pose(asked) {
  const turn = ++asking;
  question = asked;
  early = state.status.state !== "finished";
  title.textContent = asked.title;
  say("Reading…", "quiet");
  save.disabled = true;
  panel.ariaBusy = "true";
  provisional.hidden ||= !answer;
  if (!answer) body.hidden = bands.node.hidden = true;
  dock.open();
  map.redraw();
  const reply = await asked.fetch().catch((error) => error);
  if (turn !== asking) return;
  panel.ariaBusy = "false";
  answer = reply instanceof Error ? null : reply;
  draw();
  if (!answer) say(reply.message, "bad");
}

function draw() {
  const curves = answer ? question.curves(answer) : [];
  body.hidden = bands.node.hidden = save.disabled = !curves.length;
  // A fixed model settles a pixel, but a mean may lack tiles.
  provisional.hidden = !answer || !(answer.provisional || (early && !question.place));
  if (!answer) return;
  say(answer.rejection || [question.count?.(answer), answer.note].filter(Boolean).join(" "), answer.rejection ? "caution" : "quiet");
  const firstOnTop = curves.toReversed();
  const lines = (key) => firstOnTop.filter((curve) => curve[key]?.length).map((curve) => ({ ...curve, values: curve[key], spread: curve[`${key}_spread`] }));
  plots[0].show(answer.wavenumber, lines("raw"));
  plots[1].show(answer.corrected_wavenumber, lines("corrected"), "A rejected pixel has no corrected spectrum.");
}

const placeName = ([row, column]) => `row ${row} column ${column}`;

function askPixel([point]) {
  const [row, column] = point.map(Math.floor);
  if (row < 0 || column < 0 || row >= state.status.rows || column >= state.status.columns) return;
  pose({
    kind: `pixel-${row}-${column}`,
    title: `Row ${row}, column ${column}`,
    place: [row, column],
    fetch: () => ask({ request: "pixel", row, column }),
    curves: ({ curves }) => curves.map((curve) => ({ ...curve, name: placeName([row, column]), colour: token("--ink") })),
  });
}

function askRegion(polygon) {
  pose({
    kind: "region",
    title: "Region",
    polygon,
    fetch: () => ask({ request: "region", polygon }),
    count: ({ curves: [mean] }) => mean && `Mean and standard deviation of ${mean.pixels.toLocaleString("en")} pixels.`,
    curves: ({ curves }) =>
      curves.map((curve, index) =>
        index
          ? { ...curve, name: placeName(curve.place), colour: token("--quiet"), faint: true }
          : { ...curve, name: `mean of ${curve.pixels} pixels`, colour: token("--accent"), lead: true },
      ),
  });
}

export function showMeans() {
  // These layers have the clusters' colours, with other meanings.
  if (["classes", "reasons"].includes(state.layer.name)) update({ layer: { name: "clusters" } });
  askClusters();
}

function askClusters() {
  const leaves = state.cut?.means;
  pose({
    kind: "clusters",
    title: "Cluster means",
    leaves,
    fetch: async () => leaves ?? ask({ request: "clusters" }),
    curves({ curves }) {
      const groups = Map.groupBy(curves, (_, index) => mergedCluster(leaves ? state.cut.labels[index] : index));
      return [...groups]
        .sort(([a], [b]) => a - b)
        .map(([cluster, parts]) => ({ name: nameOf(cluster), colour: colourOf(cluster), raw: pooled(parts, "raw"), corrected: pooled(parts, "corrected") }));
    },
  });
}

function pooled(curves, key) {
  const parts = curves.filter((curve) => curve.pixels && curve[key]?.length);
  const mean = (_, band) => {
    const known = parts.filter((curve) => curve[key][band] !== null);
    const sum = (of) => known.reduce((total, curve) => total + curve.pixels * of(curve), 0);
    return known.length ? sum((curve) => curve[key][band]) / sum(() => 1) : null;
  };
  return parts[0]?.[key].map(mean);
}

function outline(context, view) {
  context.beginPath();
  if (question?.place) {
    const [row, column] = question.place;
    const [[left, top], [right, bottom]] = [view.toScreen(row, column), view.toScreen(row + 1, column + 1)];
    context.arc((left + right) / 2, (top + bottom) / 2, Math.max(6, 0.75 * (right - left)), 0, 2 * Math.PI);
  } else if (question?.polygon) {
    for (const point of question.polygon) context.lineTo(...view.toScreen(...point));
    context.closePath();
  }
  for (const [strokeStyle, lineWidth] of [["#000", 4], ["#fff", 1.75]]) {
    Object.assign(context, { strokeStyle, lineWidth, lineJoin: "round" }).stroke();
  }
}

map.addOverlay({ order: 80, draw: outline });
map.addTool({ id: "pixel", label: "Spectrum of a pixel", icon: "pixel", shape: "point", onDone: askPixel });
map.addTool({ id: "region", label: "Spectra of a region", icon: "polygon", shape: "polygon", hint: "Draw around a region for its spectra.", onDone: askRegion });

watch("run", close);
watch(["cut", "names", "palette"], () => {
  if (question?.kind !== "clusters") return;
  if (question.leaves !== state.cut?.means) askClusters();
  else if (panel.ariaBusy === "false") draw();
});
// Each new model renumbers the clusters, and the final pass settles the correction.
watch("legend", () => question?.kind === "clusters" && !question.leaves && askClusters());
watch("status", () => question && early && !question.leaves && state.status?.state === "finished" && pose(question));
