// How times and a core's state are put.

import { element } from "./dom.js";

// A symbol and a tone, so that neither is needed to tell a state. The symbols are the report's.
export const LOOKS = {
  "measured": ["✓", "good"],
  "measuring": ["◔", "busy"],
  "waiting": ["·", "quiet"],
  "not measured": ["✕", "bad"],
  "partly measured": ["◐", "bad"],
  "mostly rejected": ["▼", "caution"],
  "bad reading": ["!", "caution"],
  "no tissue": ["○", "caution"],
  "not analysed": ["…", "quiet"],
  "not filed": ["≠", "caution"],
  "not found": ["?", "caution"],
  "not asked for": ["–", "quiet"],
};

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const coreKey = (core) => core.place || core.name;

const HOURS = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
export const timeOfDay = (time) => new Date(time).toLocaleTimeString("en-GB", HOURS);

// In the browser's time zone, with the day unless it is today.
export function when(time) {
  const date = new Date(time);
  const days = Math.abs(date - Date.now()) / 864e5;
  if (date.toDateString() === new Date().toDateString()) return timeOfDay(date);
  const day = days < 6 ? { weekday: "short" } : { day: "numeric", month: "short" };
  return `${date.toLocaleDateString("en-GB", day)} ${timeOfDay(date)}`;
}

// The daemon puts commands between backticks.
export const withCommands = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? element("kbd", {}, part) : part));

export function whose({ patient, label }) {
  return patient === null ? "" : [patient || "No patient", label].filter(Boolean).join(" · ");
}
