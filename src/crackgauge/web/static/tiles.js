// Draws a photo: first its stored preview, and then the sharper tiles that the zoom needs.
// Level 0 has the photo's own pixels, and each further level has half the resolution.

import { address } from "./api.js";

const MAX_CACHED_PX = 60e6;
const MAX_REQUESTS = 4; // a browser opens six connections, and a click must never wait for one
const PIXELATED_FROM_ZOOM = 6;

const previewOf = ({ file, content }) => address("preview", { name: file, content });

export class Tiles {
  #images = new Map(); // by address, the least recently drawn first
  #cachedPx = 0;
  #inFlight = new Set();
  #failed = new Set();
  tilePx = null; // the side of a tile, which the server sets

  constructor(onLoad) {
    this.onLoad = onLoad;
  }

  retry() {
    this.#failed.clear();
  }

  fetchPreview(photo) {
    this.#fetch(previewOf(photo));
  }

  /** Draws what has been loaded and fetches the rest. Tells whether the picture is as sharp as it will get. */
  draw(context, camera, photo) {
    const [width, height] = photo.size_px;
    const whole = { address: previewOf(photo), box: [0, 0, width, height] };
    const previewZoom = this.#images.get(whole.address)?.width / width;
    const zoom = Math.min(camera.zoom * devicePixelRatio, 1);
    const level = Math.floor(-Math.log2(zoom));
    const needsTiles = camera.zoom * devicePixelRatio > previewZoom || this.#failed.has(whole.address);
    const wanted = needsTiles ? this.#covering(camera, photo, level) : [whole];
    const isSharp = wanted.every((tile) => this.#images.has(tile.address));
    const beneath = needsTiles && !isSharp ? [whole, ...this.#covering(camera, photo, level + 1)] : [];

    context.imageSmoothingEnabled = camera.zoom < PIXELATED_FROM_ZOOM;
    context.imageSmoothingQuality = needsTiles ? "low" : "high"; // only the preview is shown at under half its size
    for (const tile of [...beneath, ...wanted]) this.#drawTile(context, camera, tile);
    for (const tile of wanted) this.#fetch(tile.address);
    if (needsTiles) this.#use(whole.address);
    const isSettled = (tile) => this.#images.has(tile.address) || this.#failed.has(tile.address);
    return isSharp || (this.#images.has(whole.address) && wanted.every(isSettled));
  }

  /** Returns the tiles of one level that are on the screen, from the middle outwards. */
  #covering(camera, { file, content, size_px: [width, height] }, level) {
    const span = this.tilePx * 2 ** level;
    const cell = (point) => camera.withinPhoto(point).map((value) => Math.floor((value + 0.5) / span));
    const [[firstColumn, firstRow], [lastColumn, lastRow]] = [
      cell(camera.view.slice(0, 2)),
      cell(camera.view.slice(2)),
    ];
    const tiles = [];
    for (let row = firstRow; row <= lastRow; row++) {
      for (let column = firstColumn; column <= lastColumn; column++) {
        tiles.push({
          address: address("tile", { name: file, content, level, column, row }),
          box: [column * span, row * span, Math.min((column + 1) * span, width), Math.min((row + 1) * span, height)],
          offCentre: Math.hypot((column + 0.5) * span - camera.x, (row + 0.5) * span - camera.y),
        });
      }
    }
    return tiles.sort((a, b) => a.offCentre - b.offCentre);
  }

  #use(address) {
    const image = this.#images.get(address);
    if (this.#images.delete(address)) this.#images.set(address, image);
    return image;
  }

  #drawTile(context, camera, { address, box: [left, top, right, bottom] }) {
    const image = this.#use(address);
    // Corners on whole device pixels leave no seam between tiles.
    const corner = (x, y) =>
      camera.toScreen([x - 0.5, y - 0.5]).map((value) => Math.round(value * devicePixelRatio) / devicePixelRatio);
    const [[x0, y0], [x1, y1]] = [corner(left, top), corner(right, bottom)];
    if (image) context.drawImage(image, x0, y0, x1 - x0, y1 - y0);
  }

  async #fetch(address) {
    const isKnown = this.#images.has(address) || this.#inFlight.has(address) || this.#failed.has(address);
    if (isKnown || this.#inFlight.size >= MAX_REQUESTS) return;
    this.#inFlight.add(address);
    try {
      this.#keep(address, await createImageBitmap(await (await fetch(address)).blob()));
    } catch {
      this.#failed.add(address);
    }
    this.#inFlight.delete(address);
    this.onLoad();
  }

  #keep(address, image) {
    this.#images.set(address, image);
    this.#cachedPx += image.width * image.height;
    for (const [oldest, unused] of this.#images) {
      if (this.#cachedPx <= MAX_CACHED_PX) break;
      this.#cachedPx -= unused.width * unused.height;
      this.#images.delete(oldest);
      unused.close();
    }
  }
}
