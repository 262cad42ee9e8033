// The slide as the map shows it, with the name and patient that each core would get.

import { element, svgElement } from "./dom.js";

const MARGIN = 1.7; // radii around the outermost cores
const LONGEST_TEXT = 10;

const canvases = new WeakMap();

function canvasOf(survey) {
  if (!canvases.has(survey)) {
    const canvas = element("canvas", { width: survey.width, height: survey.height });
    canvas.getContext("2d").drawImage(survey, 0, 0);
    canvases.set(survey, canvas);
  }
  return canvases.get(survey);
}

// Patients' ids mostly differ at their ends.
const shortened = (text) => (text.length > LONGEST_TEXT ? `…${text.slice(1 - LONGEST_TEXT)}` : text);

export function slidePicture(all, { status, survey, changed, chosen, onChoose }) {
  const cores = all.filter(({ place }) => place);
  const onMap = cores.every(({ centre }) => centre); // or else each is an image of its own
  const discs = cores.map(({ centre, radius, cell }) =>
    onMap ? { y: centre[0] / radius[0], x: centre[1] / radius[1] } : { y: 2.6 * cell[0], x: 2.6 * cell[1] },
  );
  const [[left, width], [top, height]] = ["x", "y"].map((axis) => {
    const [low, high] = [Math.min, Math.max].map((extreme) => extreme(...discs.map((disc) => disc[axis])));
    return [low - MARGIN, high - low + 2 * MARGIN];
  });
  const picture = svgElement("svg", { viewBox: `${left} ${top} ${width} ${height}`, role: "img", "aria-label": "The cores, as on the map" });
  const frame = element("div", {}, picture);
  frame.style.setProperty("--ratio", width / height);
  frame.style.setProperty("--across", width);
  if (onMap && survey) {
    const [rows, columns] = [status.rows / cores[0].radius[0], status.columns / cores[0].radius[1]];
    const part = (length, whole) => `${(100 * length) / whole}%`;
    const backdrop = canvasOf(survey);
    Object.assign(backdrop.style, { left: part(-left, width), top: part(-top, height), width: part(columns, width), height: part(rows, height) });
    frame.prepend(backdrop);
  }
  cores.forEach((core, index) => {
    const marks = { first: core.name === "A1", changed: changed.has(core.place), chosen: core.place === chosen, nameless: !core.name };
    const group = svgElement(
      "g",
      { class: Object.keys(marks).filter((mark) => marks[mark]).join(" "), "data-place": core.place, transform: `translate(${discs[index].x} ${discs[index].y}) scale(0.02)` },
      svgElement("title", {}, [core.place, core.name, core.patient, core.label].filter(Boolean).join(" · ")),
      svgElement("circle", { r: 54 }),
      svgElement("text", { class: "name", y: core.patient ? -2 : 10 }, core.name || core.place),
      svgElement("text", { y: 23 }, shortened(core.patient ?? "")),
    );
    group.onclick = () => onChoose(core.place);
    picture.append(group);
  });
  return frame;
}
