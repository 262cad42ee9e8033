// On the map: the survey beneath the tiles, each core's name, and the tool that draws a region to scan.

import { token } from "./dom.js";
import { map } from "./map.js";
import { mayAddJobs, scanRegion } from "./night-actions.js";
import { LOOKS, coreKey } from "./night-words.js";
import { state, watch } from "./store.js";

const LEAST_RADIUS_FOR_NAMES = 28; // on the screen
const RING = 1.12; // radii, so that it hides no tissue

let drawn = null; // a region, while its job is being considered

function drawRegion(context, view) {
  if (!drawn) return;
  Object.assign(context, { strokeStyle: token("--accent"), lineWidth: 2 });
  context.beginPath();
  for (const corner of drawn) context.lineTo(...view.toScreen(...corner));
  context.closePath();
  context.stroke();
}

function drawSurvey(context, view) {
  const allMeasured = state.status.state === "finished" && state.cores?.cores.every((core) => !core.place || core.state === "measured");
  if (!state.survey || allMeasured) return;
  const [[left, top], [right, bottom]] = [view.toScreen(0, 0), view.toScreen(state.status.rows, state.status.columns)];
  Object.assign(context, { filter: "invert(1)", globalAlpha: 0.4, globalCompositeOperation: "screen" });
  context.drawImage(state.survey, left, top, right - left, bottom - top);
}

function drawCores(context, view) {
  Object.assign(context, { font: `600 11px ${token("--font")}`, textAlign: "center", textBaseline: "middle" });
  for (const core of state.cores?.cores ?? []) {
    const chosen = coreKey(core) === state.chosenCore;
    if (!core.centre || (state.coresUnmarked && !chosen)) continue;
    const [x, y] = view.toScreen(...core.centre);
    const [right, bottom] = view.toScreen(core.centre[0] + RING * core.radius[0], core.centre[1] + RING * core.radius[1]);
    const tone = LOOKS[core.state][1];
    const troubled = ["bad", "caution"].includes(tone);
    if (chosen || troubled) {
      context.beginPath();
      context.ellipse(x, y, Math.abs(right - x), Math.abs(bottom - y), 0, 0, 2 * Math.PI);
      for (const [strokeStyle, lineWidth] of [["#000000b0", 4], [token(chosen ? "--accent" : `--${tone}`), 2]]) {
        Object.assign(context, { strokeStyle, lineWidth }).stroke();
      }
    }
    if (bottom - y < LEAST_RADIUS_FOR_NAMES && !chosen && core.name !== "A1") continue;
    const text = core.name || core.place;
    const width = context.measureText(text).width + 8;
    context.fillStyle = `${token("--back")}d9`;
    context.beginPath();
    context.roundRect(x - width / 2, bottom + 1, width, 15, 3);
    context.fill();
    context.fillStyle = token(chosen ? "--accent" : core.name ? "--ink" : "--quiet");
    context.fillText(text, x, bottom + 9);
  }
}

map.addOverlay({ order: -1, draw: drawSurvey });
map.addOverlay({ order: 40, draw: drawCores });
map.addOverlay({ order: 41, draw: drawRegion });
watch(["cores", "survey", "chosenCore", "coresUnmarked"], () => map.redraw());

map.addTool({
  id: "scan",
  label: "Scan a region",
  hint: "Drag over the region to scan.",
  icon: "scan",
  shape: "rectangle",
  needsControl: true,
  hidden: true,
  async onDone(corners) {
    map.use("pixel");
    drawn = corners;
    await scanRegion(corners);
    drawn = null;
    map.redraw();
  },
});
let offered = false;
watch(["service", "run", "layout", "mayControl"], ({ layout }) => {
  if (offered === (offered = Boolean(layout && mayAddJobs()))) return;
  map.addTool({ id: "scan", hidden: !offered });
  if (!offered && state.tool === "scan") map.use("pixel");
});
