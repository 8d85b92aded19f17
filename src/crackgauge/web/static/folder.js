// Loads the results folder and its photos, chooses the photo on the page, and reconnects after the server stops.

import { get, post } from "./api.js";
import { byId } from "./dom.js";
import { state, update, watch } from "./state.js";
import { showError } from "./toast.js";

const RETRY_MS = 2000;
const OPEN_DELAY_MS = 120; // a held arrow key passes over photos, and only the one where it stops should be opened
const NO_PHOTO = {
  photo: null,
  isShown: false,
  problem: null,
  chosenId: null,
  selectedIds: [],
  probe: null,
  hovered: null,
};

const nameInAddress = () => new URLSearchParams(location.hash.slice(1)).get("photo");

/** Reads the folder again, and stays on the same photo if it is still there. */
export async function loadFolder() {
  const { photos, ...folder } = await get("folder");
  if (folder.run !== state.folder?.run) update({ ...NO_PHOTO, sketch: [] });
  update({ folder, photos: new Map(photos.map((summary) => [summary.file, summary])), isOffline: false });
  const first = state.listed.find((listed) => !state.photos.get(listed).error) ?? photos[0]?.file;
  const name = [state.name, nameInAddress(), first].find((wanted) => state.photos.has(wanted));
  if (name && name === state.name) loadPhoto(name);
  else if (name) choosePhoto(name);
  else update({ name: null, ...NO_PHOTO });
}

/** Takes the photo on the page out of the results, after asking. */
export async function discard() {
  const [name, next] = [state.name, neighbour(1) ?? neighbour(-1)];
  const kept = "Its file and its corrections are kept: add it again to have it back.";
  if (!confirm(`Take ${name} out of the results?\n\n${kept}`)) return;
  await post("discard", { name });
  if (next) choosePhoto(next);
  await loadFolder();
}

/** Stores a photo that the server has sent, and shows it if it is the one on the page. */
export function receive(photo) {
  state.photos.set(photo.file, photo.summary);
  update({ photos: state.photos, ...(photo.file === state.name && { photo, hovered: null }) });
}

/** Receives the answer to a request, unless a correction has overtaken it and the page has something newer. */
async function receiveUnlessEdited(request) {
  const before = state.photo;
  const photo = await request;
  // Rebuilding the panel while one of its buttons is held down would lose that click.
  while (byId("details").matches(":active")) await new Promise(requestAnimationFrame);
  if (!state.photo || (state.photo === before && !state.saving)) receive(photo);
  return photo;
}

async function loadPhoto(name) {
  try {
    const photo = await receiveUnlessEdited(get("photo", { name }));
    if (photo.error) return;
    await new Promise((resume) => setTimeout(resume, OPEN_DELAY_MS));
    if (state.name !== name) return;
    await receiveUnlessEdited(post("open", { name })); // so that the first click need not wait for it
    if (state.name === name) update({ problem: null });
  } catch (error) {
    if (state.name === name && !(state.isOffline && state.photo)) update({ problem: error.message });
  }
}

export function choosePhoto(name) {
  if (name === state.name) return;
  history.replaceState(null, "", `#${new URLSearchParams({ photo: name })}`);
  update({ name, ...NO_PHOTO, sketch: [] });
  loadPhoto(name);
}

/** Returns the name of the previous (-1) or next (1) photo, if there is one. */
export const neighbour = (direction) => state.stepOrder[state.stepOrder.indexOf(state.name) + direction];

export function step(direction) {
  if (neighbour(direction)) choosePhoto(neighbour(direction));
}

/** Loads the folder. If the server does not answer, the page keeps trying. */
export function connect() {
  loadFolder().catch((error) => state.isOffline || showError(error));
}

let retryTimer = null;
watch(["isOffline"], () => {
  byId("offline").hidden = !state.isOffline;
  clearInterval(retryTimer);
  if (state.isOffline) retryTimer = setInterval(connect, RETRY_MS);
});

watch(["photos"], () => {
  byId("welcome").hidden = state.photos.size > 0;
  for (const id of ["workspace", "views", "show-report-details", "show-exports"]) byId(id).hidden = !state.photos.size;
});

watch(["folder", "name"], () => {
  byId("folder-name").textContent = state.folder.name;
  document.title = [state.name, state.folder.name, "crackgauge"].filter(Boolean).join(" · ");
});

document.addEventListener("visibilitychange", () => document.hidden || connect()); // another tab may have made changes
addEventListener("hashchange", () => state.photos.has(nameInAddress()) && choosePhoto(nameInAddress()));
