// Confirming or correcting which core is whose. The daemon says what each choice would do, and it
// does only what was last shown here.

import { command } from "./api.js";
import { counted, element, offer, toast } from "./dom.js";
import { jobOf } from "./night-actions.js";
import { refreshNow } from "./night-data.js";
import { slidePicture } from "./night-slide.js";
import { capital, whose } from "./night-words.js";
import { state } from "./store.js";

const CORNERS = ["top-left", "top-right", "bottom-left", "bottom-right"];
const NOBODY = "none";

const choices = (values) => values.map((value) => [capital(value.replace("-", " ")), value]);
const labelled = (text, control) => [element("label", { htmlFor: control.id }, text), control];
const described = (core) => (core.name ? `${core.name} · ${whose(core)}` : "no identity");

function changesIn({ before, after }) {
  const earlier = new Map(before.cores.map((core) => [core.place, core]));
  const pairs = after.cores.filter(({ place }) => place).map((core) => [earlier.get(core.place), core]);
  const changed = pairs.filter(([was, is]) => described(was) !== described(is));
  return {
    changed,
    filed: pairs.filter(([, is]) => is.name).length,
    moved: changed.filter(([was, is]) => was.name && is.name).length,
    gained: changed.filter(([was]) => !was.name).length,
    lost: changed.filter(([, is]) => !is.name).length,
  };
}

function outcomeOf({ before, after }, { changed, filed, moved, gained, lost }) {
  const lines = [
    moved && `${counted(moved, "core")} will be filed under another name than now.`,
    gained && `${counted(gained, "core")} will get an identity.`,
    lost && `${counted(lost, "core")} will lose ${lost === 1 ? "its" : "their"} identity.`,
    filed && !changed.length && `All ${filed} stay as they are filed now.`,
  ];
  const absent = after.cores.filter(({ place }) => !place).map(({ name }) => name);
  const row = ([was, is]) => element("tr", {}, [is.place, described(was), described(is)].map((text) => element("td", {}, text)));
  return [
    after.naming.withheld && element("p", { className: "notice caution" }, element("strong", {}, "No core would be filed. "), after.naming.withheld),
    lines.some(Boolean) && element("p", { className: `notice ${moved || lost ? "bad" : "good"}` }, lines.filter(Boolean).join(" ")),
    filed && before.naming.withheld && element("p", { className: "caution small" }, `Your word sets this aside: ${before.naming.withheld}`),
    absent.length && element("p", { className: "quiet small" }, `On the sheet, but not found: ${absent.join(", ")}.`),
    changed.length && element(
      "table",
      {},
      element("thead", {}, element("tr", {}, ["Place", "Now", "Will be"].map((text) => element("th", {}, text)))),
      element("tbody", {}, changed.map(row)),
    ),
  ].filter(Boolean);
}

