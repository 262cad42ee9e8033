// Which part of the map is on the screen. Places are [row, column]; the screen is in CSS pixels.

const MARGIN_X = 62; // room for the buttons beside a fitted map
const [MARGIN_ABOVE, MARGIN_BELOW] = [14, 38]; // and for the scale bar
const KEPT_IN_SIGHT = 60;
const LARGEST_PIXEL = 80;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class View {
  width = 1;
  height = 1;
  rows = 1;
  columns = 1;
  aspect = 1; // a pixel's height over its width
  zoom = 1; // CSS pixels for each column
  x = 0; // of the map's top left corner, as is y
  y = 0;
  fitted = true; // until the person moves it, the whole map stays in sight as either changes size

  toScreen(row, column) {
    return [this.x + column * this.zoom, this.y + row * this.zoom * this.aspect];
  }

  toMap(x, y) {
    return [(y - this.y) / (this.zoom * this.aspect), (x - this.x) / this.zoom];
  }

  rectangle({ top, left, rows, columns }) {
    return [...this.toScreen(top, left), columns * this.zoom, rows * this.zoom * this.aspect];
  }

  get whole() {
    return { top: 0, left: 0, rows: this.rows, columns: this.columns };
  }

  holds([row, column]) {
    return row >= 0 && column >= 0 && row < this.rows && column < this.columns;
  }

  sees([x, y, width, height]) {
    return x < this.width && y < this.height && x + width > 0 && y + height > 0;
  }

  resize(sizes) {
    Object.assign(this, sizes);
    if (this.fitted) this.fit();
    else this.#keepInSight();
  }

  fit() {
    this.#centre(this.whole, this.#zoomFor(this.whole));
    this.fitted = true;
  }

  show(area) {
    this.#centre(area, this.#allowed(0.85 * this.#zoomFor(area)));
    this.fitted = false;
  }

  pan(dx, dy) {
    this.x += dx;
    this.y += dy;
    this.fitted = false;
    this.#keepInSight();
  }

  zoomAt(factor, x = this.width / 2, y = this.height / 2) {
    const change = this.#allowed(this.zoom * factor) / this.zoom;
    this.zoom *= change;
    this.pan((x - this.x) * (1 - change), (y - this.y) * (1 - change));
  }

  // The longest bar of 1, 2 or 5 units that fits in `room`.
  scaleBar(pixelSizeUm, room) {
    const pitch = pixelSizeUm?.[1] ?? 1;
    const longest = Math.max((room / this.zoom) * pitch, pixelSizeUm ? 0 : 1);
    const decade = 10 ** Math.floor(Math.log10(longest));
    const length = Number((decade * ([5, 2].find((step) => step * decade <= longest) ?? 1)).toPrecision(1));
    const metric = length >= 1000 ? `${length / 1000} mm` : `${length} µm`;
    const plain = `${length} ${length === 1 ? "pixel" : "pixels"}`;
    return { width: (length / pitch) * this.zoom, text: pixelSizeUm ? metric : plain };
  }

  #zoomFor({ rows, columns }) {
    const width = Math.max(this.width - 2 * MARGIN_X, 20);
    const height = Math.max(this.height - MARGIN_ABOVE - MARGIN_BELOW, 20);
    return Math.min(width / Math.max(columns, 1), height / (Math.max(rows, 1) * this.aspect));
  }

  #allowed(zoom) {
    const fitting = this.#zoomFor(this.whole);
    return clamp(zoom, Math.min(fitting / 4, this.zoom), Math.max(LARGEST_PIXEL, 2 * fitting));
  }

  #centre({ top, left, rows, columns }, zoom) {
    this.zoom = zoom;
    this.x = this.width / 2 - (left + columns / 2) * zoom;
    this.y = (this.height + MARGIN_ABOVE - MARGIN_BELOW) / 2 - (top + rows / 2) * zoom * this.aspect;
  }

  #keepInSight() {
    const [, , width, height] = this.rectangle(this.whole);
    this.x = clamp(this.x, KEPT_IN_SIGHT - width, this.width - KEPT_IN_SIGHT);
    this.y = clamp(this.y, KEPT_IN_SIGHT - height, this.height - KEPT_IN_SIGHT);
  }
}
