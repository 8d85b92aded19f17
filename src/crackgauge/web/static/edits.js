// Sends corrections to the server one at a time, shows what they did, and undoes and redoes them.

import { post } from "./api.js";
import { titleOf } from "./corrections.js";
import { crackById } from "./cracks.js";
import { byId } from "./dom.js";
import { choosePhoto, receive } from "./folder.js";
import { shown } from "./hiding.js";
import { chooseAt, chosenCrack, clearChoice, showCrack } from "./selection.js";
import { isEditable, state, update, watch } from "./state.js";
import { showError, showNews } from "./toast.js";

const pending = new Set(); // the requests that have been made with a button or key and are not answered yet
let queue = Promise.resolve(true); // resolves, once every edit is answered, to whether the last one succeeded
let redos = []; // the requests that would make each undone step of this photo again
let undoElsewhere = null; // a function that undoes the last step, if that step changed other photos

export const editsSaved = () => queue;

/** Queues an edit of the photo on the page. `body` may be a promise. Resolves to the photo before and after. */
function send(path, query, body) {
  const name = state.name;
  update({ saving: state.saving + 1 });
  const sent = Promise.allSettled([queue, body]).then(async () => {
    const before = state.name === name ? state.photo : null;
    const after = await post(path, { name, ...query }, await body);
    receive(after);
    if (before && state.name === name) showEffect(before, after);
    return [before, after];
  });
  queue = Promise.allSettled([sent]).then(([{ status }]) => {
    if (status === "rejected") byId("saved").textContent = "";
    update({ saving: state.saving - 1 });
    return status === "fulfilled";
  });
  return sent;
}

const added = (before, after) => after.find(({ id }) => !before.some((other) => other.id === id));

/** Says what an edit did, and measures again the crack that it concerns or that was chosen. */
function showEffect(before, after) {
  const [made, gone] = [added(before.corrections, after.corrections), added(after.corrections, before.corrections)];
  byId("saved").textContent = `Saved. ${made?.effect ?? (gone ? `Taken back: ${titleOf(gone)}.` : "")}`;
  const drawn = made?.kind === "drawn" && added(before.cracks, after.cracks);
  const read = crackById(after, [...after.readings, ...after.points].find(({ id }) => id === made?.id)?.crack_id);
  if (drawn) chooseAt(drawn, drawn.width_max_at);
  else if (made?.kind === "split" || gone?.kind === "join")
    clearChoice(); // its point may now lie on another crack
  else if (read) chooseAt(read, [made.x, made.y]);
  else if (!chosenCrack()) clearChoice();
  else if (state.probe?.crack_id === state.chosenId) chooseAt(chosenCrack(), state.probe.measured_at);
}

function edit(path, query, body) {
  [redos, undoElsewhere] = [[], null];
  return send(path, query, body);
}

/** Adds a correction, given as an object or a promise of one. It throws if the server refuses. */
export const correct = (correction, confirmed = false) => edit("correct", { confirmed }, correction);

/** Makes an edit unless the very same one is still on its way. Resolves to nothing if it was not made. */
async function editOnce(path, query, body) {
  const request = JSON.stringify([state.name, path, query, body]);
  if (!isEditable() || pending.has(request)) return;
  pending.add(request);
  const answer = await edit(path, query, body).catch(showError);
  pending.delete(request);
  return answer;
}

/** Accepts or rejects. If the crack is the chosen candidate, the next candidate is then shown. */
async function decide(path, crack, query) {
  const index = crack.id === state.chosenId ? shown().candidates.findIndex(({ id }) => id === crack.id) : -1;
  const [, after] = (await editOnce(path, { crack: crack.id, ...query }, crack.width_max_at)) ?? [];
  const hasMovedOn = after !== state.photo || ![crack.id, null].includes(state.chosenId);
  const { candidates } = shown();
  if (index >= 0 && !hasMovedOn && candidates.length) showCrack(candidates[index % candidates.length]);
}