export function checkIdentities() {
  const { run, status, survey, cores: { naming, cores } } = state;
  const places = cores.map(({ place }) => place).filter(Boolean);
  const draft = { anchors: { ...naming.anchors }, singles: { ...naming.singles } };
  let place = places.includes(state.chosenCore) ? state.chosenCore : places[0];
  let shown = null; // the daemon's reply to the draft as it stands, and that request
  let turn = 0;

  const menu = (id, onchange) => element("select", { id, onchange });
  const [a1, rowsRun] = [menu("a1", preview), menu("rows-run", preview)];
  const placeMenu = menu("core-place", () => choose(placeMenu.value));
  const nameMenu = menu("core-name", nameCore);
  const scope = menu("core-scope", () => nameMenu.value && nameCore());
  const overrule = element("input", { type: "checkbox", checked: naming.overruled, onchange: preview });
  const overruling = element("label", {}, overrule, "I am sure, though the sheet's pattern speaks against it");
  const corrections = element("p", { className: "row wrap small" });
  const picture = element("div", { className: "night-slide" });
  const enlarge = element("button", { id: "enlarge", ariaPressed: "false" }, "Enlarge");
  enlarge.onclick = () => (enlarge.ariaPressed = String(enlarge.ariaPressed === "false"));
  const outcome = element("div", { id: "outcome", className: "stack", "aria-live": "polite" });
  const vouched = element("input", { id: "vouched", type: "checkbox", onchange: enable });
  const vouching = element("label", { className: "grow" }, vouched, "I have compared this with the slide and its sheet");
  const file = element("button", { id: "file", className: "primary", onclick: carryOut }, "File");

  offer(a1, [...(naming.a1 ? [] : [["Choose", ""]]), ...choices(CORNERS)], naming.a1 ?? "");
  offer(rowsRun, [...(naming.rows_run ? [] : [["Choose", ""]]), ...choices(["across", "down"])], naming.rows_run ?? "");
  const scopes = [["That core alone", "singles"], ["All the others too", "anchors"]].slice(0, naming.by_name ? 1 : 2);
  offer(scope, scopes, naming.withheld && !naming.by_name ? "anchors" : "singles");

  function choose(chosen) {
    place = chosen;
    const kind = ["anchors", "singles"].find((each) => place in draft[each]);
    const names = [["As the sheet lies", ""], ["Nobody's", NOBODY], ...naming.names.map((name) => [name, name])];
    offer(placeMenu, places.map((each) => [each, each]), place);
    offer(nameMenu, names, kind ? draft[kind][place] || NOBODY : "");
    scope.value = kind ?? scope.value;
    if (shown) drawSlide();
  }

  function nameCore() {
    delete draft.anchors[place];
    delete draft.singles[place];
    if (nameMenu.value === NOBODY) draft.singles[place] = "";
    else if (nameMenu.value) draft[scope.value][place] = nameMenu.value;
    preview();
  }

  function drawSlide() {
    const changed = new Set(changesIn(shown.reply).changed.filter(([was]) => was.name).map(([was]) => was.place));
    picture.replaceChildren(slidePicture(shown.reply.after.cores, { status, survey, changed, chosen: place, onChoose: choose }));
  }

  function enable() {
    const changes = shown && changesIn(shown.reply);
    vouching.hidden = Boolean(shown && !changes.filed);
    vouched.disabled = !shown;
    file.disabled = !shown || (changes.filed ? !vouched.checked : !changes.lost);
    file.className = shown && !changes.filed && changes.lost ? "danger" : "primary";
    if (shown) file.textContent = changes.filed ? `File ${counted(changes.filed, "core")}` : changes.lost ? "Withdraw all identities" : "File";
  }

  function showCorrections() {
    const told = Object.entries(draft).flatMap(([kind, names]) =>
      Object.entries(names).map(([at, name]) => `${at} is ${name || "nobody's"}${kind === "anchors" ? ", fixing the rest" : ""}`),
    );
    const clear = () => {
      Object.assign(draft, { anchors: {}, singles: {} });
      choose(place);
      preview();
    };
    corrections.hidden = !told.length;
    corrections.replaceChildren(element("span", { className: "grow" }, told.join("; ")), element("button", { onclick: clear }, "Clear"));
  }

  // The whole statement each time, so that nothing unseen from an earlier one stays in force.
  async function preview(apology) {
    const mine = ++turn;
    const mayOverrule = naming.by_name || Object.keys(draft.anchors).length > 0;
    overrule.checked &&= mayOverrule;
    const orientation = naming.by_name ? {} : { a1: a1.value, rows_run: rowsRun.value };
    const request = structuredClone({ request: "identify", run, reset: true, confirm: true, overrule: overrule.checked, ...orientation, ...draft });
    const notice = (text, tone) => element("p", { className: `notice ${tone}`, role: "alert" }, text);
    [shown, vouched.checked, dialog.ariaBusy] = [null, false, "true"];
    enable();
    showCorrections();
    try {
      if (Object.values(orientation).includes("")) throw new Error("Say where A1 is, and which way its row runs.");
      const reply = await command(request);
      if (mine !== turn) return;
      shown = { request, reply };
      outcome.replaceChildren(...(typeof apology === "string" ? [notice(apology, "bad")] : []), ...outcomeOf(reply, changesIn(reply)));
      drawSlide();
    } catch (error) {
      if (mine !== turn) return;
      outcome.replaceChildren(notice(error.message, "caution"));
      const unnamed = cores.map((core) => ({ ...core, name: "", patient: null }));
      picture.replaceChildren(slidePicture(unnamed, { status, survey, changed: new Set(), chosen: place, onChoose: choose }));
    }
    overruling.hidden = !(mayOverrule && (overrule.checked || !shown || shown.reply.after.naming.withheld));
    dialog.ariaBusy = "false";
    enable();
  }

  async function carryOut() {
    const { request, reply } = shown;
    [file.disabled, dialog.inert] = [true, true];
    try {
      const done = await command({ ...request, seen: reply.seen });
      dialog.close();
      const { filed } = changesIn(done);
      toast(done.note || (filed ? `${counted(filed, "core")} ${filed === 1 ? "is" : "are"} filed.` : "No core is filed under a patient."), done.note ? "error" : "done");
    } catch (error) {
      preview(error.message);
    }
    dialog.inert = false;
    refreshNow();
  }

  const job = jobOf(run);
  const siblings = state.service?.jobs.filter((other) => job && other !== job && other.loading === job.loading) ?? [];
  const dialog = element(
    "dialog",
    { id: "identities", "aria-label": "Which core is whose", onclose: () => dialog.remove() },
    element("h3", {}, `Which core is whose · ${status.name}`),
    enlarge,
    picture,
    element(
      "div",
      { className: "stack night-choices" },
      element("h2", {}, "How the sheet lies"),
      naming.by_name
        ? element("p", { className: "quiet" }, "The cores were placed by the sheet's own names.")
        : element("div", { className: "fields" }, labelled("A1 is at the", a1), labelled("A1 to A2 runs", rowsRun)),
      element("h2", {}, "A core that you are sure of"),
      element("div", { className: "fields" }, labelled("The core at", placeMenu), labelled("is", nameMenu), labelled("which names", scope)),
      corrections,
      overruling,
      element("h2", {}, "What this will do"),
      siblings.length > 0 && element("p", { className: "quiet small" }, "It also holds for cores that were measured again from this viewer, but not for a job that was submitted as a plan."),
      outcome,
    ),
    element("div", { className: "row wrap end" }, vouching, element("button", { autofocus: true, onclick: () => dialog.close() }, "Go back"), file),
  );
  document.body.append(dialog);
  dialog.showModal();
  choose(place);
  preview();
}
