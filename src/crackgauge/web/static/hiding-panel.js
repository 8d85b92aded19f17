// The fields that hide small cracks, and the line that says how many are hidden and offers to reject them.

import { byId, fill, link } from "./dom.js";
import { rejectAll } from "./edits.js";
import * as format from "./format.js";
import { shown } from "./hiding.js";
import { canvas } from "./stage.js";
import { isEditable, state, update, watch } from "./state.js";

const FIELDS = { length: byId("hide-length"), width: byId("hide-width") };
let isOpen = false;
let unit = null; // of the photo on the page

function setLimits(limits) {
  update({ hideBelow: { ...state.hideBelow, [unit]: limits } });
}

/** Opens the fields, or closes them and shows every crack again. */
export function toggleHiding() {
  isOpen = !isOpen;
  for (const field of Object.values(FIELDS)) field.value = "";
  update({ hideBelow: { mm: {}, px: {} } });
  if (isOpen) setTimeout(() => FIELDS.length.focus()); // after a click has given the focus back to the photo
}

function hiddenWords(hidden) {
  const graded = hidden.filter((crack) => !crack.is_candidate);
  const counts = [
    [graded.length, "crack"],
    [hidden.length - graded.length, "candidate"],
  ].filter(([count]) => count);
  const worst = graded[0]?.grade ? ` (worst: ${format.shortGrade(graded[0].grade)})` : "";
  const words = counts.map(([count, thing], at) => format.count(count, thing) + (at ? "" : worst));
  return `Hidden, but still in the results: ${words.join(" and ")}. `;
}

watch(["photo", "problem", "hideBelow"], () => {
  byId("hiding").hidden = !isOpen || !state.photo || Boolean(state.photo.error);
  if (byId("hiding").hidden) return;
  if (unit !== state.photo.summary.unit) {
    unit = state.photo.summary.unit;
    for (const [name, field] of Object.entries(FIELDS)) field.value = state.hideBelow[unit][name] || "";
    for (const label of byId("hiding").querySelectorAll(".unit")) label.textContent = unit;
  }
  const { hidden } = shown();
  const rejection =
    isEditable() && link("reject-hidden", `Reject ${hidden.length > 1 ? "them" : "it"}`, () => rejectAll(hidden));
  fill(byId("hidden-count"), hidden.length > 0 && [hiddenWords(hidden), rejection]);
});

byId("hiding").oninput = () =>
  setLimits({ length: FIELDS.length.valueAsNumber || 0, width: FIELDS.width.valueAsNumber || 0 });
byId("hiding").onkeydown = ({ key, target }) => key === "Enter" && target.matches("input") && canvas.focus();
byId("stop-hiding").onclick = toggleHiding;
