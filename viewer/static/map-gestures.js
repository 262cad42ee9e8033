// Mouse, touch and keyboard on the map. Two fingers, or the middle button, pan under any tool.

const SLIP = { mouse: 4, pen: 6, touch: 10 }; // CSS pixels that a click may move
const WHEEL_PIXELS = [1, 20, 400]; // by the event's `deltaMode`
const KEY_PAN = 60;
const KEY_ZOOM = 1.4;
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

const middle = ([a, b]) => [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2];
const apart = ([a, b]) => Math.hypot(a[0] - b[0], a[1] - b[1]);

export function listen(canvas, view, tools, redraw) {
  const held = new Map(); // the pointers that are down, and where
  let press = null; // {from, dragged, pans} while a single pointer is down

  const on = (type, handler, target = canvas) =>
    target.addEventListener(type, (event) => handler(event) === false || redraw(), { passive: false });
  const pointOf = (event) => {
    const { left, top } = canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };

  on("pointerdown", (event) => {
    if (event.button > 1) return;
    const from = pointOf(event);
    canvas.setPointerCapture(event.pointerId);
    held.set(event.pointerId, from);
    Object.assign(tools, { pointer: from, cross: false });
    const aside = held.size > 1 || event.button === 1;
    if (aside) tools.endStroke(false);
    press = { from, dragged: aside, pans: aside || tools.shape === "point" };
  });

  on("pointermove", (event) => {
    const point = pointOf(event);
    Object.assign(tools, { pointer: point, cross: false });
    if (!held.has(event.pointerId)) return;
    press.dragged ||= apart([point, press.from]) > (SLIP[event.pointerType] ?? SLIP.mouse);
    if (!press.dragged) return;
    const before = [...held.values()];
    const after = [...held.set(event.pointerId, point).values()];
    if (held.size > 1) {
      view.pan(...middle(after).map((at, axis) => at - middle(before)[axis]));
      view.zoomAt(apart(after) / apart(before) || 1, ...middle(after));
    } else if (press.pans) view.pan(point[0] - before[0][0], point[1] - before[0][1]);
    else tools.stroke(press.from, point);
    canvas.classList.toggle("panning", press.pans);
  });

  for (const type of ["pointerup", "pointercancel"]) {
    on(type, (event) => {
      if (!held.delete(event.pointerId)) return;
      canvas.classList.remove("panning");
      if (press.dragged) tools.endStroke(type === "pointerup");
      else if (type === "pointerup") tools.click(press.from);
    });
  }

  on("pointerleave", (event) => {
    if (tools.cross) return;
    tools.pointer = null;
    tools.touched = event.pointerType === "touch" ? view.toMap(...pointOf(event)) : null;
  });

  on("wheel", (event) => {
    event.preventDefault();
    const turn = event.deltaY * WHEEL_PIXELS[event.deltaMode] * (event.ctrlKey ? 4 : 1); // a touchpad's pinch
    view.zoomAt(Math.exp(-Math.max(-200, Math.min(turn, 200)) / 400), ...pointOf(event));
  });

  on("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return false;
    const centre = [view.width / 2, view.height / 2];
    const pan = () => {
      const [dx, dy] = event.shiftKey ? [view.zoom, view.zoom * view.aspect] : [KEY_PAN, KEY_PAN];
      view.pan(ARROWS[event.key][0] * dx, ARROWS[event.key][1] * dy);
    };
    const action = event.key in ARROWS ? pan : {
      "+": () => view.zoomAt(KEY_ZOOM),
      "=": () => view.zoomAt(KEY_ZOOM),
      "-": () => view.zoomAt(1 / KEY_ZOOM),
      0: () => view.fit(),
      " ": () => tools.click(centre),
      Enter: () => (tools.shape === "point" ? tools.click(centre) : tools.finish()),
      Backspace: () => tools.undoCorner(),
    }[event.key];
    if (!action) return false;
    event.preventDefault();
    if (event.key in ARROWS || event.key === " " || !tools.pointer) Object.assign(tools, { pointer: centre, cross: true });
    action();
  });

  on("blur", () => {
    if (tools.cross) Object.assign(tools, { pointer: null, cross: false });
  });

  on("keydown", (event) => event.key === "Escape" && !event.target.closest("dialog, input, select, textarea") && tools.cancel(), document);
}
