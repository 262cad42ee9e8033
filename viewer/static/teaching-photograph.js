// The H&E photograph: its landmarks, how well they fit, and the annotations that come with it.

import { counted, element, icon, iconButton, section } from "./dom.js";
import { addSection } from "./shell.js";
import { state, update, watch } from "./store.js";
import { startMatching, stopMatching } from "./teaching-matching.js";
import { distanceText, fileButton, hint, setNotice } from "./teaching-parts.js";
import { teach, teachFile } from "./teaching-state.js";

const photograph = () => state.teaching.photograph;
const annotations = () => state.teaching.annotations;

function removeButton(label, what) {
  const button = iconButton("trash", label, () => teach({ request: "remove-taught", number: what().number }));
  button.classList.add("needs-control");
  return button;
}

function match() {
  startMatching();
  photographSection.scrollIntoView({ block: "start" });
}

function blendSlider() {
  const slider = element("input", { type: "range", min: 0, max: 1, step: 0.01, className: "grow", "aria-label": "Opacity of the photograph" });
  slider.oninput = () => update({ photographOpacity: slider.valueAsNumber, showLabels: false });
  const node = element("div", { className: "row quiet" }, "Map", slider, "Photograph");
  watch(["teaching", "matching", "photographOpacity"], ({ teaching, matching, photographOpacity }) => {
    slider.value = photographOpacity;
    node.hidden = !teaching?.photograph?.fit || Boolean(matching);
  });
  return node;
}

// It lies over every layer, so it can be faded where layers are chosen too.
addSection({ order: 15, title: "H&E photograph", node: blendSlider() });

const addPhotograph = fileButton("Add a photograph…", "image/jpeg,image/png,image/tiff,image/bmp", async (file) => {
  const remedy = "Export a smaller one: in QuPath, File > Export images, with a downsample factor.";
  if ((await teachFile({ request: "add-photograph", run: state.run }, file, remedy)) && state.teaching?.photograph) match();
});
const noPhotograph = element("div", { className: "stack" }, hint("Lay a picture of the stained section over the map. It may be turned, mirrored or of any scale."), addPhotograph);
const registered = element("span");
const size = element("span", { className: "quiet small grow clip" });
const fitFacts = element("dl", { className: "fields" });
const landmarkList = element("ol", { className: "landmarks", "aria-label": "Landmarks" });
const problem = element("p");
const matchButton = element("button", { className: "needs-control", onclick: () => (state.matching ? stopMatching() : match()) }, icon("pin"), "Match landmarks");
const withPhotograph = element(
  "div",
  { className: "stack" },
  element("div", { className: "row" }, registered, size, removeButton("Remove the photograph", photograph)),
  fitFacts,
  landmarkList,
  problem,
  blendSlider(),
  element("div", {}, matchButton),
);

export const photographSection = section("H&E photograph", noPhotograph, withPhotograph);

function describe({ turn_degrees, mirrored, affine }) {
  const turn = Math.round(turn_degrees) % 360;
  const turned = turn > 180 ? `turned ${360 - turn}° left` : `turned ${turn}° right`;
  return [mirrored && "mirrored", turn && turned, affine && "stretched", "scaled"].filter(Boolean).join(", ");
}

function landmarkItem({ number, landmarks, fit }, at) {
  const remove = () => teach({ request: "place-landmarks", photograph: number, landmarks: landmarks.toSpliced(at, 1) });
  const residual = fit ? distanceText(fit.residuals[at], fit.unit) : "";
  return element("li", { className: "row" }, element("strong", {}, at + 1), element("span", { className: "grow number" }, residual), iconButton("close", `Remove landmark ${at + 1}`, remove));
}

