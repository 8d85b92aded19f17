// Gives the scale of the photo on the page to others that were taken the same way, and keeps those copies up to date.

import { post } from "./api.js";
import { byId, fill, html, link } from "./dom.js";
import { offerUndo } from "./edits.js";
import { receive } from "./folder.js";
import * as format from "./format.js";
import { hasOutdatedScale, thumbnail } from "./photo-list.js";
import { state, watch } from "./state.js";
import { showFailures, showNews } from "./toast.js";

const dialog = byId("copying");
const checkboxes = (parent) => [...parent.querySelectorAll("input[value]")];
const ticked = (parent) => checkboxes(parent).filter((box) => box.checked);
const photos = (list) => format.count(list.length, "photo");
const sizeOf = ({ size_px }) => `${Math.max(...size_px)} × ${Math.min(...size_px)}`;

/** Returns the photos that could take this one's scale, and do not have it yet. */
function possibleTargets(source) {
  const fits = (other) =>
    other.shares_scale &&
    other.content !== source.content &&
    other.scale_from !== source.file &&
    sizeOf(other) === sizeOf(source);
  const canGive = source.shares_scale && source.mm_per_px !== null && !source.scale_from && !source.has_face_scale;
  return canGive ? [...state.photos.values()].filter(fits) : [];
}

/** Sends one request for each photo, until the dialog is closed. Returns the names of the photos that were changed. */
async function changeEach(activity, path, names, query) {
  const [changed, failures] = [[], []];
  [byId("copying-form").hidden, byId("copying-work").hidden] = [true, false];
  if (!dialog.open) dialog.showModal();
  for (const [at, name] of names.entries()) {
    if (!dialog.open || byId("copying-work").hidden || state.isOffline) break; // it was closed, and perhaps reopened
    byId("copying-text").textContent = `${activity}: photo ${at + 1} of ${names.length}. Close this to stop.`;
    byId("copying-bar").value = at / names.length;
    try {
      receive(await post(path, { name, ...query }));
      changed.push(name);
    } catch (error) {
      failures.push(error.message);
    }
  }
  if (byId("copying-form").hidden) dialog.close();
  showFailures(failures);
  return changed;
}

/** Changes several photos so that one Undo, pressed straight afterwards, takes it back in all of them. */
async function changeUndoably(activity, done, path, names) {
  const source = state.name;
  const changed = await changeEach(activity, path, names, { source });
  if (!changed.length) return;
  showNews(`${done} ${photos(changed)}.`);
  if (state.name === source) offerUndo(() => changeEach("Undoing", "undo", changed));
}

const give = (names) => changeUndoably("Giving the scale", "The scale is given to", "copy-scale", names);
const takeBack = (names) => changeUndoably("Taking it back", "The scale is taken from", "take-back-scale", names);

function showCount() {
  for (const group of byId("copying-list").children) {
    const [count, all] = [ticked(group).length, checkboxes(group).length];
    Object.assign(group.querySelector("input"), { checked: count === all, indeterminate: count > 0 && count < all });
  }
  const chosen = ticked(dialog);
  Object.assign(byId("give-scale"), { disabled: !chosen.length, textContent: `Give it to ${photos(chosen)}` });
}

function choice(summary) {
  const now = summary.mm_per_px ? `has ${format.rounded(summary.mm_per_px, 4)} mm a pixel` : "no scale";
  const caption = html("span", { class: "caption" }, html("span", {}, summary.file), html("small", {}, now));
  return html("label", {}, html("input", { type: "checkbox", value: summary.file }), thumbnail(summary), caption);
}

function elementGroup([element, summaries]) {
  const onclick = ({ target }) => checkboxes(group).forEach((box) => (box.checked = target.checked));
  const title = html("b", {}, element ? `All of ${element}` : "All without an element");
  const all = html("label", {}, html("input", { type: "checkbox", onclick }), title);
  const group = html("li", {}, all, summaries.map(choice));
  return group;
}

/** Nothing is ticked at first, since only the user knows which photos were taken from the same distance. */
function openDialog() {
  const source = state.photo.summary;
  const groups = new Map([[source.element, []]]); // the source's own element comes first
  for (const target of possibleTargets(source).sort((a, b) => format.byName(a.file, b.file))) {
    groups.set(target.element, [...(groups.get(target.element) ?? []), target]);
  }
  byId("copying-figure").textContent = `${format.rounded(source.mm_per_px, 4)} mm a pixel`;
  fill(byId("copying-list"), [...groups].filter(([, summaries]) => summaries.length).map(elementGroup));
  [byId("copying-form").hidden, byId("copying-work").hidden] = [false, true];
  showCount();
  dialog.showModal();
}

/** Returns what the photo's details offer under its scale. */
export function scaleCopyingLinks(source) {
  const copies = [...state.photos.values()].filter((other) => other.scale_from === source.file);
  const takeItBack = link("take-back-scale", "Take back", () => takeBack(copies.map((copy) => copy.file)));
  return [
    copies.length > 0 && html("p", {}, `Given to ${photos(copies)}. `, takeItBack),
    possibleTargets(source).length > 0 && html("p", {}, link("copy-scale", "Give to other photos…", openDialog)),
  ];
}

// The server brings a copied scale up to date when it opens the photo. Each is tried once for each change of its
// source, so that a photo whose file is missing stays marked as out of date.
const tried = new Map(); // by the copy's name: the summary that its source had then
let isUpdating = false;

async function updateCopies() {
  const isDue = (copy) => hasOutdatedScale(copy) && tried.get(copy.file) !== state.photos.get(copy.scale_from);
  const next = () => [...state.photos.values()].find(isDue);
  if (isUpdating || !next()) return;
  isUpdating = true;
  const [updated, lost] = [[], []];
  for (let copy = next(); copy; copy = next()) {
    tried.set(copy.file, state.photos.get(copy.scale_from));
    const photo = await post("open", { name: copy.file }).catch(() => null);
    if (!photo) continue;
    receive(photo);
    (photo.summary.scale_from ? updated : lost).push(photo);
  }
  isUpdating = false;
  if (lost.length) showFailures([`The scale that was given to ${photos(lost)} is gone, so it is taken from them too.`]);
  else if (updated.length) showNews(`The new scale also holds in ${photos(updated)} that it was given to.`);
}

watch(["photos"], updateCopies);

byId("copying-form").onchange = showCount;
byId("copying-form").onsubmit = (event) => {
  event.preventDefault();
  give(ticked(dialog).map((box) => box.value));
};
