// One layer of one run, held as squares of bytes at several levels of detail.
// A square at `step` has every step-th pixel of the map. Colours come from a table of 256.

import { PALETTES } from "./palette.js";

const SIDE = PALETTES.side;
const SQUARES_KEPT = 320;
const OVERVIEW_SIDE = 2 * SIDE;

const easel = new OffscreenCanvas(SIDE, SIDE).getContext("2d", { willReadFrequently: true });

const keyOf = ({ step, row, column }) => `${step} ${row} ${column}`;
const areaOf = ({ step, row, column }) => {
  const size = step * SIDE;
  return { top: row * size, left: column * size, rows: size, columns: size };
};

// The coarsest level. It is always held whole, so that no pan or zoom meets a blank.
export const overviewStep = (view) => 2 ** Math.max(0, Math.ceil(Math.log2(Math.max(view.rows, view.columns) / OVERVIEW_SIDE)));

export function stepFor(view, density) {
  const wanted = 1 / (view.zoom * Math.max(view.aspect, 1) * density);
  return Math.min(2 ** Math.max(0, Math.round(Math.log2(wanted))), overviewStep(view));
}

// The squares of one level that lie within `margin` CSS pixels of the screen.
export function placesIn(view, step, margin = 0) {
  const size = step * SIDE;
  const [top, left] = view.toMap(-margin, -margin).map((at) => Math.floor(Math.max(at, 0) / size));
  const [bottom, right] = view.toMap(view.width + margin, view.height + margin);
  const places = [];
  for (let row = top; row * size < Math.min(bottom, view.rows); row++) {
    for (let column = left; column * size < Math.min(right, view.columns); column++) places.push({ step, row, column });
  }
  return places;
}

export class Sheet {
  squares = new Map(); // the least recently wanted first
  scale = {}; // what the bytes mean, as the gateway last said
  table = null;

  constructor(run, source) {
    Object.assign(this, { run, source });
  }

  get(place) {
    return this.squares.get(keyOf(place));
  }

  put(square) {
    this.squares.set(keyOf(square), { ...square, picture: this.get(square)?.picture });
  }

  keep(places) {
    for (const square of places.map((place) => this.get(place)).filter(Boolean)) {
      this.squares.delete(keyOf(square));
      this.squares.set(keyOf(square), square);
    }
    const spare = this.squares.size - Math.max(SQUARES_KEPT, places.length);
    for (const key of [...this.squares.keys()].slice(0, Math.max(spare, 0))) {
      this.squares.get(key).picture?.close();
      this.squares.delete(key);
    }
  }

  dropPictures() {
    for (const square of this.squares.values()) {
      square.picture?.close();
      square.picture = square.table = undefined;
    }
  }

  // The byte that is shown at a place, from the finest square that has it.
  byteAt(view, [row, column], step) {
    for (; step <= overviewStep(view); step *= 2) {
      const [down, across] = [Math.floor(row / step), Math.floor(column / step)];
      const square = this.get({ step, row: Math.floor(down / SIDE), column: Math.floor(across / SIDE) });
      if (square) return square.bytes[(down % SIDE) * square.columns + (across % SIDE)];
    }
  }

  // `context` is in device pixels, of which `density` go to a CSS pixel.
  draw(context, view, density, drawn) {
    const box = ({ top, left, rows, columns }) => {
      const [x, y] = view.toScreen(top, left).map((at) => Math.round(at * density));
      const [right, bottom] = view.toScreen(top + rows, left + columns).map((at) => Math.round(at * density));
      return [x, y, right - x, bottom - y]; // whole pixels, so that neighbours meet without a seam
    };
    const clipped = (area, draw) => {
      context.save();
      context.beginPath();
      context.rect(...box(area));
      context.clip();
      draw();
      context.restore();
    };
    const paint = (square) => {
      const area = { ...areaOf(square), rows: square.rows * square.step, columns: square.columns * square.step };
      context.drawImage(this.#picture(square, drawn), ...box(area));
    };
    context.imageSmoothingEnabled = false;
    clipped(view.whole, () => {
      for (const place of placesIn(view, stepFor(view, density))) {
        const square = this.get(place);
        if (square) paint(square);
        else clipped(areaOf(place), () => this.#standIns(place, overviewStep(view)).forEach(paint));
      }
    });
  }

  // For a square that has not come: its four finer ones, or else the nearest coarser one.
  #standIns({ step, row, column }, coarsest) {
    const finer = [0, 1, 2, 3].map((i) => this.get({ step: step / 2, row: 2 * row + (i >> 1), column: 2 * column + (i & 1) }));
    if (finer.every(Boolean)) return finer;
    for (let up = 1; step << up <= coarsest; up++) {
      const coarser = this.get({ step: step << up, row: row >> up, column: column >> up });
      if (coarser) return [coarser];
    }
    return [];
  }

  // An outdated square keeps its colours until it is renewed: a new legend may not fit its labels.
  #picture(square, drawn) {
    if (square.table === this.table || (square.table && square.drawn < drawn)) return square.picture;
    const { bytes, rows, columns } = square;
    const [table, pixels] = [this.table, new Uint32Array(bytes.length)];
    for (let i = 0; i < bytes.length; i++) pixels[i] = table[bytes[i]];
    if (easel.canvas.width !== columns || easel.canvas.height !== rows) Object.assign(easel.canvas, { width: columns, height: rows });
    easel.putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), columns), 0, 0);
    square.picture?.close();
    Object.assign(square, { picture: easel.canvas.transferToImageBitmap(), table });
    return square.picture;
  }
}
