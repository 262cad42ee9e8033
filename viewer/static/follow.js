// Follows the gateway by long polling. Of the state's parts, only those that changed travel.

import { UNREACHABLE, send } from "./api.js";
import { state, update, watch } from "./store.js";

const FRAME_PAUSE_MS = 80;
const RETRY_MS = 1500;

let revision = -1;
let tags = {};
let waiting = new AbortController();

function askAnew() {
  revision = -1;
  waiting.abort();
}

watch(["pinned"], askAnew);
addEventListener("visibilitychange", askAnew);
addEventListener("hashchange", () => location.reload());

async function poll() {
  waiting = new AbortController();
  // A browser has six connections for all its tabs, so a hidden one does not keep one waiting.
  const query = new URLSearchParams({ after: document.hidden ? -1 : revision, run: state.pinned, held: Object.values(tags).join() });
  const reply = await (await send(`api/state?${query}`, { signal: waiting.signal })).json();
  ({ revision, tags } = reply);
  // What belongs to the last run must not be seen with the next, even for a moment.
  update("run" in reply.parts && reply.parts.run !== state.run ? { cut: null, names: null, ...reply.parts } : reply.parts);
}

export async function follow() {
  for (;;) {
    let pauseMs = document.hidden ? RETRY_MS : FRAME_PAUSE_MS;
    try {
      await poll();
    } catch (error) {
      if (waiting.signal.aborted) continue;
      [revision, pauseMs] = [-1, RETRY_MS];
      for (const part of ["connected", "mayControl", "trouble"]) delete tags[part];
      update({ connected: false, mayControl: false, trouble: error.status ? error.message : UNREACHABLE });
      if (error.status === 401) return;
    }
    await new Promise((resume) => setTimeout(resume, pauseMs));
  }
}
