// The night: the instrument in the header, the cores' tab, and the tab of queue, trends and alerts.

import { element } from "./dom.js";
import { alertsSection, queueSection, unreadAlerts } from "./night-queue.js";
import { trendsSection } from "./night-trends.js";
import { addTab } from "./shell.js";
import { watch } from "./store.js";
import "./night-cores.js";
import "./night-header.js";
import "./night-overlay.js";

const node = element("div", { className: "sections" }, queueSection, alertsSection, trendsSection);
const tab = addTab({ id: "night", label: "Night", order: 50, node });

watch(["service", "alerts", "trends", "alertsRead", "run"], ({ service, alerts, trends }) => {
  tab.setHidden(!(service || alerts.length || trends?.gauges.length || trends?.events.length));
  tab.setBadge(String(unreadAlerts().length || ""));
});
