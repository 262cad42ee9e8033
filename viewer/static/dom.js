// Making elements. Text goes in as text nodes, never as markup.

import { ICONS } from "./icons.js";

const TOAST_MS = { error: 12000, done: 4000 };

export const byId = (id) => document.getElementById(id);

// `style` and `dataset` are objects; a name with a hyphen, and `role`, is an attribute.
// Children may be nested in arrays, and null, undefined and false are left out.
export function element(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  node.append(...children.flat(Infinity).filter((child) => (child ?? false) !== false));
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (value === undefined) continue;
    if (name === "style" || name === "dataset") Object.assign(node[name], value);
    else if (name.includes("-") || name === "role" || name === "list") node.setAttribute(name, value);
    else node[name] = value;
  }
  return node;
}

export function svgElement(tag, attributes = {}, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat());
  return node;
}

// By its name in icons.js, or as a path of your own on the same grid.
export function icon(name) {
  const path = svgElement("path", { d: ICONS[name] ?? (/^M[\d.]/.test(name) ? name : ICONS.dot) });
  return svgElement("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, path);
}

export function iconButton(name, label, onclick) {
  return element("button", { className: "icon-button", title: label, "aria-label": label, onclick }, icon(name));
}

export function swatch(colour) {
  return element("span", { className: "swatch", style: { backgroundColor: colour } });
}

export const section = (title, ...children) =>
  element("section", {}, element("h2", {}, title), element("div", { className: "stack" }, children));

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Give a menu its [label, value] choices. Rebuilding it needlessly would close it under the pointer.
export function offer(menu, choices, chosen) {
  if (menu.dataset.choices !== JSON.stringify(choices)) {
    menu.dataset.choices = JSON.stringify(choices);
    menu.replaceChildren(...choices.map((choice) => new Option(...choice)));
  }
  if (menu.value !== chosen) menu.value = chosen;
}

// The value of one of style.css's tokens, such as "--accent", for drawing on a canvas.
const tokens = {};
export const token = (name) =>
  (tokens[name] ||= getComputedStyle(document.documentElement).getPropertyValue(name).trim());

// A thin line of a dark colour would vanish on the page's ground.
export const forLine = (colour, opacity = 1) => `oklch(from ${colour} max(l, 0.53) c h / ${opacity})`;

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

// `kind` is "error" or "done".
export function toast(text, kind = "done") {
  const failed = kind === "error";
  const shelf = byId("toasts");
  for (const earlier of [...shelf.children]) if (earlier.textContent === text) earlier.remove();
  const note = element(
    "div",
    { className: `toast ${failed ? "bad" : "good"}`, role: failed ? "alert" : "status" },
    icon(failed ? "warning" : "check"),
    element("p", {}, text),
    iconButton("close", "Dismiss", () => note.remove()),
  );
  shelf.append(note);
  if (shelf.children.length > 3) shelf.firstChild.remove();
  setTimeout(() => note.remove(), TOAST_MS[failed ? "error" : "done"]);
}

// Resolves to whether the person chose `action`, the label of the confirming button.
export function confirmDialog(text, action = "Confirm") {
  const buttons = element(
    "form",
    { method: "dialog", className: "row end" },
    element("button", { value: "", autofocus: true }, "Go back"),
    element("button", { value: "yes", className: "primary" }, action),
  );
  const dialog = element("dialog", { "aria-label": action }, element("div", { className: "stack" }, text), buttons);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
