// Keeps the shown layer's squares up to date with the view and with the daemon's map.
// It names the squares that it holds by their tags, and the gateway sends only those that differ.

import { post } from "./api.js";
import { colourTable, sourceOf } from "./layers.js";
import { Sheet, overviewStep, placesIn, stepFor } from "./map-sheet.js";
import { state, update } from "./store.js";

const SHEETS_KEPT = 4;
const SQUARES_ASKED = 128;
const AHEAD = 200; // CSS pixels around the screen that are fetched before a pan reaches them
const RETRY_MS = 3000;
const LEGEND_WAIT_MS = 250;

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
const isLabels = (sheet) => ["clusters", "leaves"].includes(sheet?.source.kind);

export class Picture {
  #sheets = new Map();
  #sheet = null;
  #beneath = null; // the layer before, which shows until this one can take its place
  #loading = null;
  #failedAt = -Infinity;

  constructor(view, onChange) {
    Object.assign(this, { view, onChange });
  }

  // Follow the store: another run, layer or set of colours, or a map that has changed.
  refresh() {
    const source = state.run === null ? null : sourceOf(state);
    const key = JSON.stringify([state.run, source]);
    const sheet = source && (this.#sheets.get(key) ?? new Sheet(state.run, source));
    if (sheet !== this.#sheet) this.#change(key, sheet);
    this.#failedAt = -Infinity;
    if (!sheet) return;
    const table = colourTable(state, sheet.scale);
    if (!sheet.table?.every((colour, byte) => colour === table[byte])) sheet.table = table;
    if (state.scale !== sheet.scale) update({ scale: sheet.scale });
  }

  get settled() {
    return !this.#sheet || Boolean(this.#sheet.scale.error) || !this.#due(devicePixelRatio, 0).length;
  }

  byteAt(place) {
    return this.#sheet?.byteAt(this.view, place, stepFor(this.view, devicePixelRatio));
  }

  draw(context, density) {
    this.#beneath?.draw(context, this.view, density, Infinity);
    this.#sheet?.draw(context, this.view, density, state.drawn);
  }

  // Fetch what the screen lacks, one request at a time.
  async load() {
    const sheet = this.#sheet;
    if (!sheet || this.#loading || performance.now() < this.#failedAt + RETRY_MS) return;
    const inSight = this.#due(devicePixelRatio, 0);
    if (!inSight.length) this.#beneath = null;
    const places = inSight.length ? inSight : this.#due(devicePixelRatio, AHEAD);
    if (!places.length) return;
    const loading = (this.#loading = new AbortController());
    try {
      await this.#fetch(sheet, places.slice(0, SQUARES_ASKED), loading.signal);
      if (!(isLabels(sheet) && isLabels(this.#beneath)) || !sheet.scale.missing) this.#beneath = null;
      this.refresh();
    } catch (error) {
      if (loading.signal.aborted) return;
      this.#failedAt = performance.now();
      this.#beneath = null;
      // Without a status the gateway has gone, which the banner says.
      if (error.status) update({ scale: (sheet.scale = { ...sheet.scale, error: error.message }) });
      setTimeout(this.onChange, RETRY_MS + 1);
    }
    if (this.#loading === loading) this.#loading = null;
    this.onChange();
  }

  // Fetch what a picture of the screen at another density needs.
  async sharpen(density) {
    const [sheet, places] = [this.#sheet, this.#due(density, 0)];
    while (places.length) await this.#fetch(sheet, places.splice(0, SQUARES_ASKED));
    this.refresh();
  }

  #change(key, sheet) {
    const before = this.#beneath ?? this.#sheet;
    this.#loading?.abort();
    this.#loading = null;
    this.#beneath = sheet && before?.run === sheet.run && before !== sheet ? before : null;
    this.#sheet = sheet;
    this.#sheets.delete(key);
    if (sheet) this.#sheets.set(key, sheet);
    for (const old of [...this.#sheets.keys()].slice(0, -SHEETS_KEPT)) this.#sheets.delete(old);
    for (const other of this.#sheets.values()) if (other !== sheet && other !== before) other.dropPictures();
  }

  #due(density, margin) {
    const { view } = this;
    const [sheet, step, coarsest] = [this.#sheet, stepFor(view, density), overviewStep(view)];
    const overview = placesIn(view, coarsest, Infinity);
    const places = step === coarsest ? overview : [...placesIn(view, step, margin), ...overview];
    sheet.keep(places);
    const limits = state.limits ?? sheet.scale.usual;
    const current = (square) =>
      square && square.drawn >= state.drawn && !square.missing && (!square.limits || same(square.limits, limits));
    return places.filter((place) => !current(sheet.get(place)));
  }

  async #fetch(sheet, places, signal) {
    const squares = places.map((place) => ({ ...place, tag: sheet.get(place)?.tag ?? "" }));
    const response = await post("api/squares", { run: sheet.run, layer: sheet.source, limits: state.limits, squares }, signal);
    const body = await response.arrayBuffer();
    let offset = 4 + new DataView(body).getUint32(0, true);
    const { drawn, changed, ...scale } = JSON.parse(new TextDecoder().decode(body.slice(4, offset)));
    // The squares can overtake the legend that gives their labels colours.
    for (let waited = 0; state.drawn < drawn && waited < LEGEND_WAIT_MS; waited += 10) await pause(10);
    signal?.throwIfAborted();
    for (const square of changed) {
      sheet.put({ ...square, bytes: new Uint8Array(body.slice(offset, (offset += square.rows * square.columns))) });
    }
    for (const square of places.map((place) => sheet.get(place)).filter(Boolean)) {
      Object.assign(square, { drawn, limits: scale.limits, missing: scale.missing });
    }
    if (!same(scale, sheet.scale)) sheet.scale = scale;
  }
}
