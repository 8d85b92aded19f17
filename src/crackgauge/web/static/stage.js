// The canvas that shows the photo. It is painted at most once a frame, and it knows what a click on it aims at.

import { Camera } from "./camera.js";
import { nearestCrack } from "./cracks.js";
import { byId, fill, html, icon, spinner } from "./dom.js";
import { neighbour } from "./folder.js";
import * as format from "./format.js";
import { shown } from "./hiding.js";
import { drawOverlay } from "./overlay.js";
import { Painter } from "./painter.js";
import { state, update, watch } from "./state.js";
import { Tiles } from "./tiles.js";

const LONGEST_BAR_PX = 110;
export const ZOOM_STEP = 1.6;

export const canvas = byId("canvas");
export const camera = new Camera(repaint);
const tiles = new Tiles(repaint);
const context = canvas.getContext("2d");
let painter = null; // the one that drew the present frame
let frame = null;
let current = null; // the name and content hash of the photo that the camera is on

function repaint() {
  frame ??= requestAnimationFrame(() => {
    frame = null;
    paint();
  });
}

function paint() {
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, ...camera.screen);
  if (!state.photo || state.photo.error) return;
  const isSharp = tiles.draw(context, camera, state.photo);
  const next = state.photos.get(neighbour(1));
  if (isSharp && next && !next.error) tiles.fetchPreview(next);
  canvas.ariaBusy = !isSharp;
  painter = new Painter(context, camera);
  drawOverlay(painter, state, shown());
  if (isSharp && !state.isShown) update({ isShown: true });
  byId("zoom-actual").textContent = `${Math.round(camera.zoom * 100)}%`;
  showScaleBar(state.photo);
}

function showScaleBar({ mm_per_px, scale_varies }) {
  const perScreenPx = (mm_per_px ?? 1) / camera.zoom;
  const length = format.roundDown(LONGEST_BAR_PX * perScreenPx);
  byId("scale-bar").style.width = `${length / perScreenPx}px`;
  byId("scale-text").textContent =
    format.roundLength(length, mm_per_px ? "mm" : "px") + (scale_varies ? " (varies)" : "");
}

function showBands({ cracks, candidates, summary: { unit } }) {
  const { colours, band_edges } = state.folder;
  byId("candidate-key").hidden = !candidates.length;
  const band = (edge, at) => html("span", { style: { borderColor: colours[at] } }, html("span", {}, edge));
  fill(byId("bands"), cracks.length > 0 && [...band_edges[unit], unit].map(band));
}

/** A photo whose file is missing still shows its preview and its cracks; `#problem` then says why it is locked. */
function showNotice({ photo, problem }) {
  const cause = photo ? photo.error : problem;
  const title = html("h2", {}, photo ? "This photo could not be measured" : "This photo cannot be opened");
  byId("notice").hidden = Boolean(photo && !cause);
  fill(byId("notice"), cause ? [icon("warning"), title, html("p", { role: "alert" }, cause)] : spinner());
  Object.assign(byId("problem"), { hidden: !problem, textContent: problem });
}

watch(["photo", "problem"], () => {
  const { photo } = state;
  const isMeasured = photo && !photo.error;
  painter = null; // its numbers stand for the earlier cracks
  showNotice(state);
  if (isMeasured) showBands(photo);
  else canvas.ariaBusy = true;
  const arrived = isMeasured && `${photo.file} ${photo.content}`;
  if (arrived && arrived !== current) camera.show(photo.size_px);
  current = arrived;
});
watch(["folder"], () => (tiles.tilePx = state.folder.tile_px));
watch(["photo", "isOffline"], () => tiles.retry());
watch(["photo", "isOffline", "hideBelow", "showsOverlay", "showsCross"], repaint);
watch(["chosenId", "selectedIds", "probe", "sketch", "pointer", "hovered"], repaint);
watch(["showsOverlay"], () => (byId("toggle-overlay").ariaPressed = state.showsOverlay));

new ResizeObserver(() => {
  const screen = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = screen.map((side) => Math.round(side * devicePixelRatio));
  camera.resize(screen);
  paint(); // resizing has cleared the canvas
}).observe(canvas);

/**
 * The aiming rule of every tool that acts on a crack. A click means the crack whose number is under it, or else the
 * nearest one within reach. If the place on the crack `matters`, numbers do not count. Returns { crack, point }, with the
 * point on the crack's centreline, or null.
 */
export const aim = (point, reach, matters) =>
  (!matters && painter?.tagAt(point)) || nearestCrack(shown(), point, reach);

export const toggleOverlay = () => update({ showsOverlay: !state.showsOverlay });

byId("toggle-overlay").onclick = toggleOverlay;
byId("zoom-in").onclick = () => camera.zoomBy(ZOOM_STEP);
byId("zoom-out").onclick = () => camera.zoomBy(1 / ZOOM_STEP);
byId("zoom-actual").onclick = () => camera.zoomTo(1);
byId("zoom-fit").onclick = () => camera.fit();