export const accept = (candidate) => decide("accept", candidate);
export const reject = (crack) => decide("reject", crack);
export const rejectBranch = (crack, branch) => decide("reject", crack, { branch });
export const assess = (crack, form) => edit("assess", { crack: crack.id }, { ...form, seen_at: crack.width_max_at });

async function editAll(path, cracks) {
  const seen = Object.fromEntries(cracks.map((crack) => [crack.id, crack.width_max_at]));
  if (await editOnce(path, {}, seen)) update({ selectedIds: [] });
}

export const rejectAll = (cracks) => editAll("reject-all", cracks);
export const join = (cracks) => editAll("join", cracks);
export const remove = (correction) => editOnce("remove", { correction: correction.id });

export async function setElement(element) {
  const [before, after] = await edit("element", { element });
  if (before && state.photo === after)
    offerUndo(() => edit("element", { element: before.summary.element ?? "" }).catch(showError));
}

/** Makes Undo call `action`, until the next edit or the next photo. */
export function offerUndo(action) {
  undoElsewhere = action;
  showButtons();
}

export async function undoSaved() {
  const [action, name] = [undoElsewhere, state.name];
  offerUndo(null);
  if (action) return action();
  // An edit that is still on its way may be refused, and then the step before it must not be undone in its place.
  if (state.saving && !(await queue)) return;
  if (state.name === name && isEditable()) undoInPhoto();
}

async function undoInPhoto() {
  const [before, after] = (await send("undo").catch(showError)) ?? [];
  if (!before || state.name !== after.file) return;
  const undone = added(after.corrections, before.corrections);
  const restored = added(before.corrections, after.corrections);
  if (undone) {
    const { matched, effect, crack_ids, ...correction } = undone;
    redos.push(["correct", { confirmed: true }, correction]);
  } else if (restored) redos.push(["remove", { correction: restored.id }]);
  else if (before.reviewed !== after.reviewed) redos.push(["reviewed", { reviewed: before.reviewed }]);
  showButtons();
}

export function redo() {
  if (redos.length) send(...redos.pop()).catch(showError);
}

const canMarkReviewed = () => isEditable() && state.isShown && !state.isDrafting;

/** Marks the photo as reviewed and goes on to the next one that is not, or takes the mark away. */
export async function toggleReviewed() {
  if (!canMarkReviewed()) return;
  const { name, stepOrder } = state;
  const reviewed = !state.photo.reviewed;
  const isSaved = await editOnce("reviewed", { reviewed });
  if (!isSaved || !reviewed || state.name !== name) return;
  const needsReview = (summary) => summary && !summary.reviewed && !summary.error;
  const at = stepOrder.indexOf(name);
  const others = [...stepOrder.slice(at + 1), ...stepOrder.slice(0, at + 1)];
  const next = others.find((other) => needsReview(state.photos.get(other)));
  if (next) {
    choosePhoto(next);
    offerUndo(() => {
      choosePhoto(name);
      undoInPhoto();
    });
  } else if (![...state.photos.values()].some(needsReview)) {
    showNews("Every photo is reviewed. The report is under Export.");
  }
}

function showButtons() {
  const reviewed = Boolean(state.photo?.reviewed);
  byId("undo").disabled = !state.isDrafting && !undoElsewhere && !(isEditable() && state.photo.can_undo);
  byId("redo").disabled = state.isDrafting || !isEditable() || !redos.length;
  Object.assign(byId("reviewed"), { disabled: !canMarkReviewed(), ariaPressed: reviewed });
  byId("reviewed").classList.toggle("primary", !reviewed);
  byId("reviewed").lastChild.textContent = reviewed ? "Reviewed" : "Mark as reviewed";
}

watch(["name"], () => {
  [redos, undoElsewhere] = [[], null];
  byId("saved").textContent = "";
});
watch(["photo", "problem", "saving", "isShown", "isDrafting"], showButtons);
addEventListener("beforeunload", (event) => (state.saving || state.uploads) && event.preventDefault());

byId("redo").onclick = redo;
byId("reviewed").onclick = toggleReviewed;
