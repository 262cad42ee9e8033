// Cutting a hierarchy at any K. Of each split, the larger part keeps its number and so its colour.

// Each node has `height`, `pixels`, `children` (the larger first), and the `cluster` that it is.
export function nodesOf({ merges, pixels }) {
  const nodes = pixels.map((count, leaf) => ({ height: 0, pixels: count, children: [], leaves: [leaf], splitAt: Infinity }));
  merges.forEach(([a, b, height], index) => {
    const children = [nodes[a], nodes[b]].sort((one, other) => other.pixels - one.pixels);
    const leaves = children.flatMap((child) => child.leaves);
    // It is in two from this K on.
    nodes.push({ height, pixels: nodes[a].pixels + nodes[b].pixels, children, leaves, splitAt: merges.length - index + 1 });
  });
  nodes.at(-1).cluster = 0;
  for (const { children: [larger, smaller], cluster, splitAt } of nodes.slice(pixels.length).reverse()) {
    [larger.cluster, smaller.cluster] = [cluster, splitAt - 1];
  }
  return nodes;
}

// The K nodes, from left to right.
export function branches(node, count) {
  return node.splitAt > count ? [node] : node.children.flatMap((child) => branches(child, count));
}

// By cluster. As far as they go these are the run's own, so that its own K looks like its own map.
export function coloursOf(root, { labels, pixels }, legend, paletteColour) {
  const colours = [];
  const largest = (leaves) => leaves.reduce((best, leaf) => (pixels[leaf] > pixels[best] ? leaf : best));
  for (const { cluster, leaves } of branches(root, legend.length)) {
    const own = legend[labels[largest(leaves)]]?.colour;
    if (!colours.includes(own)) colours[cluster] = own;
  }
  const spare = pixels.map((_, index) => paletteColour(index)).filter((colour) => !colours.includes(colour));
  return pixels.map((_, cluster) => colours[cluster] ?? spare.shift() ?? paletteColour(cluster));
}

export function cutOf(root, count, { version, means }, colours) {
  const [labels, legend] = [[], []];
  for (const { cluster, leaves, pixels } of branches(root, count)) {
    for (const leaf of leaves) labels[leaf] = cluster;
    legend[cluster] = { colour: colours[cluster], pixels };
  }
  return { tree: version, labels, legend, means };
}
