// The map view: has the server map the folder, shows one face at a time, and leads from a crack to its photo.

import { get, post } from "./api.js";
import { crackBox, crackById, nearestOn } from "./cracks.js";
import { byId, fill, html, icon, spinner } from "./dom.js";
import { accept, editsSaved } from "./edits.js";
import { choosePhoto, loadFolder } from "./folder.js";
import * as format from "./format.js";
import { shown } from "./hiding.js";
import { toggleHiding } from "./hiding-panel.js";
import { crackGroup, drawing, drawingSize, mapCamera, partAt, showDrawing } from "./map-drawing.js";
import { showFacePanel } from "./map-panel.js";
import { showMessage } from "./prompt.js";
import { chooseAt } from "./selection.js";
import { ZOOM_STEP, camera, canvas } from "./stage.js";
import { state, update, watch } from "./state.js";
import { showNews } from "./toast.js";
import { pick } from "./tools.js";

const POLL_MS = 300;

let isMapping = false;
let latestFace = 0; // counts the requests for a face, so that a late answer is ignored
let wanted = null; // the crack that was clicked on the map, until its photo has arrived

/** Covers the map with a notice, or uncovers it. An outdated map can then not be read or clicked. */
function showNotice(...content) {
  fill(byId("map-notice"), content);
  byId("map-notice").hidden = !content.length;
  byId("map-viewer").inert = byId("face-details").inert = content.length > 0;
}

function showProgress({ words, done, total }) {
  const bar = html("progress", { value: done, max: total, "aria-label": words });
  const text = html("p", { role: "status" }, total > 1 ? `${words}: ${done} of ${total}` : `${words}…`);
  showNotice(
    html("h2", {}, "Mapping"),
    text,
    total > 1 && bar,
    html("small", {}, "You can go on with the photos meanwhile."),
  );
}

function showFailure({ message }) {
  const again = html("button", { id: "map-again", onclick: updateMap }, "Try again");
  showNotice(icon("warning"), html("h2", {}, "The map cannot be shown"), html("p", { role: "alert" }, message), again);
}

async function showFace(name) {
  const request = ++latestFace;
  byId("face").value = name;
  byId("previous-face").disabled = byId("face").selectedIndex === 0;
  byId("next-face").disabled = byId("face").selectedIndex === byId("face").length - 1;
  try {
    const face = await get("face", { name, ...drawingSize() });
    if (request !== latestFace || state.view !== "map") return;
    showDrawing(face);
    showFacePanel(face, (id) => openInPhoto(crackGroup(id)));
    showNotice();
  } catch (error) {
    if (request === latestFace) showFailure(error);
  }
}

/** Resolves to the map's faces, once it includes every correction. */
async function mappedFaces() {
  await editsSaved();
  let status = await post("map");
  while (status.progress) {
    showProgress(status.progress);
    await new Promise((resume) => setTimeout(resume, POLL_MS));
    status = await get("map");
  }
  if (status.error) throw new Error(status.error);
  if (!status.faces.length) throw new Error("No photo has been measured yet.");
  return status.faces;
}

/** Brings the map up to date, and shows the face of the photo on the page. */
async function updateMap() {
  if (isMapping) return;
  isMapping = true;
  byId("show-map").firstChild.replaceWith(spinner());
  showNotice(spinner());
  try {
    const faces = await mappedFaces();
    await loadFolder(); // a face's scale may have reached more photos
    const option = ({ name, photos, grade }) =>
      html("option", { value: name }, [name, format.count(photos.length, "photo"), grade].filter(Boolean).join(" · "));
    fill(byId("face"), faces.map(option));
    if (state.view === "map") showFace((faces.find(({ photos }) => photos.includes(state.name)) ?? faces[0]).name);
    else showNews("The map is ready.");
  } catch (error) {
    showFailure(error);
  }
  isMapping = false;
  byId("show-map").firstChild.replaceWith(icon("map"));
}

export function stepFace(direction) {
  const option = byId("face").options[byId("face").selectedIndex + direction];
  if (option && byId("map-notice").hidden) showFace(option.value);
}

export const toggleView = () => update({ view: state.view === "map" ? "photos" : "map" });

/** Goes to the photo that shows a crack, a stretch or a label of the drawing, and chooses the crack there. */
function openInPhoto(part) {
  const { photo, photoCrack, x, y } = part.dataset;
  const isCandidate = crackGroup(part.closest("[data-crack]").dataset.crack).matches(".candidate");
  update({ view: "photos" });
  pick("measure");
  choosePhoto(photo);
  wanted = { photo, id: Number(photoCrack), point: [Number(x), Number(y)], isCandidate };
  showWanted();
}

function showWanted() {
  if (!wanted || state.photo?.file !== wanted.photo) return;
  const { id, point, isCandidate } = wanted;
  const crack = crackById(state.photo, id);
  wanted = null;
  if (!crack) return;
  if (shown().hidden.includes(crack)) toggleHiding();
  camera.frame(crackBox(crack));
  chooseAt(crack, nearestOn(crack, point).point);
  if (isCandidate && !crack.is_candidate) {
    const words = "Other photos of this spot do not show this crack, so the map does not count it yet.";
    showMessage(words, () => accept(crack).then(() => showMessage()), "Accept it");
  }
}

/** Handles a click or tap at a point of the window. */
export function tapMap(point, reachPx) {
  const part = partAt(point, reachPx);
  if (part) openInPhoto(part);
}

watch(["view"], () => {
  const isMap = state.view === "map";
  [byId("show-photos").ariaPressed, byId("show-map").ariaPressed] = [!isMap, isMap];
  for (const part of byId("workspace").children) part.inert = isMap !== (part.id === "map");
  byId("map").hidden = !isMap;
  (isMap ? drawing : canvas).focus({ preventScroll: true });
  if (isMap) updateMap();
});
watch(["name"], () => (wanted = null));
watch(["photo"], () => queueMicrotask(showWanted)); // after the camera has moved to the new photo
watch(["uploads"], () => state.uploads && state.view === "map" && toggleView());

byId("show-photos").onclick = () => update({ view: "photos" });
byId("show-map").onclick = () => update({ view: "map" });
byId("face").onchange = () => showFace(byId("face").value);
byId("previous-face").onclick = () => stepFace(-1);
byId("next-face").onclick = () => stepFace(1);
byId("map-zoom-in").onclick = () => mapCamera.zoomBy(ZOOM_STEP);
byId("map-zoom-out").onclick = () => mapCamera.zoomBy(1 / ZOOM_STEP);
byId("map-fit").onclick = () => mapCamera.fit();
