// What each layer is called, where its bytes come from, and what each byte means.

import { PALETTES } from "./palette.js";
import { clusterColour, colourOf, inPalette, mergedCluster, nameOf, shownClusters } from "./store.js";

const { top: TOP, pending: PENDING, unknown: UNKNOWN, none: NONE, notScanned: NOT_SCANNED } = PALETTES.bytes;
const OF_CLASSIFIER = { confidence: "Confidence", score: "Score" };
const KEPT_COLOUR = "#5b626c"; // among the reasons for rejection, a pixel that has none
const FADED = 0.16; // how much of its colour a part keeps while another is picked out

export const membership = (name) => name.match(/^membership-(\d+)$/)?.[1];
const range = ([a, b]) => {
  const [low, high] = [Math.min(a, b), Math.max(a, b)].map(Math.round);
  return low === high ? `${low}` : `${low}–${high}`;
};

export function titleOf({ name, band_cm1: band, over_cm1: over }) {
  if (band) return over ? `${range(band)} / ${range(over)} cm⁻¹` : `Band ${range(band)} cm⁻¹`;
  if (membership(name)) return `Membership of cluster ${membership(name)}`;
  const titles = { clusters: "Clusters", classes: "Classes", reasons: "Reasons for rejection", ...OF_CLASSIFIER };
  return Object.hasOwn(titles, name) ? titles[name] : name;
}

// The names of the layers that the run has, in the order of the menu.
export function layerNames({ classes, layerUnits }) {
  const all = Object.keys(layerUnits);
  const scores = Object.keys(OF_CLASSIFIER).filter((name) => all.includes(name));
  const memberships = all.filter(membership).sort((a, b) => membership(a) - membership(b));
  const chemical = all.filter((name) => !scores.includes(name) && !membership(name));
  return [...(classes ? ["classes"] : []), "clusters", ...scores, ...memberships, ...chemical, "reasons"];
}

export function sourceOf({ layer, cut }) {
  if (layer.band_cm1) return { kind: "band", band_cm1: layer.band_cm1, over_cm1: layer.over_cm1 ?? null };
  if (layer.name === "clusters" && cut) return { kind: "leaves", tree: cut.tree };
  if (["clusters", "classes", "reasons"].includes(layer.name)) return { kind: layer.name };
  return { kind: "numbers", name: layer.name };
}

export const isNumbers = (state) => ["numbers", "band"].includes(sourceOf(state).kind);

export function unitOf({ layer, layerUnits }) {
  if (layer.band_cm1) return layer.over_cm1 ? "ratio" : "absorbance";
  return layerUnits[layer.name] ?? "";
}

// Each class and then "unknown", with its `pixels` of the whole map or of one core.
export function classParts({ names, colours }, pixels) {
  return pixels.map((count, index) => ({
    bytes: [index < names.length ? index : UNKNOWN],
    name: names[index] ?? "Unknown",
    colour: inPalette(colours[index] ?? PALETTES.unknown),
    pixels: count,
  }));
}

function clusterParts({ cut, names }) {
  const parts = new Map();
  shownClusters().forEach(({ pixels }, cluster) => {
    const shown = mergedCluster(cluster);
    const unconfirmed = names?.[shown]?.unconfirmed;
    if (!parts.has(shown)) parts.set(shown, { name: nameOf(shown), colour: colourOf(shown), unconfirmed, pixels: 0, bytes: [] });
    parts.get(shown).pixels += pixels;
    if (!cut) parts.get(shown).bytes.push(cluster);
  });
  cut?.labels.forEach((cluster, leaf) => parts.get(mergedCluster(cluster))?.bytes.push(leaf));
  return [...parts].sort(([a], [b]) => a - b).map(([, part]) => part);
}

function reasonParts({ names = {}, pixels = {} }) {
  const found = Object.entries(names).filter(([byte]) => pixels[byte]);
  const parts = found.map(([byte, name]) => ({ bytes: [Number(byte)], name, colour: clusterColour(byte), pixels: pixels[byte] }));
  return [...parts, { bytes: [NONE], name: "Kept", colour: KEPT_COLOUR, pixels: pixels[NONE] ?? 0 }];
}

// The legend's rows: {name, colour, bytes}, and `pixels` for those that are counted.
export function partsOf(state, scale) {
  const { kind, name } = sourceOf(state);
  const parts = [];
  if (kind === "clusters" || kind === "leaves") parts.push(...clusterParts(state));
  else if (kind === "classes" && state.classes) parts.push(...classParts(state.classes, state.classes.pixels));
  else if (kind === "reasons") parts.push(...reasonParts(scale));
  else if (state.classes && Object.hasOwn(OF_CLASSIFIER, name)) parts.push({ bytes: [UNKNOWN], name: "Unknown", colour: PALETTES.unknown });
  if (kind !== "reasons") parts.push({ bytes: [NONE], name: isNumbers(state) ? "Rejected, or no value" : "Rejected", colour: PALETTES.rejected });
  return [...parts, { bytes: [NOT_SCANNED], name: "Not scanned", colour: PALETTES.notScanned }];
}

const channels = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
const mix = (from, to, share) => from.map((channel, i) => Math.round(channel + share * (to[i] - channel)));

// The colour of each byte, as a canvas stores it. What is not scanned, or not yet here, is clear.
export function colourTable(state, scale) {
  const table = new Uint8Array(4 * 256);
  if (isNumbers(state)) {
    const stops = PALETTES.ramps[state.ramp].map(channels);
    for (let byte = 0; byte <= TOP; byte++) {
      const along = (byte / TOP) * (stops.length - 1);
      const stop = Math.min(Math.floor(along), stops.length - 2);
      table.set([...mix(stops[stop], stops[stop + 1], along - stop), 255], 4 * byte);
    }
  }
  for (const { bytes, colour } of partsOf(state, scale)) {
    const faded = state.picked !== null && !bytes.includes(state.picked);
    const rgb = mix(channels(PALETTES.notScanned), channels(colour), faded ? FADED : 1);
    for (const byte of bytes) table.set([...rgb, byte === NOT_SCANNED ? 0 : 255], 4 * byte);
  }
  return new Uint32Array(table.buffer);
}

// A number with the digits that one step of the colours between `limits` can tell.
export function formatValue(value, [low, high]) {
  const decimals = Math.max(0, Math.ceil(-Math.log10((high - low) / 100)));
  return `${Number(value.toFixed(Math.min(decimals, 12)))}`.replace("-", "−");
}

export function describeByte(state, byte) {
  const { limits } = state.scale;
  if (byte === undefined || byte === PENDING) return "";
  if (!isNumbers(state) || byte > TOP) return partsOf(state, state.scale).find(({ bytes }) => bytes.includes(byte))?.name ?? "";
  if (!limits) return "";
  const bound = { 0: "≤ ", [TOP]: "≥ " }[byte] ?? "";
  return `${bound}${formatValue(limits[0] + ((limits[1] - limits[0]) * byte) / TOP, limits)} ${unitOf(state)}`.trim();
}
