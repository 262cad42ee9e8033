// What has been taught about the run that is shown. It is asked for again whenever anybody has taught.

import { ask, command } from "./api.js";
import { toast } from "./dom.js";
import { clusterColour, colourOf, shownClusters, state, update, watch } from "./store.js";

const RETRY_MS = 2500;
const MAX_FILE_MIB = 64;
export const MAX_NAME_LENGTH = 60;

update({ teaching: null, teachingTrouble: "" });

let asking = Promise.resolve();
let turns = Promise.resolve();
let waiting = false;
let retry;
let askedCut = ""; // the one that `state.teaching` describes
let known = { cut: "", names: new Map() }; // by `clusterKey`

export const wireCut = (cut = state.cut) => cut && { tree: cut.tree, labels: [...cut.labels] };
export const cutKey = (cut = state.cut) => (cut ? `${cut.tree} ${cut.labels}` : "");

// A run's own clusters are renumbered by the final pass, and keep their colours.
export const clusterKey = (index) => (state.cut ? index : state.legend[index].colour);

// Resolves once an answer has come that was asked for after this call.
function refresh() {
  if (!waiting) asking = asking.then(askNow);
  waiting = true;
  return asking;
}

async function askNow() {
  waiting = false;
  clearTimeout(retry);
  const { run, cut } = state;
  if (!run || !state.connected) return;
  try {
    const reply = await ask({ request: "teaching", cut: wireCut(cut), unless: state.teaching?.stamp ?? "" });
    if (run !== state.run) return;
    askedCut = cutKey(cut);
    update({ teaching: reply.reply === "teaching" ? reply : state.teaching, teachingTrouble: "" });
    showNames();
  } catch (error) {
    if (run === state.run) update({ teachingTrouble: error.message });
    retry = setTimeout(refresh, RETRY_MS);
  }
}

// Resolves to whether it was carried out. If not, the person has been told why.
export async function teach(request) {
  try {
    await command(request);
    return true;
  } catch (error) {
    toast(error.message, "error");
    return false;
  } finally {
    await refresh();
  }
}

// For a step that builds on what has been taught: `make` gives it once the one before has shown.
export function teachInTurn(make) {
  const { run } = state;
  turns = turns.then(() => {
    const request = run === state.run && state.teaching && make(state.teaching);
    return request && teach(request);
  });
}

export async function teachFile(request, file, remedy) {
  if (file.size > MAX_FILE_MIB * 2 ** 20) {
    return toast(`${file.name} is over the limit of ${MAX_FILE_MIB} MiB. ${remedy}`, "error");
  }
  const reader = new FileReader();
  await new Promise((resolve) => Object.assign(reader, { onloadend: resolve }).readAsDataURL(file));
  if (reader.error) return toast(`${file.name} cannot be read.`, "error");
  return teach({ ...request, file: reader.result.split(";base64,")[1] ?? "" });
}

// That of its clusters, or else one that no cluster has.
export function classColour(name) {
  const clusterOf = (wanted) => state.names?.findIndex((each) => each.name === wanted) ?? -1;
  if (clusterOf(name) >= 0) return colourOf(clusterOf(name));
  const others = (state.teaching?.classes ?? []).filter((each) => clusterOf(each.name) < 0);
  return clusterColour(shownClusters().length + Math.max(0, others.findIndex((each) => each.name === name)));
}

// Clusters of one name are merged into the largest of them.
function showNames() {
  const { teaching, legend } = state;
  const [shown, cut] = [shownClusters(), cutKey()];
  const describesShown = teaching && askedCut === cut && (cut || String(teaching.pixels) === String(legend.map((each) => each.pixels)));
  if (describesShown) known = { cut, names: new Map(shown.map((_, index) => [clusterKey(index), teaching.clusters[index]])) };
  const given = shown.map((_, index) => (known.cut === cut && known.names.get(clusterKey(index))) || { name: "" });
  const largestFirst = [...shown.keys()].sort((a, b) => shown[b].pixels - shown[a].pixels);
  const names = given.map(({ name, share, confirmed }, index) => {
    const into = name ? largestFirst.find((other) => given[other].name === name) : index;
    return { name, share, colour: shown[index].colour, mergedInto: into === index ? null : into, unconfirmed: Boolean(name) && !confirmed };
  });
  const next = names.some((each) => each.name) ? names : null;
  if (JSON.stringify(next) !== JSON.stringify(state.names)) update({ names: next });
}

watch("run", () => {
  known = { cut: "", names: new Map() };
  update({ teaching: null, teachingTrouble: "" });
});
watch(["run", "taught", "drawn", "legend", "cut", "connected"], () => {
  showNames();
  refresh();
});
addEventListener("focus", refresh); // another daemon may show the same folder
