// Matching landmarks: the photograph in the dock, where it can be moved, turned and mirrored.

import { element, iconButton } from "./dom.js";
import { map } from "./map.js";
import { addDock } from "./shell.js";
import { state, update, watch } from "./store.js";
import { drawAnnotations, drawLandmark, drawPicture } from "./teaching-drawing.js";
import { distanceText } from "./teaching-parts.js";
import { teachInTurn } from "./teaching-state.js";

const TOOL = "landmark";
const CLICK_SLOP_PX = 5;
const FIRST_OPACITY = 0.6; // for whoever has just matched landmarks
const MIRROR_ICON = "M10 2v16M7 5v10H2zM13 5v10h5z";

// `state.matching` is null, or as much of the next landmark as has been clicked.
update({ matching: null });

let toView = null; // from the photograph to CSS pixels around the canvas's centre
const canvas = element("canvas", { "aria-label": "Photograph" });
const instruction = element("p", { className: "grow clip", role: "status" });
const residual = element("span");

export function startMatching() {
  update({ matching: {}, showLabels: false, photographOpacity: state.photographOpacity || FIRST_OPACITY });
  dock.open();
  map.use(TOOL);
}

export function stopMatching() {
  update({ matching: null });
  dock.close();
  if (state.tool === TOOL) map.use("pixel");
}

function place(half) {
  const landmark = { ...state.matching, ...half };
  update({ matching: landmark });
  if (landmark.x === undefined || landmark.row === undefined) return;
  const { number } = state.teaching.photograph;
  update({ matching: {} });
  teachInTurn(({ photograph }) => photograph && { request: "place-landmarks", photograph: number, landmarks: [...photograph.landmarks, landmark] });
}

map.addTool({
  id: TOOL,
  label: "Match landmarks",
  shape: "point",
  hidden: true,
  needsControl: true,
  onDone: ([[row, column]]) => place({ row, column }),
});

// It keeps the turn and the mirroring.
function fitted() {
  const { width, height } = state.teaching.photograph;
  const { a, b, c, d } = toView ?? new DOMMatrix();
  const spans = [Math.abs(a) * width + Math.abs(c) * height, Math.abs(b) * width + Math.abs(d) * height];
  const scale = 0.96 * Math.min(canvas.clientWidth / spans[0], canvas.clientHeight / spans[1]);
  return new DOMMatrix([a, b, c, d, 0, 0]).scale(scale).translate(-width / 2, -height / 2);
}

function move(change, refit = false) {
  if (!toView) return;
  toView = change.multiply(toView);
  if (refit) toView = fitted();
  draw();
}

const zoom = (factor, { x, y } = { x: 0, y: 0 }) => move(new DOMMatrix().scale(factor, factor, 1, x, y));

function draw() {
  const photograph = state.teaching?.photograph;
  if (!photograph || !state.matching || !canvas.clientHeight) return;
  toView ??= fitted();
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, canvas.width / 2, canvas.height / 2);
  if (state.picture) drawPicture(context, toView);
  if (state.showOutlines) drawAnnotations(context, toView);
  photograph.landmarks.forEach(({ x, y }, at) => drawLandmark(context, toView.transformPoint({ x, y }), at + 1));
  const { x, y } = state.matching;
  if (x !== undefined) drawLandmark(context, toView.transformPoint({ x, y }), photograph.landmarks.length + 1, true);
}

function placeOf({ clientX, clientY }) {
  const box = canvas.getBoundingClientRect();
  return { x: clientX - box.x - box.width / 2, y: clientY - box.y - box.height / 2 };
}

const pointers = new Map();
let travelled = 0;
const distance = (one, other) => Math.hypot(one.x - other.x, one.y - other.y);

canvas.onpointerdown = (event) => {
  if (event.button) return;
  canvas.setPointerCapture(event.pointerId);
  travelled = pointers.size ? Infinity : 0;
  pointers.set(event.pointerId, placeOf(event));
};
canvas.onpointermove = (event) => {
  const [before, now] = [pointers.get(event.pointerId), placeOf(event)];
  if (!before) return;
  pointers.set(event.pointerId, now);
  travelled += distance(before, now);
  const other = [...pointers.values()].find((pointer) => pointer !== now);
  if (other) zoom(distance(now, other) / distance(before, other) || 1, other);
  else move(new DOMMatrix().translate(now.x - before.x, now.y - before.y));
};
canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
canvas.onpointerup = (event) => {
  if (!pointers.delete(event.pointerId) || travelled > CLICK_SLOP_PX || !toView) return;
  const { x, y } = toView.inverse().transformPoint(placeOf(event));
  const { width, height } = state.teaching.photograph;
  if (x >= 0 && y >= 0 && x <= width && y <= height) place({ x, y });
};
canvas.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    zoom(2 ** (-event.deltaY / (event.deltaMode ? 12 : 400)), placeOf(event));
  },
  { passive: false },
);

const bar = element(
  "div",
  { className: "row" },
  instruction,
  residual,
  element(
    "span",
    { className: "taught-buttons" },
    iconButton("repeat", "Turn the photograph", () => move(new DOMMatrix().rotate(90), true)),
    iconButton(MIRROR_ICON, "Mirror the photograph", () => move(new DOMMatrix().flipX())),
    iconButton("minus", "Zoom out of the photograph", () => zoom(1 / 1.5)),
    iconButton("plus", "Zoom into the photograph", () => zoom(1.5)),
    iconButton("fit", "Show the whole photograph", () => move(new DOMMatrix(), true)),
  ),
  element("button", { className: "primary", onclick: stopMatching }, "Done"),
);
const dock = addDock(element("div", { id: "matching" }, bar, canvas));

// Whatever else opens in the dock ends the matching.
new ResizeObserver(() => (canvas.clientHeight ? draw() : state.matching && stopMatching())).observe(canvas);

let shown;
watch(["run", "teaching"], ({ run, teaching }) => {
  const photograph = JSON.stringify([run, teaching?.photograph?.number]);
  if (photograph === shown) return;
  [shown, toView] = [photograph, null];
  if (state.matching) stopMatching();
});
watch("tool", ({ tool, matching }) => matching && tool !== TOOL && stopMatching());
watch(["matching", "teaching", "picture", "outlines", "showOutlines", "names", "palette"], ({ matching, teaching }) => {
  if (!matching || !teaching?.photograph) return;
  const { landmarks, fit, problem } = teaching.photograph;
  Object.assign(residual, { className: `badge ${problem ? "caution" : "good"}`, title: problem, hidden: !fit });
  if (fit) residual.textContent = `Residual ${distanceText(fit.residual, fit.unit)}`;
  const number = landmarks.length + 1;
  instruction.textContent =
    matching.x !== undefined ? `Now click feature ${number} on the map.`
    : matching.row !== undefined ? `Now click feature ${number} on the photograph.`
    : `Landmark ${number}: click a feature that both show.`;
  draw();
});
