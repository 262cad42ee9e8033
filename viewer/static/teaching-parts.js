// Small parts that the sections of the Teach tab share.

import { confirmDialog, element, icon } from "./dom.js";
import { state, watch } from "./store.js";
import { MAX_NAME_LENGTH } from "./teaching-state.js";

const suggestions = element("datalist", { id: "taught-classes" });
document.body.append(suggestions);
watch("teaching", ({ teaching }) => {
  const names = teaching?.classes.map((each) => each.name) ?? [];
  if (String(names) !== String([...suggestions.options].map((option) => option.value))) {
    suggestions.replaceChildren(...names.map((name) => new Option(name, name)));
  }
});

export const hint = (text) => element("p", { className: "quiet small" }, text);

export const distanceText = (value, unit) => `${value.toFixed(value < 10 ? 1 : 0)} ${unit === "pixels" ? "px" : unit}`;

export function setNotice(node, text, kind = "caution") {
  Object.assign(node, { className: `notice small ${kind}`, textContent: text, hidden: !text });
}

// What is being typed stays, whatever arrives meanwhile. `save` resolves to whether it succeeded.
export function nameInput(properties, save) {
  const input = element("input", { className: "grow", list: suggestions.id, maxLength: MAX_NAME_LENGTH, autocomplete: "off", spellcheck: false, ...properties });
  if (!save) return input;
  let saving = false;
  const finish = async () => {
    if (saving || input.value === input.defaultValue || !input.isConnected) return;
    saving = true;
    const typed = input.value;
    const saved = await save(typed);
    saving = false;
    if (input.value === typed && (saved || document.activeElement !== input)) input.value = input.defaultValue;
  };
  input.onchange = finish;
  input.onkeydown = ({ key }) => {
    if (key === "Enter") finish();
    if (key === "Escape") input.value = input.defaultValue;
  };
  return input;
}

export function showName(input, name) {
  const untouched = input.value === input.defaultValue;
  input.defaultValue = name;
  if (untouched && input.value !== name) input.value = name;
  input.disabled = !state.mayControl;
}

// Resolves to the name, or to null if the person went back.
export async function askName(question, action, value = "") {
  const input = nameInput({ className: "", value, autofocus: true, "aria-label": "Class", placeholder: "such as tumour" });
  input.onfocus = () => input.select();
  input.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    input.closest("dialog").close("yes");
  };
  while (await confirmDialog([element("p", {}, question), input], action)) {
    if (input.value.trim()) return input.value;
  }
  return null;
}

// Rows are kept by key, so that an input keeps its text and its focus. `make` gives {node, show}.
export function keyedList(label, make) {
  const node = element("ul", { className: "taught-list", "aria-label": label });
  let rows = new Map();
  function show(items) {
    const before = rows;
    rows = new Map(items.map(([key]) => [key, before.get(key) ?? make(key)]));
    for (const [key, row] of before) if (!rows.has(key)) row.node.remove();
    const typing = node.contains(document.activeElement);
    items.forEach(([key, item], at) => {
      const row = rows.get(key);
      if (!row.node.parentNode || (!typing && node.children[at] !== row.node)) node.insertBefore(row.node, node.children[at] ?? null);
      row.show(item);
    });
    node.hidden = !items.length;
  }
  return { node, show };
}

export function fileButton(label, accept, take) {
  const picker = element("input", { type: "file", accept, hidden: true, "aria-label": label });
  const text = element("span", {}, label);
  const button = element("button", { onclick: () => picker.click() }, icon("upload"), text);
  picker.onchange = async () => {
    const [file] = picker.files;
    if (!file) return;
    Object.assign(button, { disabled: true }).lastChild.textContent = "Reading…";
    await take(file);
    Object.assign(button, { disabled: false }).lastChild.textContent = label;
    picker.value = "";
  };
  return element("div", {}, button, picker);
}
