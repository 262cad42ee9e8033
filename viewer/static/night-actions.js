// What a person with the control right can make the instrument do. Each says first what will follow.

import { command } from "./api.js";
import { confirmDialog, counted, element, toast } from "./dom.js";
import { when, withCommands } from "./night-words.js";
import { state } from "./store.js";

const LASER_WARNING = "This arms the laser. Check that the beam is enclosed.";
const paragraphs = (...texts) => texts.filter(Boolean).map((text) => element("p", {}, withCommands(text)));

// A job's full spectra are a run inside its own.
export function jobOf(run) {
  const parent = run?.replace(/[\\/][^\\/]*$/, "");
  return state.service?.jobs.find((job) => job.run && [run, parent].includes(job.run));
}

// Whether the shown run's slide is the one on the stage, so that a job can be added for it.
export function mayAddJobs() {
  const job = jobOf(state.run);
  return Boolean(state.mayControl && job && job.loading === state.service.jobs.at(-1).loading);
}

function agreedTo(action, job) {
  if (action === "cancel") {
    const what = job ? `job ${job.number}, of ${job.slide}` : "the scan";
    const kept = !job || job.run ? "What is measured so far is kept and analysed." : "";
    const text = paragraphs(`Cancel ${what}?`, kept, job?.cron && "Its schedule ends too.");
    return confirmDialog(text, job ? "Cancel the job" : "Cancel the scan");
  }
  if (action === "pause" || !job) return true;
  // A paused job has let go of the devices, so someone may be working at them.
  const text = paragraphs(`Resume job ${job.number}?`, job.text, "The slide must be where it was, and the stage clear.");
  if (job.arm) text.push(element("p", { className: "notice caution" }, LASER_WARNING));
  return confirmDialog(text, job.arm ? "Arm and resume" : "Resume");
}

// Without a `job`, of the daemon's single scan.
export async function steer(action, job) {
  if (!(await agreedTo(action, job))) return;
  try {
    const { notes } = await command({ request: "steer", run: undefined, action, job: job?.number });
    if (notes?.length) toast(notes.join(" "));
  } catch (error) {
    toast(error.message, "error");
  }
}

async function addJob(request, title, explanation) {
  const { run, activity } = state;
  const laser = Boolean(jobOf(run)?.arm || (activity && activity.laser !== "none"));
  try {
    const { job } = await command({ ...request, run, arm: laser, dry_run: true });
    const permit = element("input", { type: "checkbox" });
    const facts = [
      ["Slide", job.slide],
      ["Tiles", job.tiles_planned?.toLocaleString("en")],
      ["Start", job.start ? when(job.start) : "after the paused job"],
      ["Finish", job.finish && `about ${when(job.finish)}, besides any wait for the purge`],
    ].filter(([, value]) => value);
    const content = element(
      "div",
      { className: "stack night-job" },
      element("h3", {}, title),
      element("dl", { className: "fields" }, facts.map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)])),
      element("p", { className: "quiet" }, explanation),
      laser && element("label", { className: "notice caution" }, permit, "The beam is enclosed. Arm the laser for this job."),
    );
    const agreed = confirmDialog(content, "Add to the queue");
    const button = content.closest("dialog").querySelector(".primary");
    permit.onchange = () => (button.disabled = laser && !permit.checked);
    permit.onchange();
    if (!(await agreed)) return;
    const answer = await command({ ...request, run, arm: permit.checked });
    toast(`Job ${answer.job.number} is in the queue.`);
  } catch (error) {
    toast(error.message, "error");
  }
}

export function redo(cores) {
  const what = cores.length === 1 ? cores[0].name || cores[0].place : counted(cores.length, "core");
  const explanation =
    "It is a run of its own, and this one is kept. It pauses unless it finds the same tissue in the same place. " +
    "The two share their identities, and any later correction.";
  return addJob({ request: "redo", places: cores.map(({ place }) => place) }, `Measure ${what} again`, explanation);
}

export function scanRegion(polygon) {
  const explanation = "It is a run of its own, filed under no patient. It pauses unless it finds this run's tissue in the same place.";
  return addJob({ request: "scan-region", polygon }, "Scan this region", explanation);
}