function showPhotograph({ teaching, matching, mayControl }) {
  const shown = teaching?.photograph;
  noPhotograph.hidden = Boolean(shown);
  withPhotograph.hidden = !shown;
  photographSection.hidden = !shown && !mayControl;
  if (!shown) return;
  const { fit, landmarks } = shown;
  Object.assign(registered, { className: `badge ${shown.problem ? "caution" : "good"}`, textContent: shown.problem ? "Not registered" : "Registered" });
  size.textContent = `${shown.width.toLocaleString("en")} × ${shown.height.toLocaleString("en")} pixels`;
  const facts = fit ? { Residual: `${distanceText(fit.residual, fit.unit)} RMS, of ${counted(landmarks.length, "landmark")}`, Fit: describe(fit) } : {};
  fitFacts.replaceChildren(...Object.entries(facts).flatMap(([term, value]) => [element("dt", {}, term), element("dd", {}, value)]));
  fitFacts.hidden = !fit;
  landmarkList.replaceChildren(...landmarks.map((_, at) => landmarkItem(shown, at)));
  landmarkList.hidden = !matching || !landmarks.length;
  setNotice(problem, shown.problem);
  matchButton.ariaPressed = String(Boolean(matching));
}

const addAnnotations = fileButton("Add GeoJSON…", ".geojson,.json", (file) =>
  teachFile({ request: "add-annotations", run: state.run, photograph: photograph().number }, file, "Export only the annotations, without cells and measurements."),
);
const noAnnotations = element("div", { className: "stack" }, hint("Outlines that were drawn on this picture, or on a larger or smaller one of the same section."), addAnnotations);
const numberInput = (properties) => element("input", { type: "number", step: "any", required: true, ...properties });
const crop = { width: numberInput({ min: 1, className: "grow", id: "annotated-width" }), left: numberInput({ id: "crop-left" }), top: numberInput({ id: "crop-top" }) };
const labelFor = (input, text) => element("label", { htmlFor: input.id }, text);
const sameButton = element("button", { type: "button", onclick: () => scale({ width: photograph().width, left: 0, top: 0 }) }, "Drawn on this very photograph");
const cropDetails = element(
  "details",
  { className: "small" },
  element("summary", {}, "The photograph shows only a part of it"),
  element("div", { className: "stack" }, hint("Give that part's width above, and its corner here, in QuPath's pixels."), element("div", { className: "fields" }, labelFor(crop.left, "Left, x"), crop.left, labelFor(crop.top, "Top, y"), crop.top)),
);
const scaleForm = element(
  "form",
  { className: "stack needs-control" },
  element("div", {}, sameButton),
  element("div", { className: "row" }, labelFor(crop.width, "Width in QuPath"), crop.width, element("button", {}, "Apply")),
  cropDetails,
);
scaleForm.onsubmit = (event) => {
  event.preventDefault();
  scale(Object.fromEntries(Object.entries(crop).map(([name, input]) => [name, input.valueAsNumber])));
};
const scale = (stated) => teach({ request: "scale-annotations", annotations: annotations().number, crop: stated });
const placed = element("span");
const shapes = element("span", { className: "quiet small grow clip" });
const annotationsProblem = element("p");
const withAnnotations = element("div", { className: "stack" }, element("div", { className: "row" }, placed, shapes, removeButton("Remove the annotations", annotations)), annotationsProblem, scaleForm);

export const annotationsSection = section("QuPath annotations", noAnnotations, withAnnotations);

let statedCrop;
function showAnnotations({ run, teaching, mayControl }) {
  const shown = teaching?.annotations;
  noAnnotations.hidden = Boolean(shown);
  withAnnotations.hidden = !shown;
  annotationsSection.hidden = !shown && !(teaching?.photograph && mayControl);
  if (!shown) return;
  Object.assign(placed, { className: `badge ${shown.problem ? "caution" : "good"}`, textContent: shown.problem ? "Not placed" : "Placed" });
  shapes.textContent = counted(shown.shapes, "shape");
  setNotice(annotationsProblem, teaching.photograph.problem ? "Their photograph is not registered." : shown.problem);
  const [, , right, bottom] = shown.bounds;
  sameButton.parentNode.hidden = Boolean(shown.crop) || right > 1.1 * teaching.photograph.width || bottom > 1.1 * teaching.photograph.height;
  const stated = JSON.stringify([run, shown.number, shown.crop]);
  if (stated === statedCrop) return;
  statedCrop = stated;
  for (const [name, input] of Object.entries(crop)) input.value = shown.crop?.[name] ?? (name === "width" ? "" : 0);
  crop.width.placeholder = "pixels";
  cropDetails.open = Boolean(shown.crop?.left || shown.crop?.top);
}

watch(["teaching", "matching", "mayControl"], showPhotograph);
watch(["teaching", "mayControl"], showAnnotations);
