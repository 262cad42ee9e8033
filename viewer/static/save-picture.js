// Saving what the stage shows as a PNG for a slide or a paper: on white, with legend and scale bar.

import { byId, download, element, iconButton, toast, token } from "./dom.js";
import { formatValue, isNumbers, titleOf, unitOf } from "./layers.js";
import { legendRows } from "./legend.js";
import { failedPattern } from "./map-marks.js";
import { map } from "./map.js";
import { PALETTES } from "./palette.js";
import { state } from "./store.js";

const DENSITY = 2;
const [MARGIN, LINE, LEGEND_WIDTH, RAMP_HEIGHT] = [20, 20, 300, 48];
const [SMALL, SMALL_LINE] = ["11px", 15];
const [INK, QUIET] = ["#15181d", "#5a626d"];

function writer(context) {
  return (text, x, y, { colour = INK, align = "left", font = "13px", room } = {}) => {
    Object.assign(context, { fillStyle: colour, textAlign: align, font: `${font} ${token("--font")}` });
    while (room && text.length > 1 && context.measureText(text).width > room) text = `${text.slice(0, -2)}…`;
    context.fillText(text, x, y);
  };
}

function wrapped(text, room) {
  const ruler = Object.assign(new OffscreenCanvas(1, 1).getContext("2d"), { font: `${SMALL} ${token("--font")}` });
  const lines = [];
  for (const word of text.split(" ")) {
    if (lines.length && ruler.measureText(`${lines.at(-1)} ${word}`).width <= room) lines.push(`${lines.pop()} ${word}`);
    else lines.push(word);
  }
  return lines;
}

function drawLegend(context, rows, limits) {
  const write = writer(context);
  let y = 0;
  if (limits) {
    const stops = PALETTES.ramps[state.ramp];
    const gradient = context.createLinearGradient(0, 0, LEGEND_WIDTH, 0);
    stops.forEach((colour, stop) => gradient.addColorStop(stop / (stops.length - 1), colour));
    context.fillStyle = gradient;
    context.fillRect(0, 0, LEGEND_WIDTH, 14);
    write(formatValue(limits[0], limits), 0, 30);
    write(unitOf(state), LEGEND_WIDTH / 2, 30, { align: "center", colour: QUIET, room: LEGEND_WIDTH / 2 });
    write(formatValue(limits[1], limits), LEGEND_WIDTH, 30, { align: "right" });
    y = RAMP_HEIGHT;
  }
  for (const { colour, name, area = "", share = "", unconfirmed } of rows) {
    Object.assign(context, { fillStyle: colour ?? failedPattern(context), strokeStyle: "#00000050" });
    context.fillRect(0, y, 13, 13);
    context.strokeRect(0.5, y + 0.5, 12, 12);
    write(unconfirmed ? `${name}?` : name, 21, y + 11, { room: LEGEND_WIDTH - (area ? 170 : 21) });
    write(area, LEGEND_WIDTH - 60, y + 11, { align: "right", colour: QUIET });
    write(share, LEGEND_WIDTH, y + 11, { align: "right" });
    y += LINE;
  }
}

async function compose() {
  const stage = await map.photograph(DENSITY);
  const { view } = map;
  const { status, classes, scale } = state;
  const [x, y, mapWidth, mapHeight] = view.rectangle(view.whole);
  const [left, top] = [x, y].map((at) => Math.max(Math.round(at * DENSITY) / DENSITY, 0));
  const width = Math.min(Math.round((x + mapWidth) * DENSITY) / DENSITY, view.width) - left;
  const height = Math.min(Math.round((y + mapHeight) * DENSITY) / DENSITY, view.height) - top;

  const [rows, limits] = [legendRows(), isNumbers(state) && scale.limits];
  const mapTop = MARGIN + 2 * LINE + 6;
  const bodyHeight = Math.max(height + 1.5 * LINE, rows.length * LINE + (limits ? RAMP_HEIGHT : 0));
  const pageWidth = Math.ceil(width) + LEGEND_WIDTH + 3 * MARGIN;
  const room = pageWidth - 2 * MARGIN;
  const remarks = [...(classes?.marks ?? []), ...status.notes, "For research use, not diagnosis."];
  const footnotes = remarks.flatMap((text) => wrapped(text, room));
  const pageHeight = Math.ceil(mapTop + bodyHeight + footnotes.length * SMALL_LINE + MARGIN);
  const context = new OffscreenCanvas(pageWidth * DENSITY, pageHeight * DENSITY).getContext("2d");
  const write = writer(context);
  context.scale(DENSITY, DENSITY);
  context.fillStyle = "#ffffff";
  context.fillRect(0, 0, pageWidth, pageHeight);

  const doubts = [status.state !== "finished" && "provisional", scale.missing && "incomplete"].filter(Boolean);
  const cut = state.layer.name === "clusters" && state.cut ? `, cut at K = ${state.cut.legend.length}` : "";
  write(status.name, MARGIN, MARGIN + 12, { font: "600 15px", room });
  write([titleOf(state.layer) + cut, ...doubts].join(" · "), MARGIN, MARGIN + 12 + LINE, { colour: QUIET, room });
  context.drawImage(stage, ...[left, top, width, height].map((at) => at * DENSITY), MARGIN, mapTop, width, height);

  const bar = view.scaleBar(status.pixel_size_um, Math.max(width / 4, 30));
  write(bar.text, MARGIN + bar.width + 8, mapTop + height + 19);
  context.fillRect(MARGIN, mapTop + height + 12, bar.width, 4);
  footnotes.forEach((text, line) => write(text, MARGIN, mapTop + bodyHeight + (line + 1) * SMALL_LINE, { colour: QUIET, font: SMALL, room }));
  context.translate(pageWidth - MARGIN - LEGEND_WIDTH, mapTop);
  drawLegend(context, rows, limits);
  return context.canvas.convertToBlob();
}

async function save() {
  try {
    const name = `${state.status.name} ${titleOf(state.layer).replace("cm⁻¹", "")}`.trim().replace(/[^\p{L}\p{N}]+/gu, "-");
    download(`${name}.png`, await compose());
  } catch (error) {
    toast(`The picture was not saved. ${error.message}`, "error");
  }
}

byId("view-buttons").append(element("hr"), iconButton("download", "Save as PNG", save));
