// What the page knows. Values are replaced, never changed in place, so identity tells what is new.

import { PALETTES } from "./palette.js";

export const state = {
  // From the gateway, about the daemon.
  connected: false,
  trouble: "", // why it is not connected
  mayControl: false,
  service: null,
  alerts: [],
  runs: [],
  // From the gateway, about the run that is shown.
  run: null,
  status: null,
  legend: [],
  classes: null,
  layerUnits: {},
  layout: null,
  activity: null,
  preview: null,
  taught: "", // another whenever somebody has taught
  coarse: false, // a first picture, which the whole map will follow
  drawn: 0,
  // This viewer's own.
  pinned: "", // the chosen run; without one the page follows the newest
  layer: { name: "clusters" },
  limits: null, // of a layer of numbers, where the person has typed them
  scale: {}, // what the map's bytes mean now: {limits, usual, names, pixels, missing, error}
  picked: null, // a byte of the part that the legend picks out
  cut: null,
  naming: false, // a name for clusters is being typed, so they must stay as they are
  names: null,
  palette: Object.keys(PALETTES.clusters)[0],
  ramp: Object.keys(PALETTES.ramps)[0],
  tool: "pixel",
};

const watchers = [];

export function update(patch) {
  const changed = Object.keys(patch).filter((key) => state[key] !== patch[key]);
  Object.assign(state, patch);
  for (const { keys, listener } of [...watchers]) {
    if (keys.some((key) => changed.includes(key))) tell(listener);
  }
}

export function watch(keys, listener) {
  watchers.push({ keys: [keys].flat(), listener });
  tell(listener);
}

// One panel's fault must not stop the map.
function tell(listener) {
  try {
    listener(state);
  } catch (error) {
    reportError(error);
  }
}

export function clusterColour(index) {
  const colours = PALETTES.clusters[state.palette];
  return colours[index % colours.length];
}

// A colour of any palette, as the chosen palette has it. Any other colour stays as it is.
const PLACES = new Map(Object.values(PALETTES.clusters).flatMap((set) => set.map((colour, index) => [colour, index])));
export const inPalette = (colour) => (PLACES.has(colour) ? clusterColour(PLACES.get(colour)) : colour);

// A file or an unfinished run has no map until it has been analysed.
export const isAnalysing = ({ status, legend }) => status?.state === "finishing" && !legend.length;

export const shownClusters = () => state.cut?.legend ?? state.legend;

// The cluster that stands for this one, after any merges.
export function mergedCluster(cluster) {
  for (let left = state.names?.length ?? 0; left > 0; left--) cluster = state.names[cluster]?.mergedInto ?? cluster;
  return cluster;
}

export function colourOf(cluster) {
  const shown = mergedCluster(cluster);
  return inPalette(state.names?.[shown]?.colour || shownClusters()[shown]?.colour || clusterColour(shown));
}

export function nameOf(cluster) {
  const shown = mergedCluster(cluster);
  return state.names?.[shown]?.name || `Cluster ${shown}`;
}
