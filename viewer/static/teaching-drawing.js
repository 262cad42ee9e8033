// What teaching draws on the map: the photograph, the labelled pixels, outlines and landmarks.

import { ask, decodePicture } from "./api.js";
import { toast, token } from "./dom.js";
import { map } from "./map.js";
import { state, update, watch } from "./store.js";
import { classColour } from "./teaching-state.js";

const CASING = "#000000b0"; // around lines and letters, so that they show on any colour
const MOST_SHAPES_NAMED = 40;

update({ picture: null, outlines: null, labelPicture: null, photographOpacity: 0, showOutlines: true, showLabels: false });

// Keeps `state[key]` at what `load` gives, and loads again whenever `version` gives another value.
function follow(key, watched, version, load, keepMeanwhile = false) {
  let wanted;
  watch(["run", "teaching", ...watched], async () => {
    const own = state.teaching && version(state.teaching) ? JSON.stringify([state.run, version(state.teaching)]) : null;
    if (own === wanted) return;
    wanted = own;
    if (!own || !keepMeanwhile) update({ [key]: null });
    try {
      const value = own && (await load());
      if (wanted === own) update({ [key]: value });
    } catch (error) {
      if (wanted !== own) return;
      wanted = undefined;
      toast(error.message, "error");
    }
  });
}

const colours = () => Object.fromEntries(state.teaching.classes.map(({ name }) => [name, classColour(name)]));

follow("picture", [], (taught) => taught.photograph?.number, async () => decodePicture((await ask({ request: "photograph" })).jpeg));
follow(
  "outlines",
  [],
  (taught) => taught.annotations && [taught.annotations.number, taught.classes.map(({ name }) => name)],
  async () => Map.groupBy((await ask({ request: "outlines" })).outlines, ({ name }) => name),
);
follow(
  "labelPicture",
  ["showLabels", "names", "palette"],
  (taught) => state.showLabels && [taught.stamp, colours()],
  async () => {
    const { png, step } = await ask({ request: "labels", colours: colours() });
    return { bitmap: await decodePicture(png), step };
  },
  true,
);

// Matrices take x and y. Those of the map are its column and its row.
function mapToScreen(view) {
  const [[x, y], [rightX, rightY], [downX, downY]] = [view.toScreen(0, 0), view.toScreen(0, 1), view.toScreen(1, 0)];
  return new DOMMatrix([rightX - x, rightY - y, downX - x, downY - y, x, y]);
}

export function photographToMap({ matrix: [[a, c, e], [b, d, f]] }) {
  return new DOMMatrix([a, b, c, d, e, f]);
}

function through(context, { a, b, c, d, e, f }, draw) {
  context.save();
  context.transform(a, b, c, d, e, f);
  draw();
  context.restore();
}

export function drawPicture(context, toScreen, opacity = 1) {
  const { width, height } = state.teaching.photograph;
  through(context, toScreen, () => {
    Object.assign(context, { globalAlpha: opacity, imageSmoothingEnabled: true });
    context.drawImage(state.picture, 0, 0, width, height);
  });
}

function strokeRings(context, rings, toScreen, colour, { width = 2, dash = [], casing = "#fff" } = {}) {
  const path = new Path2D();
  const { a, b, c, d, e, f } = toScreen;
  for (const ring of rings) {
    ring.forEach(([x, y], at) => path[at ? "lineTo" : "moveTo"](a * x + c * y + e, b * x + d * y + f));
    path.lineTo(a * ring[0][0] + c * ring[0][1] + e, b * ring[0][0] + d * ring[0][1] + f);
  }
  context.save();
  Object.assign(context, { lineJoin: "round", strokeStyle: casing, lineWidth: width + 2.5 }).stroke(path);
  context.setLineDash(dash);
  Object.assign(context, { strokeStyle: colour, lineWidth: width }).stroke(path);
  context.restore();
}

function drawText(context, text, x, y, textAlign = "center") {
  context.save();
  Object.assign(context, { font: `600 12px ${token("--font")}`, textAlign, textBaseline: "middle", lineJoin: "round", lineWidth: 3.5, strokeStyle: CASING, fillStyle: "#fff" });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
  context.restore();
}

