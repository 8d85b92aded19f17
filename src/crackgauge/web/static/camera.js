// Tracks which part of the photo is on the screen. Points are [x, y], with the centres of pixels at whole numbers.

const MAX_ZOOM = 24;
const MARGIN_PX = 12;
const CONTROLS_PX = 46; // kept free at the bottom, so that the legend and the zoom buttons hide none of the photo
const GLIDE_MS = 220;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Camera {
  x = 0; // the photo point in the middle of the screen
  y = 0;
  zoom = 1; // screen pixels per photo pixel
  screen = [1, 1];
  photo = [1, 1];
  #glide = null;

  constructor(onMove) {
    this.onMove = onMove;
  }

  /** Returns the part of a screen's [width, height] that the whole photo may fill. */
  roomIn([width, height]) {
    return [width - 2 * MARGIN_PX, height - 2 * MARGIN_PX - CONTROLS_PX];
  }

  get fitZoom() {
    const room = this.roomIn(this.screen);
    const zooms = this.photo.map((side, axis) => Math.max(room[axis], 1) / side);
    return Math.min(...zooms, MAX_ZOOM / 4);
  }

  toScreen([x, y]) {
    return [(x - this.x) * this.zoom + this.screen[0] / 2, (y - this.y) * this.zoom + this.screen[1] / 2];
  }

  toPhoto([x, y]) {
    return [(x - this.screen[0] / 2) / this.zoom + this.x, (y - this.screen[1] / 2) / this.zoom + this.y];
  }

  /** The visible box as [left, top, right, bottom], in the photo's pixels. */
  get view() {
    return [...this.toPhoto([0, 0]), ...this.toPhoto(this.screen)];
  }

  withinPhoto(point) {
    return point.map((value, axis) => clamp(value, 0, this.photo[axis] - 1));
  }

  resize(screen) {
    const wasFitted = Math.abs(this.zoom / this.fitZoom - 1) < 1e-6;
    this.screen = screen;
    if (wasFitted) this.show(this.photo);
    else this.onMove();
  }

  /** Shows the whole of a new photo, given its [width, height]. */
  show(photo) {
    this.photo = photo;
    this.#jump(...this.#whole);
  }

  fit() {
    this.#glideTo(...this.#whole);
  }

  /** Moves the photo by this many screen pixels. */
  pan(dx, dy) {
    this.#jump(this.x - dx / this.zoom, this.y - dy / this.zoom, this.zoom);
  }

  /** Zooms about a point of the screen. */
  zoomAt(point, factor) {
    const [x, y] = this.toPhoto(point);
    const zoom = this.#allowed(this.zoom * factor);
    const kept = this.zoom / zoom;
    this.#jump(x + (this.x - x) * kept, y + (this.y - y) * kept, zoom);
  }

  zoomBy(factor) {
    this.zoomTo((this.#glide?.zoom ?? this.zoom) * factor);
  }

  zoomTo(zoom, [x, y] = [this.x, this.y]) {
    this.#glideTo(x, y, this.#allowed(zoom));
  }

  /** Zooms to a box with a margin around it, while keeping the photo's edges near the screen's. */
  frame([left, top, right, bottom]) {
    const filling = 0.7 * Math.min(this.screen[0] / (right - left), this.screen[1] / (bottom - top));
    if (filling <= this.fitZoom) return this.fit();
    const zoom = Math.min(filling, Math.max(2, this.fitZoom));
    const centre = [(left + right) / 2, (top + bottom) / 2].map((value, axis) => {
      const fromEdge = Math.min((this.screen[axis] / 2 - 2 * CONTROLS_PX) / zoom, this.photo[axis] / 2);
      return clamp(value, fromEdge, this.photo[axis] - fromEdge);
    });
    this.zoomTo(zoom, centre);
  }

  get #whole() {
    const [x, y] = this.photo.map((side) => (side - 1) / 2);
    return [x, y + CONTROLS_PX / 2 / this.fitZoom, this.fitZoom];
  }

  #allowed(zoom) {
    return clamp(zoom, Math.min(this.fitZoom / 2, 1), MAX_ZOOM);
  }

  #place(x, y, zoom) {
    [this.x, this.y] = this.withinPhoto([x, y]);
    this.zoom = zoom;
    this.onMove();
  }

  #jump(x, y, zoom) {
    this.#glide = null;
    this.#place(x, y, zoom);
  }

  #glideTo(x, y, zoom) {
    if (matchMedia("(prefers-reduced-motion: reduce)").matches) return this.#jump(x, y, zoom);
    const from = { x: this.x, y: this.y, zoom: this.zoom, time: performance.now() };
    const glide = (this.#glide = { zoom });
    const step = () => {
      if (this.#glide !== glide) return;
      const passed = (performance.now() - from.time) / GLIDE_MS;
      if (passed >= 1) return this.#jump(x, y, zoom);
      // Blending the view's size, rather than the zoom, makes its corners move in straight lines.
      const blend = (start, end) => end + (start - end) * (1 - passed) ** 3;
      this.#place(blend(from.x, x), blend(from.y, y), 1 / blend(1 / from.zoom, 1 / zoom));
      requestAnimationFrame(step);
    };
    step();
  }
}
