// Choosing a crack or candidate and asking the server for its width at a point, and selecting several at once.

import { post } from "./api.js";
import { bothTiers, contains, crackBox, crackById } from "./cracks.js";
import { shown } from "./hiding.js";
import { camera } from "./stage.js";
import { state, update, watch } from "./state.js";
import { showError } from "./toast.js";

let latestRequest = 0;
let lastIndex = 0; // where the last chosen crack stood in the list

export const chosenCrack = () => crackById(state.photo, state.chosenId);
const chosenIndex = () => bothTiers(shown()).indexOf(chosenCrack());

export function selectedCracks() {
  const ids = new Set(state.selectedIds);
  return ids.size ? bothTiers(shown()).filter(({ id }) => ids.has(id)) : [];
}

export const select = (cracks) =>
  update({ selectedIds: [...new Set([...state.selectedIds, ...cracks.map(({ id }) => id)])] });

export function toggleSelected(crack) {
  if (state.selectedIds.includes(crack.id)) update({ selectedIds: state.selectedIds.filter((id) => id !== crack.id) });
  else select([crack]);
}

export function clearChoice() {
  latestRequest++;
  update({ chosenId: null, probe: null });
}

/** Chooses the crack at once, so that the next key acts on it, and shows its width at the point when that arrives. */
export async function chooseAt(crack, point) {
  const [name, request] = [state.name, ++latestRequest];
  update({ chosenId: crack.id });
  lastIndex = Math.max(chosenIndex(), 0);
  const probe = await post("probe", { name, crack: crack.id }, point).catch(showError);
  if (probe && request === latestRequest && name === state.name) update({ probe });
}

/** Measures the chosen crack at a point that was picked on a chart, and brings that point into view. */
export function measureAt(point) {
  if (!contains(camera.view, point)) camera.zoomTo(camera.zoom, point);
  chooseAt(chosenCrack(), point);
}

/** Zooms to a crack, and measures it where it is widest. */
export function showCrack(crack) {
  camera.frame(crackBox(crack));
  chooseAt(crack, crack.width_max_at);
}

/** Goes to the previous (-1) or next (1) row of the list. After a rejection, it goes on from where that row was. */
export function stepCrack(direction) {
  const cracks = bothTiers(shown());
  const index = chosenIndex() < 0 ? lastIndex + Math.min(direction, 0) : chosenIndex() + direction;
  if (cracks.length) showCrack(cracks.at(index % cracks.length));
}

export function stepCandidate() {
  const { candidates } = shown();
  if (candidates.length) showCrack(candidates[(candidates.indexOf(chosenCrack()) + 1) % candidates.length]);
}

watch(["name"], () => (lastIndex = 0));
watch(["hideBelow"], () => shown().hidden.includes(chosenCrack()) && clearChoice());
