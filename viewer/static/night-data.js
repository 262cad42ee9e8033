// Keeps `cores`, `trends` and `survey` in the store up to date, for the run that is shown.

import { ask, command } from "./api.js";
import { state, update, watch } from "./store.js";

const LEAST_GAP_MS = 1500;
const UNPROMPTED_MS = 10000; // nothing announces a reading, or another person's correction
const NOTHING = { cores: null, trends: null, survey: null, nightTrouble: "", chosenCore: "", patients: false };

update(NOTHING);

let wanted = false;
let busy = false;
let surveyed = null; // the run whose survey has been asked for

// The store tells by identity what is new.
function keep(key, value) {
  if (JSON.stringify(value) !== JSON.stringify(state[key])) update({ [key]: value });
}

async function fetchAll({ run, patients }) {
  const [cores, trends] = await Promise.all([
    patients ? command({ request: "patients", run }) : ask({ request: "cores", run }),
    ask({ request: "trends", run }),
  ]);
  if (run !== state.run || patients !== state.patients) return;
  keep("cores", cores);
  keep("trends", trends);
  update({ nightTrouble: "" });
  if (!cores.cores.length || surveyed === run) return;
  const { picture } = await ask({ request: "survey", run });
  const bytes = Uint8Array.from(atob(picture), (letter) => letter.charCodeAt(0));
  const survey = picture ? await createImageBitmap(new Blob([bytes])) : null;
  if (run !== state.run) return;
  surveyed = run;
  update({ survey });
}

export async function refresh() {
  wanted = true;
  if (busy) return;
  busy = true;
  while (wanted && state.run && state.connected && !document.hidden) {
    const asked = { ...state };
    wanted = false;
    await fetchAll(asked).catch((error) => asked.run === state.run && update({ nightTrouble: error.message }));
    await new Promise((resume) => setTimeout(resume, LEAST_GAP_MS));
  }
  busy = false;
}

export function showPatients(patients) {
  const without = (core) => ({ ...core, patient: null, label: null });
  update({ patients, cores: state.cores && { ...state.cores, cores: state.cores.cores.map(without) } });
}

watch("run", () => {
  surveyed = null;
  update(NOTHING);
});
watch("mayControl", ({ mayControl }) => mayControl || showPatients(false));
watch(["run", "status", "connected", "patients", "alerts"], refresh);
document.addEventListener("visibilitychange", refresh);
setInterval(() => (state.cores?.cores.length !== 0 || state.status?.state !== "finished") && refresh(), UNPROMPTED_MS);
