// What a scan shows on the map: planned and failed tiles, the one being measured, and its preview.

import { token } from "./dom.js";
import { map } from "./map.js";
import { state, watch } from "./store.js";

const SMALLEST_OUTLINED = 5; // CSS pixels; a grid any finer would only be a tint
export const PLANNED_COLOUR = "#484e58";

// Stripes, so that a failed tile cannot be taken for a cluster.
export function failedPattern(context) {
  const stripes = new OffscreenCanvas(8, 8).getContext("2d");
  Object.assign(stripes, { fillStyle: "#3a211a", strokeStyle: token("--bad"), lineWidth: 1.5 });
  stripes.fillRect(0, 0, 8, 8);
  stripes.stroke(new Path2D("M-2 2l4-4M0 8l8-8M6 10l4-4"));
  return context.createPattern(stripes.canvas, "repeat");
}

function greyPicture({ grey, columns }) {
  const levels = atob(grey);
  const picture = new ImageData(columns, levels.length / columns);
  picture.data.fill(255);
  for (let i = 0; i < levels.length; i++) picture.data.fill(levels.charCodeAt(i), 4 * i, 4 * i + 3);
  const canvas = new OffscreenCanvas(picture.width, picture.height);
  canvas.getContext("2d").putImageData(picture, 0, 0);
  return canvas;
}

let preview = null; // {window, picture, drawn}
let lingering = null; // the one before, which lies beneath the map until its tile covers it

watch(["run"], () => (preview = lingering = null));
watch(["preview", "run"], ({ preview: next, drawn }) => {
  if (preview && JSON.stringify(preview.window) !== JSON.stringify(next?.window)) lingering = preview;
  preview = next && { window: next.window, picture: greyPicture(next), drawn };
});
watch(["preview", "layout", "activity"], map.redraw);
map.onDrawn(() => {
  if (!lingering || !map.settled() || (state.drawn === lingering.drawn && state.status.state === "scanning")) return;
  lingering = null;
  map.redraw();
});

function drawPreview(context, view, shown) {
  context.imageSmoothingEnabled = false;
  if (shown) context.drawImage(shown.picture, ...view.rectangle(shown.window));
}

export const showsPlan = ({ status, layout }) => status?.state === "scanning" && Boolean(layout?.planned.length);

function plannedBoxes(view) {
  return showsPlan(state) ? state.layout.planned.map((area) => view.rectangle(area)).filter((box) => view.sees(box)) : [];
}

map.addOverlay({
  order: -1000,
  draw(context, view) {
    context.fillStyle = PLANNED_COLOUR;
    context.beginPath();
    for (const box of plannedBoxes(view)) context.rect(...box);
    context.fill();
  },
});

map.addOverlay({
  order: -0.5,
  draw(context, view) {
    Object.assign(context, { strokeStyle: "#6b7380", lineWidth: 1 });
    context.beginPath();
    for (const [x, y, width, height] of plannedBoxes(view)) {
      const [left, top] = [Math.round(x), Math.round(y)];
      if (Math.min(width, height) < SMALLEST_OUTLINED) continue;
      context.rect(left + 0.5, top + 0.5, Math.round(x + width) - left - 1, Math.round(y + height) - top - 1);
    }
    context.stroke();
    drawPreview(context, view, lingering);
  },
});

map.addOverlay({
  order: 0,
  draw(context, view) {
    const { status, activity } = state;
    if (status.failed.length) context.fillStyle = failedPattern(context);
    for (const area of status.failed) context.fillRect(...view.rectangle(area));
    drawPreview(context, view, preview);
    const measuring = status.state === "scanning" && state.connected && (activity?.measuring ?? preview?.window);
    if (!measuring) return;
    const [x, y, width, height] = view.rectangle(measuring);
    Object.assign(context, { strokeStyle: token("--accent"), lineWidth: 2 });
    context.strokeRect(x - 1, y - 1, width + 2, height + 2);
  },
});
