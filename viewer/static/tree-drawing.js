// The top of a hierarchy as a dendrogram, with the cut and its clusters' colours.

import { forLine, svgElement } from "./dom.js";
import { branches } from "./tree-cut.js";

export const [WIDTH, HEIGHT] = [328, 128];
const [TOP, FOOT] = [6, HEIGHT - 9];

// `levels[K]` is the height on the page of the cut that gives K clusters.
export function dendrogram(nodes, tips, count, colourOf) {
  const root = nodes.at(-1);
  const ends = branches(root, tips);
  const pitch = WIDTH / ends.length;
  // The first splits are many times the height of the rest, so heights go by their square roots.
  const y = (height) => FOOT - (FOOT - TOP) * Math.sqrt(height / (root.height || 1));
  const parts = [];

  function draw(node, cluster) {
    if (cluster === undefined && node.splitAt > count) cluster = node.cluster;
    const colour = cluster === undefined ? "currentColor" : colourOf(cluster);
    if (node.splitAt > tips) {
      const left = pitch * ends.indexOf(node);
      parts.push(svgElement("rect", { x: left, y: FOOT, width: pitch + 0.3, height: HEIGHT - FOOT, fill: colour }));
      return { x: left + pitch / 2, y: FOOT, colour };
    }
    const below = node.children.map((child) => draw(child, cluster));
    const here = { x: (below[0].x + below[1].x) / 2, y: y(node.height), colour };
    for (const child of below) parts.push(svgElement("path", { d: `M${child.x} ${child.y}V${here.y}H${here.x}`, stroke: forLine(child.colour) }));
    return here;
  }

  draw(root);
  const levels = [];
  for (let k = 2; k <= tips; k++) levels[k] = (y(nodes.at(1 - k).height) + y(nodes.at(-k).height)) / 2;
  parts.push(svgElement("path", { class: "tree-cut", d: `M0 ${levels[count] ?? TOP}H${WIDTH}` }));
  return { parts, levels };
}
