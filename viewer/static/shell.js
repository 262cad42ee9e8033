// The places where features put their parts: tabs, sections of the first tab, the dock, the header.

import { byId, element } from "./dom.js";

function insertInOrder(parent, node, order) {
  node.dataset.order = order;
  parent.insertBefore(node, [...parent.children].find((other) => Number(other.dataset.order) > order) ?? null);
}

const tabButtons = () => [...byId("tabs").children];

function select(chosen) {
  for (const button of tabButtons()) {
    button.ariaSelected = String(button === chosen);
    button.tabIndex = button === chosen ? 0 : -1;
    byId(button.getAttribute("aria-controls")).hidden = button !== chosen;
  }
}

export function addTab({ id, label, order, node }) {
  const badge = element("span", { className: "count", hidden: true });
  const button = element(
    "button",
    { id: `tab-${id}`, role: "tab", "aria-controls": `pane-${id}`, onclick: () => select(button) },
    label,
    badge,
  );
  const selected = tabButtons().find((other) => other.ariaSelected === "true");
  insertInOrder(byId("tabs"), button, order);
  byId("panes").append(element("div", { id: `pane-${id}`, role: "tabpanel", "aria-labelledby": button.id }, node));
  select(selected ?? button);
  return {
    show: () => select(button),
    setBadge: (text) => Object.assign(badge, { textContent: text || "", hidden: !text }),
    setHidden(hidden) {
      button.hidden = hidden;
      if (hidden && button.ariaSelected === "true") select(byId("tab-map"));
    },
  };
}

const sections = element("div", { className: "sections" });
addTab({ id: "map", label: "Map", order: -Infinity, node: sections });

// Returns the section, which is hidden whenever `node` is.
export function addSection({ order, title, node }) {
  const section = element("section", {}, title ? element("h2", {}, title) : null, node);
  node.classList.add("section-body");
  insertInOrder(sections, section, order);
  return section;
}

// The dock shows one thing at a time.
export function addDock(node) {
  const slot = element("div", { hidden: true }, node);
  byId("dock").append(slot);
  return {
    open() {
      for (const other of byId("dock").children) other.hidden = other !== slot;
    },
    close() {
      slot.hidden = true;
    },
  };
}

export function addHeaderItem(node) {
  byId("header-items").append(node);
}

byId("tabs").addEventListener("keydown", (event) => {
  const shown = tabButtons().filter((button) => !button.hidden);
  const at = shown.indexOf(event.target);
  const next = { ArrowLeft: at - 1, ArrowRight: (at + 1) % shown.length, Home: 0, End: -1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  select(shown.at(next));
  shown.at(next).focus();
});

// Where the page handles fingers itself, Chromium would still start an unseen fling after a quick
// swipe, and spend the next tap on stopping it.
const handlesFingers = (node) => node instanceof Element && getComputedStyle(node).touchAction === "none";
document.addEventListener("touchmove", (event) => event.composedPath().some(handlesFingers) && event.preventDefault(), { passive: false });
