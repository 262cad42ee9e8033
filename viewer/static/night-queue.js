// The daemon's jobs and watched folders, and its alerts among the shown run's events.

import { counted, element, iconButton } from "./dom.js";
import { jobOf, steer } from "./night-actions.js";
import { capital, when, withCommands } from "./night-words.js";
import { state, update, watch } from "./store.js";

const ENDED_SHOWN = 3;
const ALERTS_SHOWN = 1;
const TONES = {
  complete: "good", suspended: "caution", pausing: "caution", paused: "caution", cancelling: "caution",
  incomplete: "caution", missed: "bad", failed: "bad", cancelled: "quiet", scheduled: "quiet", due: "quiet",
};

const jobs = element("ul", { id: "jobs", className: "night-list" });
export const queueSection = element("section", {}, element("h2", {}, "Queue"), jobs);

function times({ ended, run, start, finish, state: doing }) {
  if (ended) return `Ended ${when(finish)}`;
  const begins = start && `${run ? "Started" : "Starts"} ${when(start)}`;
  return [begins, finish && doing !== "suspended" && `ends about ${when(finish)}`].filter(Boolean).join(", ");
}

function jobItem(job, { mayControl, connected, runs, run }) {
  const action = ["pausing", "paused"].includes(job.state) ? "resume" : "pause";
  const current = () => state.service.jobs.find(({ number }) => number === job.number);
  const steering = (name, symbol) => iconButton(symbol, `${capital(name)} job ${job.number}`, () => steer(name, current()));
  const hasMap = job.run !== run && runs.some((each) => each.run === job.run);
  return [
    element("strong", { className: "clip", title: job.slide }, `${job.number} · ${job.slide}`),
    element("span", { className: `badge ${TONES[job.state] ?? ""}` }, capital(job.state)),
    element("span", { className: "grow" }),
    hasMap && iconButton("eye", `Show job ${job.number}`, () => update({ pinned: job.run })),
    mayControl && connected && !job.ended && job.state !== "cancelling" && [
      steering(action, action === "pause" ? "pause" : "play"),
      steering("cancel", "stop"),
    ],
  ];
}

function jobProgress(job) {
  const measuring = job.run && !job.ended && job.tiles_planned;
  const tiles = measuring ? `${job.tiles_done} of ${counted(job.tiles_planned, "tile")}` : "";
  const extras = [job.cron && `repeats at ${job.cron}`, job.arm && !job.ended && "may arm the laser"];
  return [
    measuring ? element("progress", { max: job.tiles_planned, value: job.tiles_done, "aria-label": tiles }) : null,
    element(
      "p",
      { className: "row between quiet small" },
      element("span", {}, capital([times(job), ...extras].filter(Boolean).join("; "))),
      element("span", { className: "number" }, tiles),
    ),
    job.text ? element("p", { className: "small" }, withCommands(job.text)) : null,
  ];
}

// A job's buttons outlast its progress, or they would be replaced under the pointer.
const items = new Map();

function kept(job) {
  const hasMap = [job.run === state.run, state.runs.length];
  const key = JSON.stringify([job.state, job.run, hasMap, state.mayControl, state.connected]);
  if (items.get(job.number)?.key !== key) {
    const body = element("div", { className: "stack" });
    const node = element("li", { dataset: { job: job.number } }, element("div", { className: "row" }, jobItem(job, state)), body);
    items.set(job.number, { key, node, body });
  }
  const { node, body } = items.get(job.number);
  body.replaceChildren(...jobProgress(job).filter(Boolean));
  return node;
}

function watchItem({ folder, runs, problems }) {
  return element(
    "li",
    {},
    element("strong", {}, `Watching ${folder}`),
    element("p", { className: "quiet small" }, `${counted(runs.length, "run")} in progress`),
    problems.map((problem) => element("p", { className: "caution small" }, problem)),
  );
}

watch(["service", "mayControl", "connected", "runs", "run"], ({ service }) => {
  queueSection.hidden = !service;
  if (!service) return;
  const turn = (job) => (job.run ? -Infinity : job.start ? Date.parse(job.start) : Infinity);
  const waiting = service.jobs.filter((job) => !job.ended).sort((one, other) => turn(one) - turn(other) || 0);
  const ended = service.jobs.filter((job) => job.ended).slice(-ENDED_SHOWN).reverse();
  const nodes = [...[...waiting, ...ended].map(kept), ...service.watches.map(watchItem)];
  if (!nodes.length) nodes.push(element("li", { className: "quiet" }, "No jobs. Add one with ", element("kbd", {}, "kayser submit"), "."));
  if (nodes.length !== jobs.children.length || nodes.some((node, index) => node !== jobs.children[index])) {
    jobs.replaceChildren(...nodes);
  }
});

const log = element("ol", { id: "alerts", className: "night-list" });
const older = element("ol", { className: "night-list" });
const everything = element("input", { type: "checkbox", onchange: showLog });
const summary = element("summary");
const history = element("details", {}, summary, element("label", { className: "quiet" }, everything, "With this run's other events"), older);
const markRead = element("button", { id: "mark-read", className: "plain small", onclick: () => update({ alertsRead: state.alerts }) }, "Mark as read");
export const alertsSection = element(
  "section",
  {},
  element("h2", {}, "Alerts"),
  log,
  history,
  markRead,
);

const identity = ({ time, text }) => `${Date.parse(time)} ${text}`;

// The daemon also remembers those of earlier nights, which are no news.
export function unreadAlerts() {
  const read = new Set(state.alertsRead?.map(identity));
  const past = state.service?.jobs.filter((job) => job.ended && job !== jobOf(state.run)).map(({ number }) => String(number)) ?? [];
  return state.alerts.filter((alert) => !read.has(identity(alert)) && !past.includes(alert.job));
}

// A finished run's alerts are in its journal alone, and the queue's own in no journal.
function showLog() {
  const events = (state.trends?.events ?? []).filter(({ alert }) => alert || everything.checked);
  const all = [...events.map((event) => ({ ...event, subject: event.alert })), ...state.alerts];
  const unread = new Set(unreadAlerts().map(identity));
  const entries = [...new Map(all.map((entry) => [identity(entry), entry])).values()];
  entries.sort((one, other) => Date.parse(one.time) - Date.parse(other.time)).reverse();
  const item = (entry) =>
    element(
      "li",
      { className: unread.has(identity(entry)) ? "unread" : "" },
      element(
        "p",
        { className: "row quiet small" },
        element("time", { dateTime: entry.time }, when(entry.time)),
        entry.subject ? element("strong", { className: "caution" }, capital(entry.subject)) : null,
        entry.job ? element("span", {}, `Job ${entry.job}`) : null,
      ),
      element("p", {}, withCommands(entry.text)),
    );
  const alerts = entries.filter(({ subject }) => subject);
  const newest = alerts.slice(0, ALERTS_SHOWN);
  log.replaceChildren(...(newest.length ? newest.map(item) : [element("li", { className: "quiet" }, "No alerts.")]));
  older.replaceChildren(...entries.filter((entry) => everything.checked || !newest.includes(entry)).map(item));
  summary.textContent = alerts.length > newest.length ? counted(alerts.length - newest.length, "earlier alert") : "Events";
  history.hidden = alerts.length === newest.length && !state.trends?.events.length;
  markRead.hidden = !unread.size;
}

watch(["alerts", "alertsRead", "trends", "run"], showLog);
