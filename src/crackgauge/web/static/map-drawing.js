// The drawing of a face, which pans and zooms while its lines and labels keep their size on the screen.

import { Camera } from "./camera.js";
import { byId, fill } from "./dom.js";
import * as format from "./format.js";

const LONGEST_BAR_PX = 110;
const SEARCH_STEP_PX = 2;

export const drawing = byId("drawing");
export const mapCamera = new Camera(() => (frame ??= requestAnimationFrame(place)));
let frame = null;
let shown = null; // the face's name, size and scale, its SVG element, and its labels with their anchors

/** Returns the size in screen pixels that a drawing should have to fill the stage. */
export function drawingSize() {
  const [width, height] = mapCamera.roomIn([drawing.clientWidth, drawing.clientHeight]);
  return { width: Math.max(Math.round(width), 100), height: Math.max(Math.round(height), 100) };
}

/** Shows a face's drawing. If that face was shown before, as it is after a correction, the view stays where it was. */
export function showDrawing({ name, svg, size, mm_per_unit, is_flat }) {
  // The server has escaped every text, and the page's policy would run no script in it.
  const root = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
  root.querySelectorAll(":scope > title, .map-legend").forEach((part) => part.remove());
  root.ariaLabel = `Crack map of ${name}`;
  const labels = [...root.querySelectorAll(".map-label")].map((label) => {
    const dot = label.querySelector("circle");
    return { label, x: Number(dot.getAttribute("cx")), y: Number(dot.getAttribute("cy")) };
  });
  const isSame = shown?.name === name && `${shown.size}` === `${size}`;
  shown = { name, size, mm_per_unit, is_flat, root, labels, zoom: null };
  fill(drawing, root);
  mapCamera.screen = [drawing.clientWidth, drawing.clientHeight];
  if (!isSame) mapCamera.show(size);
  place();
}

function place() {
  frame = null;
  if (!shown) return;
  const { root, labels, mm_per_unit, is_flat } = shown;
  const { zoom, view } = mapCamera;
  root.setAttribute("viewBox", `${view[0]} ${view[1]} ${view[2] - view[0]} ${view[3] - view[1]}`);
  if (zoom === shown.zoom) return;
  shown.zoom = zoom;
  const shrink = 1 / Math.max(zoom, 1);
  for (const { label, x, y } of labels) {
    label.setAttribute("transform", `translate(${x * (1 - shrink)} ${y * (1 - shrink)}) scale(${shrink})`);
  }
  const length = mm_per_unit && format.roundDown((LONGEST_BAR_PX * mm_per_unit) / zoom);
  Object.assign(byId("map-scale-bar"), { hidden: !length }).style.width = `${(length * zoom) / mm_per_unit}px`;
  byId("map-scale-text").textContent = length ? format.roundLength(length, "mm") : is_flat ? "No scale" : "Not flat";
}

/** Returns the group of lines of the map's crack with this id. */
export const crackGroup = (id) => drawing.querySelector(`.map-crack[data-crack="${CSS.escape(id)}"]`);

/** Returns the stretch of a crack, or the label, that lies nearest to a point of the window and within `reachPx`. */
export function partAt([x, y], reachPx) {
  for (let radius = 0; radius <= reachPx; radius += SEARCH_STEP_PX) {
    for (let turn = 0; turn < (radius ? 12 : 1); turn++) {
      const angle = (turn * Math.PI) / 6;
      const found = document.elementFromPoint(x + radius * Math.cos(angle), y + radius * Math.sin(angle));
      const part = found?.closest("#drawing [data-photo-crack]");
      if (part) return part;
    }
  }
  return null;
}

new ResizeObserver(() => drawing.clientWidth && mapCamera.resize([drawing.clientWidth, drawing.clientHeight])).observe(
  drawing,
);
