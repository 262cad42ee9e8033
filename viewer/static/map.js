// The map on the stage, and what features may add to it.

import { byId, iconButton, token } from "./dom.js";
import { listen } from "./map-gestures.js";
import { Picture } from "./map-picture.js";
import { Tools } from "./map-tools.js";
import { View } from "./map-view.js";
import { PALETTES } from "./palette.js";
import { state, watch } from "./store.js";

const SCALE_BAR_ROOM = 140;
const ZOOM_STEP = 1.6;

const view = new View();
const overlays = [];
const listeners = [];
let frame = 0;
let painted = ""; // the view that the lower canvas holds; empty once that is outdated

// Enough when only the pointer has moved. A view that has moved is noticed.
function retouch() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    paintStage();
  });
}

function redraw() {
  painted = "";
  retouch();
}

const picture = new Picture(view, redraw);
const tools = new Tools(view, retouch);

function paintOverlays(context, density, wanted) {
  for (const overlay of overlays.filter(({ order }) => wanted(order))) {
    context.save();
    context.scale(density, density);
    try {
      overlay.draw(context, view);
    } catch (error) {
      reportError(error);
    }
    context.restore();
  }
}

function paintMap(context, density) {
  const [x, y, width, height] = view.rectangle(view.whole).map((at) => at * density);
  const [left, top] = [Math.round(x), Math.round(y)];
  context.fillStyle = PALETTES.notScanned;
  context.fillRect(left, top, Math.round(x + width) - left, Math.round(y + height) - top);
  paintOverlays(context, density, (order) => order < 0);
  picture.draw(context, density);
}

function sized(canvas, alpha) {
  const [width, height] = [view.width, view.height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  return canvas.getContext("2d", { alpha });
}

function paintStage() {
  if (!state.status) return;
  if (painted !== (painted = JSON.stringify([view, devicePixelRatio]))) {
    const below = sized(byId("map"), false);
    below.fillStyle = token("--back");
    below.fillRect(0, 0, below.canvas.width, below.canvas.height);
    picture.load();
    paintMap(below, devicePixelRatio);
  }
  const above = sized(byId("overlay"), true);
  above.clearRect(0, 0, above.canvas.width, above.canvas.height);
  paintOverlays(above, devicePixelRatio, (order) => order >= 0);
  above.save();
  above.scale(devicePixelRatio, devicePixelRatio);
  tools.draw(above);
  above.restore();

  const bar = view.scaleBar(state.status.pixel_size_um, SCALE_BAR_ROOM);
  byId("scale-bar").style.width = `${bar.width}px`;
  byId("scale-text").textContent = bar.text;
  byId("map").ariaBusy = String(!map.settled());
  for (const listener of listeners) listener();
}

function moving(move) {
  return (...values) => {
    move(...values);
    redraw();
  };
}

export const map = {
  view,
  redraw,
  // `draw(context, view)` works in CSS pixels. With an order below 0 it lies beneath the map.
  addOverlay: moving((overlay) => {
    overlays.push({ order: 0, ...overlay });
    overlays.sort((a, b) => a.order - b.order);
  }),
  addTool: (tool) => tools.add(tool),
  use: (id) => tools.use(id),
  show: moving((area) => view.show(area)),
  fit: moving(() => view.fit()),
  settled: () => !state.coarse && picture.settled,
  onDrawn: (listener) => listeners.push(listener),
  // The place under the pointer or the keyboard's cross, and the byte that is shown there.
  pointed() {
    const place = tools.pointer ? view.toMap(...tools.pointer) : tools.touched;
    return place && view.holds(place) ? { place, byte: picture.byteAt(place) } : null;
  },
  // The stage as it looks now, with `density` pixels for each CSS pixel.
  async photograph(density) {
    await picture.sharpen(density);
    const canvas = new OffscreenCanvas(Math.round(view.width * density), Math.round(view.height * density));
    const context = canvas.getContext("2d");
    paintMap(context, density);
    paintOverlays(context, density, (order) => order >= 0);
    return canvas;
  },
};

byId("view-buttons").append(
  iconButton("plus", "Zoom in (+)", moving(() => view.zoomAt(ZOOM_STEP))),
  iconButton("minus", "Zoom out (−)", moving(() => view.zoomAt(1 / ZOOM_STEP))),
  iconButton("fit", "Show the whole map (0)", map.fit),
);
listen(byId("overlay"), view, tools, retouch);

new ResizeObserver(([{ contentRect }]) => {
  view.resize({ width: contentRect.width, height: contentRect.height });
  paintStage(); // in this frame, or the old picture would show stretched
}).observe(byId("stage"));

watch(["run"], () => {
  view.fitted = true;
  tools.use("pixel");
});
watch(["run", "status"], ({ status }) => {
  const [rowPitch, columnPitch] = status?.pixel_size_um ?? [1, 1];
  view.resize({ rows: status?.rows ?? 1, columns: status?.columns ?? 1, aspect: rowPitch / columnPitch });
  redraw();
});
watch(
  ["run", "drawn", "coarse", "connected", "legend", "classes", "layer", "limits", "picked", "cut", "names", "palette", "ramp"],
  moving(() => picture.refresh()),
);
