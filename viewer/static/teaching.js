// The Teach tab.

import { element, iconButton } from "./dom.js";
import { addTab } from "./shell.js";
import { state, watch } from "./store.js";
import "./teaching-drawing.js";
import { classesSection } from "./teaching-classes.js";
import { clustersSection } from "./teaching-clusters.js";
import { setNotice } from "./teaching-parts.js";
import { annotationsSection, photographSection } from "./teaching-photograph.js";
import { regionsSection } from "./teaching-regions.js";
import { teachInTurn } from "./teaching-state.js";

const undo = (redo) => teachInTurn((taught) => taught[redo ? "redo" : "undo"] && { request: "undo", revision: taught.revision, redo });

const undoButton = iconButton("undo", "Undo", () => undo(false));
const redoButton = iconButton("redo", "Redo", () => undo(true));
const lastStep = element("span", { className: "quiet small grow clip" });
const history = element("div", { className: "row needs-control taught-history" }, lastStep, element("span", { className: "taught-buttons" }, undoButton, redoButton));
const notice = element("p");
const sections = element("div", { className: "sections" }, clustersSection, regionsSection, photographSection, annotationsSection, classesSection);
const pane = element("div", { id: "teaching" }, history, notice, sections);

const tab = addTab({ id: "teach", label: "Teach", order: 30, node: pane });
watch("draftRegion", ({ draftRegion }) => draftRegion && tab.show());

watch(["teaching", "teachingTrouble", "mayControl", "run", "connected"], ({ teaching, teachingTrouble, mayControl, run, connected }) => {
  pane.classList.toggle("watching", !mayControl);
  sections.hidden = history.hidden = !teaching;
  sections.inert = history.inert = !connected || Boolean(teachingTrouble);
  if (teachingTrouble && connected) setNotice(notice, teachingTrouble, state.legend.length ? "bad" : "");
  else if (!teaching) setNotice(notice, run ? "Reading what has been taught…" : "There is no map to teach on yet.", "");
  else setNotice(notice, mayControl ? "" : "This viewer may only watch. Teaching needs the right to control.", "");
  Object.assign(undoButton, { disabled: !teaching?.undo, title: `Undo ${teaching?.undo ?? ""}` });
  Object.assign(redoButton, { disabled: !teaching?.redo, title: `Redo ${teaching?.redo ?? ""}` });
  lastStep.textContent = teaching?.undo ? `Saved: ${teaching.undo}` : "Each step is saved, and can be undone.";
});

// In an input that holds unsaved text, the keys undo the typing.
document.addEventListener("keydown", (event) => {
  const { target } = event;
  const typing = target.closest?.("dialog, textarea, input[type=number]") || (target.type === "text" && target.value !== target.defaultValue);
  const key = event.key?.toLowerCase();
  if (!(event.ctrlKey || event.metaKey) || !["z", "y"].includes(key) || typing || !state.mayControl) return;
  if (!pane.checkVisibility()) return;
  event.preventDefault();
  undo(key === "y" || event.shiftKey);
});
