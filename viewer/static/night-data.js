// Keeps `cores`, `trends` and `survey` in the store up to date, for the run that is shown.

import { ask, command, decodePicture } from "./api.js";
import { state, update, watch } from "./store.js";

const LEAST_GAP_MS = 1500;
const UNPROMPTED_MS = 10000; // nothing announces a reading, or another person's correction
const NOTHING = { cores: null, trends: null, survey: null, nightTrouble: "", chosenCore: "", patients: false };

update(NOTHING);

let wanted = false;
let urgent = false;
let busy = false;
let endGap = () => {};
let surveyed = ""; // the moment of the survey that has been fetched

// The store tells by identity what is new.
function keep(key, value) {
  if (JSON.stringify(value) !== JSON.stringify(state[key])) update({ [key]: value });
}

async function fetchAll({ run, patients, status, activity, layout }) {
  const [cores, trends] = await Promise.all([
    patients ? command({ request: "patients", run }) : ask({ request: "cores", run }),
    ask({ request: "trends", run }),
  ]);
  if (run !== state.run || patients !== state.patients) return;
  keep("cores", cores);
  keep("trends", trends);
  update({ nightTrouble: "" });
  // It grows until the cores are located, and a job has no layout before that.
  const moment = cores.cores.length ? "whole" : activity && !layout ? status.message : surveyed;
  if (moment === surveyed) return;
  const { picture } = await ask({ request: "survey", run });
  const survey = picture ? await decodePicture(picture) : null;
  if (run !== state.run) return;
  surveyed = moment;
  update({ survey });
}

async function refresh() {
  wanted = true;
  if (busy) return;
  busy = true;
  while (wanted && state.run && state.connected && !document.hidden) {
    const asked = { ...state };
    wanted = urgent = false;
    await fetchAll(asked).catch((error) => asked.run === state.run && update({ nightTrouble: error.message }));
    if (!urgent) await new Promise((resume) => setTimeout((endGap = resume), LEAST_GAP_MS));
  }
  busy = false;
}

// For what a person is waiting to see.
export function refreshNow() {
  urgent = true;
  endGap();
  refresh();
}

export function showPatients(patients) {
  const without = (core) => ({ ...core, patient: null, label: null });
  update({ patients, cores: state.cores && { ...state.cores, cores: state.cores.cores.map(without) } });
}

watch("run", () => {
  surveyed = "";
  update(NOTHING);
});
watch("mayControl", ({ mayControl }) => mayControl || showPatients(false));
watch(["run", "connected", "patients"], refreshNow);
watch(["status", "alerts"], refresh);
document.addEventListener("visibilitychange", refresh);
setInterval(() => (state.cores?.cores.length !== 0 || state.status?.state !== "finished") && refresh(), UNPROMPTED_MS);
