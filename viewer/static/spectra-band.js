// Choosing the band, or the ratio of two, that the map shows.

import { element, iconButton, token } from "./dom.js";
import { state, update, watch } from "./store.js";

const PARTS = { band_cm1: ["Band", "--accent"], over_cm1: ["Divide by", "--caution"] };

// `axis()` gives the measured bands, and `mark(ranges)` shades the chosen ones.
export function bandChooser(axis, mark) {
  let dragging = "band_cm1";
  let before = { name: "clusters" };

  const chosen = () => (state.layer.name === "band" ? state.layer : {});
  const nearest = (value) => axis().reduce((best, band) => (Math.abs(band - value) < Math.abs(best - value) ? band : best));

  // The ends go to measured bands, so that the map is of just what the fields say.
  function choose(part, range) {
    const ends = range && range.map(nearest).sort((a, b) => a - b);
    if (state.layer.name !== "band") before = state.layer;
    if (part === "band_cm1" && !ends) update({ layer: before });
    else update({ layer: { name: "band", over_cm1: null, ...chosen(), [part]: ends } });
  }

  function controls([part, [label, colour]]) {
    const typed = () => {
      const values = ends.map((end) => end.valueAsNumber).filter(Number.isFinite);
      if (values.length) choose(part, [values[0], values.at(-1)]);
    };
    const ends = ["from", "to"].map((end) =>
      element("input", { type: "number", step: "any", placeholder: end, "aria-label": `${label} ${end}`, onchange: typed }),
    );
    const aim = () => {
      dragging = part;
      show();
    };
    const button = element("button", { title: "Drag on a spectrum to choose it", onclick: aim }, element("span", { className: "swatch", style: { backgroundColor: token(colour) } }), label);
    const clear = iconButton("close", `Clear ${label.toLowerCase()}`, () => choose(part, null));
    return { part, colour, ends, button, clear, node: element("div", { className: "spectra-band" }, button, ends, clear) };
  }

  const parts = Object.entries(PARTS).map(controls);

  function show() {
    if (!chosen().band_cm1) dragging = "band_cm1";
    for (const { part, ends, button, clear } of parts) {
      const range = chosen()[part];
      ends.forEach((end, side) => (end.value = range ? Number(range[side].toFixed(1)) : ""));
      for (const control of [button, ...ends]) control.disabled = part === "over_cm1" && !chosen().band_cm1;
      button.ariaPressed = String(part === dragging);
      clear.style.visibility = range ? "" : "hidden";
    }
    mark(parts.filter(({ part }) => chosen()[part]).map(({ part, colour }) => ({ range: chosen()[part], colour: token(colour) })));
  }

  watch("layer", show);
  const hint = element("span", { className: "quiet small clip grow" }, `Drag to map a band${matchMedia("(pointer: coarse)").matches ? "" : "; scroll to zoom"}.`);
  return {
    node: element("div", { className: "row spectra-bands" }, parts.map(({ node }) => node), hint),
    onRange: (range) => choose(dragging, range),
  };
}
