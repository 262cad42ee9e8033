// The tools beside the map, and the shape that is being drawn with one.

import { byId, element, icon, toast, token } from "./dom.js";
import { state, update, watch } from "./store.js";

const MAX_CORNERS = 2000;
const NEAR = 10; // CSS pixels within which a click is on a corner
const FREEHAND_STEP = 3;
const HINTS = {
  point: "Click a point.",
  polygon: "Drag round a region, or click its corners.",
  rectangle: "Drag a rectangle, or click two corners.",
};

const distance = ([x, y], [otherX, otherY]) => Math.hypot(x - otherX, y - otherY);

function fourCorners([a, b]) {
  const [top, left] = [0, 1].map((axis) => Math.min(a[axis], b[axis]));
  const [bottom, right] = [0, 1].map((axis) => Math.max(a[axis], b[axis]));
  return [[top, left], [top, right], [bottom, right], [bottom, left]];
}

// Its methods take points on the screen. Corners are kept as places, so a drawing survives a zoom.
export class Tools {
  pointer = null;
  touched = null; // the place that a finger left, whose coordinates can still be read
  cross = false; // whether the keyboard's cross is the pointer
  #tools = new Map();
  #corners = [];
  #beforeStroke = null; // the corners as they were when the present drag began

  constructor(view, onChange) {
    Object.assign(this, { view, onChange });
    this.add({ id: "pixel", label: "Pan, and pick a pixel", icon: "pixel", shape: "point" });
    watch(["mayControl"], () => this.#offer());
  }

  get shape() {
    return this.#tools.get(state.tool).shape;
  }

  add(tool) {
    this.#tools.set(tool.id, { ...this.#tools.get(tool.id), ...tool });
    this.#offer();
  }

  use(id) {
    this.#corners = [];
    this.#beforeStroke = null;
    update({ tool: this.#tools.has(id) ? id : "pixel" });
    for (const button of byId("tools").children) button.ariaPressed = String(button.dataset.tool === state.tool);
    byId("overlay").dataset.tool = state.tool;
    this.#hint();
  }

  click(point) {
    const place = this.view.toMap(...point);
    const on = (corner) => corner && distance(this.view.toScreen(...corner), point) < NEAR;
    if (this.shape === "point") {
      if (state.tool !== "pixel" || this.view.holds(place)) this.#done([place]);
    } else if (on(this.#corners[0]) || on(this.#corners.at(-1))) this.finish();
    else if (this.#corners.push(place) === 2 && this.shape === "rectangle") this.finish();
    this.#hint();
  }

  stroke(from, to) {
    if (!this.#beforeStroke) {
      this.#beforeStroke = this.#corners;
      this.#corners = [...(this.shape === "polygon" ? this.#corners : []), this.view.toMap(...from)];
    }
    if (this.shape === "rectangle") this.#corners[1] = this.view.toMap(...to);
    else if (distance(this.view.toScreen(...this.#corners.at(-1)), to) >= FREEHAND_STEP) this.#corners.push(this.view.toMap(...to));
  }

  // A stroke that began the shape ends it too. One that is not `kept` was the start of a pinch.
  endStroke(kept) {
    const before = this.#beforeStroke;
    if (!before) return;
    this.#beforeStroke = null;
    if (!kept) this.#corners = before;
    else if (!before.length || this.shape === "rectangle") this.finish();
    this.#hint();
  }

  finish() {
    if (!this.#complete) return;
    const every = Math.ceil(this.#corners.length / MAX_CORNERS);
    const corners = this.#corners.filter((_, index) => index % every === 0);
    this.#corners = [];
    this.#hint();
    this.#done(this.shape === "rectangle" ? fourCorners(corners) : corners);
  }

  undoCorner() {
    this.#corners.pop();
    this.#hint();
  }

  // First the shape goes, and then the tool.
  cancel() {
    this.use(this.#corners.length ? state.tool : "pixel");
  }

  draw(context) {
    const outline = (trace) => {
      for (const [colour, width] of [["#000000b0", 3.5], ["#ffffff", 1.5]]) {
        Object.assign(context, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
        context.stroke(trace);
      }
    };
    if (this.cross) {
      const [x, y] = this.pointer;
      outline(new Path2D(`M${x - 12} ${y}h8m8 0h8M${x} ${y - 12}v8m0 8v8`));
    }
    if (!this.#corners.length) return;
    const reach = this.pointer && !this.#beforeStroke ? [this.view.toMap(...this.pointer)] : [];
    let places = [...this.#corners, ...reach];
    if (this.shape === "rectangle" && places.length > 1) places = fourCorners(places);
    const trace = new Path2D();
    for (const place of places) trace.lineTo(...this.view.toScreen(...place));
    trace.closePath();
    context.fillStyle = "#ffffff24";
    context.fill(trace);
    outline(trace);
    const first = new Path2D();
    first.arc(...this.view.toScreen(...this.#corners[0]), 4, 0, 2 * Math.PI);
    context.fillStyle = token("--accent");
    context.fill(first);
    outline(first);
  }

  get #complete() {
    return this.#corners.length >= (this.shape === "polygon" ? 3 : 2);
  }

  async #done(places) {
    try {
      await this.#tools.get(state.tool).onDone?.(places);
    } catch (error) {
      toast(error.message, "error");
    }
  }

  #offer() {
    const allowed = [...this.#tools.values()].filter((tool) => state.mayControl || !tool.needsControl);
    const button = ({ id, label, icon: name, shape }) =>
      element(
        "button",
        { className: "icon-button", title: label, "aria-label": label, "aria-pressed": id === state.tool, dataset: { tool: id }, onclick: () => this.use(id) },
        icon(name ?? shape),
      );
    byId("tools").replaceChildren(...allowed.filter((tool) => !tool.hidden).map(button));
    if (!allowed.some((tool) => tool.id === state.tool)) this.use("pixel");
  }

  #hint() {
    const { label, hint, shape } = this.#tools.get(state.tool);
    byId("hint").hidden = state.tool === "pixel";
    byId("hint").replaceChildren(
      element("p", {}, element("strong", {}, label), " ", element("span", { className: "quiet" }, hint ?? HINTS[shape])),
      element("button", { className: "primary", hidden: !this.#complete, onclick: () => this.finish() }, "Finish"),
      element("button", { onclick: () => this.cancel() }, this.#corners.length ? "Discard" : "Close"),
    );
    this.onChange();
  }
}
