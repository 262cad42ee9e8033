// What it all comes to: the classes, their pixels, and the command that trains on them.

import { element, iconButton, section, swatch, toast } from "./dom.js";
import { state, update, watch } from "./store.js";
import { hint, keyedList, nameInput, setNotice, showName } from "./teaching-parts.js";
import { classColour, teach } from "./teaching-state.js";

const COPY_ICON = "M7 7h10v10H7zM13 4V3H3v10h1";

function classRow(old) {
  const rename = (name) => teach({ request: "rename-class", old, name });
  const [colour, pixels] = [swatch(""), element("span", { className: "taught-pixels number small quiet" })];
  const input = nameInput({ "aria-label": `Rename ${old}` }, rename);
  const forget = iconButton("trash", `Forget ${old}`, () => rename(""));
  forget.classList.add("needs-control");
  return {
    node: element("li", { className: "row" }, colour, input, pixels, forget),
    show(count) {
      colour.style.backgroundColor = classColour(old);
      pixels.textContent = `${count.toLocaleString("en")} px`;
      showName(input, old);
    },
  };
}

function toggle(label, key) {
  const box = element("input", { type: "checkbox", onchange: () => update({ [key]: box.checked }) });
  watch(key, () => (box.checked = state[key]));
  return element("label", {}, box, label);
}

// As the daemon's shell would take it, whatever the folder is called.
function quoted(path) {
  if (!path.startsWith("/")) return /^[\w.:\\-]+$/.test(path) ? path : `"${path}"`;
  return /^[\w./-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`;
}

const list = keyedList("Classes", classRow);
const empty = hint("Name clusters or draw regions. What they label is listed here.");
const toggles = element("div", { className: "taught-toggles" }, toggle("Only labelled pixels", "showLabels"), toggle("Outlines", "showOutlines"));
const problem = element("p");
const commandText = element("code", { className: "grow" });
const copy = () => navigator.clipboard.writeText(commandText.textContent).then(() => toast("The command is copied."), (error) => toast(error.message, "error"));
const training = element("div", { className: "row taught-command" }, commandText, iconButton(COPY_ICON, "Copy the command", copy));

export const classesSection = section("Classes to train on", empty, list.node, toggles, problem, training);

watch(["run", "layer", "cut"], () => update({ showLabels: false })); // or it would hide what was chosen
watch(["teaching", "names", "palette", "mayControl"], ({ teaching }) => {
  const classes = teaching?.classes ?? [];
  list.show(classes.map(({ name, pixels }) => [name, pixels]));
  empty.hidden = classes.length > 0;
  toggles.hidden = !classes.length && !state.showLabels;
  setNotice(problem, teaching?.problem ? "Training is refused until the annotations from QuPath are placed or removed." : "");
  training.hidden = !classes.length || Boolean(teaching.problem);
  if (teaching) commandText.textContent = `kayser train ${quoted(teaching.data)} --out taught.kayser`;
});
