// The instrument at a glance, for a single scan as for a job: finish, state, laser, and steering.

import { element, icon } from "./dom.js";
import { jobOf, steer } from "./night-actions.js";
import { when } from "./night-words.js";
import { addHeaderItem } from "./shell.js";
import { state, watch } from "./store.js";

const PHASES = { suspended: "Suspended", pausing: "Pausing after this tile", paused: "Paused", cancelling: "Cancelling" };
const LASER = {
  off: ["Laser off", "quiet"],
  armed: ["Laser armed", "caution"],
  emitting: ["Laser emitting", "bad"],
  unknown: ["Laser unknown", "bad"],
};

const finish = element("span", { id: "finish", className: "quiet" });
const phase = element("span", { id: "phase", className: "badge caution", role: "status" });
const laser = element("span", { id: "laser" });

// The page may show an earlier run while the instrument is at another.
const begun = () => state.service?.jobs.filter((job) => job.run && job.start) ?? [];
const lastJob = () => begun().find((job) => !job.ended) ?? begun().sort((one, other) => Date.parse(other.start) - Date.parse(one.start))[0];

function button(action, label, symbol) {
  return element("button", { id: action, onclick: () => steer(action, jobOf(state.run)) }, icon(symbol), label);
}

const buttons = {
  pause: button("pause", "Pause", "pause"),
  resume: button("resume", "Resume", "play"),
  cancel: button("cancel", "Cancel", "stop"),
};
const steering = element("div", { className: "row" }, Object.values(buttons));
[finish, phase, laser, steering].forEach((node) => addHeaderItem(node));

function showLaser({ activity, connected, run }) {
  const last = lastJob();
  const elsewhere = Boolean(last?.arm && last !== jobOf(run)); // so this run's word on it is outdated
  laser.hidden = !activity || activity.laser === "none" || (elsewhere && last.ended);
  if (laser.hidden) return;
  const [text, tone] = !connected ? LASER.unknown : elsewhere ? ["Laser in use", "caution"] : LASER[activity.laser];
  laser.className = `badge ${tone}`;
  laser.replaceChildren(icon("laser"), text);
}

watch(["activity", "connected", "mayControl", "service", "run"], ({ activity, connected, mayControl, service, run }) => {
  const going = Boolean(connected && activity && activity.phase !== "ended");
  const held = going && ["pausing", "paused"].includes(activity.phase);
  const forecast = going && activity.phase === "running" && (jobOf(run)?.finish ?? activity.finish);
  finish.hidden = !forecast;
  finish.textContent = forecast ? `Ends about ${when(forecast)}` : "";
  phase.textContent = (going && PHASES[activity.phase]) || "";
  phase.hidden = !phase.textContent;
  steering.hidden = !(going && mayControl) || activity.phase === "cancelling" || Boolean(service && !jobOf(run));
  buttons.pause.hidden = held;
  buttons.resume.hidden = !held;
  showLaser(state);
});