function drawName(context, name, ring, toScreen) {
  const { x, y } = ring.map(([x, y]) => toScreen.transformPoint({ x, y })).reduce((top, corner) => (corner.y < top.y ? corner : top));
  drawText(context, name, x, y - 12);
}

export function drawAnnotations(context, photographToScreen) {
  const { photograph, annotations } = state.teaching;
  if (!annotations?.crop || !state.outlines) return;
  const { left, top, width } = annotations.crop;
  const toScreen = photographToScreen.scale(photograph.width / width).translate(-left, -top);
  for (const [name, outlines] of state.outlines) {
    strokeRings(context, outlines.flatMap(({ rings }) => rings), toScreen, classColour(name), { dash: [7, 4] });
    for (const { rings } of annotations.shapes <= MOST_SHAPES_NAMED ? outlines : []) drawName(context, name, rings[0], toScreen);
  }
}

export function drawLandmark(context, { x, y }, number, waiting = false) {
  const ring = Array.from({ length: 20 }, (_, at) => [x + 6 * Math.cos((at * Math.PI) / 10), y + 6 * Math.sin((at * Math.PI) / 10)]);
  strokeRings(context, [ring, [[x - 0.4, y], [x + 0.4, y]]], new DOMMatrix(), waiting ? token("--caution") : "#fff", { width: 1.5, casing: CASING });
  drawText(context, String(number), x + 9, y - 9, "left");
}

function drawRegions(context, toScreen) {
  const flipped = (polygon) => polygon.map(([row, column]) => [column, row]);
  for (const { number, name, polygon } of state.showOutlines ? state.teaching.regions : []) {
    strokeRings(context, [flipped(polygon)], toScreen, classColour(name), { width: number === state.pointedRegion ? 4 : 2 });
    drawName(context, name, flipped(polygon), toScreen);
  }
  if (state.draftRegion) strokeRings(context, [flipped(state.draftRegion)], toScreen, "#fff", { casing: CASING });
}

// A line runs from each landmark to where the fit puts its twin.
function drawLandmarks(context, toScreen, photographToScreen) {
  const { landmarks } = state.teaching.photograph;
  landmarks.forEach(({ row, column, ...twin }, at) => {
    const here = toScreen.transformPoint({ x: column, y: row });
    const there = photographToScreen?.transformPoint(twin) ?? here;
    strokeRings(context, [[[here.x, here.y], [there.x, there.y]]], new DOMMatrix(), token("--bad"), { casing: CASING });
    drawLandmark(context, here, at + 1);
  });
  const { row, column } = state.matching;
  if (row !== undefined) drawLandmark(context, toScreen.transformPoint({ x: column, y: row }), landmarks.length + 1, true);
}

function drawLabels(context, toScreen) {
  const { bitmap, step } = state.labelPicture;
  through(context, toScreen, () => {
    Object.assign(context, { imageSmoothingEnabled: false, fillStyle: `${token("--back")}e0` });
    context.fillRect(0, 0, state.status.columns, state.status.rows);
    context.drawImage(bitmap, 0, 0, bitmap.width * step, bitmap.height * step);
  });
}

map.addOverlay({
  order: 10,
  draw(context, view) {
    if (!state.teaching || !state.status) return;
    const { photograph } = state.teaching;
    const toScreen = mapToScreen(view);
    const photographToScreen = photograph?.fit && toScreen.multiply(photographToMap(photograph.fit));
    context.save();
    context.beginPath();
    context.rect(...view.rectangle(view.whole));
    context.clip();
    // While landmarks are matched, the map's own features must be what is clicked.
    if (state.labelPicture) drawLabels(context, toScreen);
    else if (photographToScreen && state.picture && state.photographOpacity && !state.matching) drawPicture(context, photographToScreen, state.photographOpacity);
    context.restore();
    if (photographToScreen && state.showOutlines && !state.matching) drawAnnotations(context, photographToScreen);
    drawRegions(context, toScreen);
    if (photograph && state.matching) drawLandmarks(context, toScreen, photographToScreen);
  },
});

watch(
  ["teaching", "names", "palette", "picture", "outlines", "labelPicture", "photographOpacity", "showOutlines", "draftRegion", "pointedRegion", "matching"],
  () => map.redraw(),
);
