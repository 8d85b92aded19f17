// Runs the chosen tool: what a tap or a stroke on the photo does, and how its points become a correction.

import { bothTiers, distance } from "./cracks.js";
import { byId, fill, html, icon } from "./dom.js";
import { correct, join, rejectAll, undoSaved } from "./edits.js";
import { shown } from "./hiding.js";
import {
  clearFields,
  focusEmptyField,
  focusField,
  hasText,
  showMessage,
  showPrompt,
  typedLengths,
  typedName,
} from "./prompt.js";
import { chosenCrack, clearChoice, select, selectedCracks, toggleSelected } from "./selection.js";
import { aim, camera, canvas } from "./stage.js";
import { isEditable, state, update, watch } from "./state.js";
import { TOOLS } from "./tool-table.js";

const STROKE_STEP_PX = 3;

const units = {}; // the unit that was last chosen with each tool
let earlierSketches = []; // what Undo goes back to while the sketch is unfinished
let submitted = null; // the sketch that is on its way to the server
let isStroking = false;

const tool = () => TOOLS[state.tool];
const isComplete = () => state.sketch.length >= tool().points;
const openSketch = () => (state.sketch === submitted ? [] : state.sketch);
const asksForText = () => Boolean(tool().lengths || tool().suggestName);
const aimsAtCracks = () => Boolean(tool().onCrack || tool().sketchOn);
export const isSelecting = () => tool().group === "select";
export const draws = () => isEditable() && Boolean(tool().draws);

export function pick(name) {
  if (name === state.tool && state.isDrafting) return;
  clearFields();
  byId("unit").value = units[name] ?? "mm";
  const selects = TOOLS[name].group === "select";
  if (selects) clearChoice(); // so that Delete has one meaning
  update({ tool: name, sketch: [], hovered: null, showsOverlay: true, ...(!selects && { selectedIds: [] }) });
}

/** Adds a crack to the selection or takes it out, from any tool. A crack that was chosen starts the selection. */
export function selectToo(crack) {
  const first = chosenCrack();
  if (!isSelecting()) pick("select");
  if (first && first !== crack) select([first]);
  toggleSelected(crack);
}

export function selectAll() {
  if (!isEditable()) return;
  if (!isSelecting()) pick("select");
  select(bothTiers(shown()));
}

export function joinSelected() {
  if (selectedCracks().length > 1) return join(selectedCracks());
  if (!isSelecting()) pick("select");
  showMessage("Select two or more cracks, and then join them.");
}

function setSketch(sketch) {
  earlierSketches.push(openSketch());
  update({ sketch });
}

/** Takes back the last point or stroke of the unfinished sketch. */
export function undoPoint() {
  isStroking = false;
  clearFields();
  update({ sketch: earlierSketches.pop() ?? [] });
}

/** Undoes the last point while a correction is unfinished, and otherwise the last saved step. */
export const undo = () => (state.isDrafting ? undoPoint() : undoSaved());

/** Drops the unfinished correction. Without one it drops the selection, then the tool, and then the chosen crack. */
export function cancel() {
  clearFields();
  if (state.sketch.length) update({ sketch: [] });
  else if (selectedCracks().length) update({ selectedIds: [] });
  else if (state.tool !== "measure") pick("measure");
  else clearChoice();
  canvas.focus();
}

/** Sends the finished correction. If the server doubts a scale, the user may send it again as `confirmed`. */
export async function finish(confirmed = false) {
  if (!isEditable() || !isComplete() || state.sketch === submitted || focusEmptyField()) return;
  const { correction, onStroke, group } = tool();
  if (onStroke) {
    onStroke(state.sketch);
    return update({ sketch: [] });
  }
  const [name, keepsSketch] = [typedName(), asksForText()];
  const sketch = (submitted = state.sketch);
  showStep();
  try {
    const made = typedLengths().then((lengthsMm) => correction(sketch, lengthsMm, name));
    await correct(made, confirmed);
    if (state.sketch !== sketch) return;
    clearFields();
    update({ sketch: [], ...(group === "scale" && { tool: "measure" }) });
    canvas.focus();
  } catch (error) {
    const isCurrent = state.sketch === sketch;
    if (isCurrent && !keepsSketch) update({ sketch: [] });
    showMessage(error.message, isCurrent && error.canConfirm ? () => finish(true) : null);
  } finally {
    if (submitted === sketch) submitted = null;
    showStep();
  }
}

/** Handles a click or tap at a point of the photo. `reach` is how far off it may be, in the photo's pixels. */
export function tap(point, reach, addsToSelection = false) {
  if (!isEditable()) return;
  const { onCrack, sketchOn, ignoresNumbers, onMiss, draws, points } = tool();
  const sketch = openSketch();
  const isNear = (other) => other && distance(other, point) < reach / 2;
  showMessage();
  if (aimsAtCracks()) {
    const hit = aim(point, reach, ignoresNumbers);
    if (hit && addsToSelection && state.tool === "measure") return selectToo(hit.crack);
    if (hit && onCrack) return onCrack(hit);
    if (hit) {
      setSketch(sketchOn(hit));
      return asksForText() || finish();
    }
    if (state.tool === "measure") clearChoice();
    showMessage(onMiss);
  } else if (draws && (isNear(sketch[0]) || isNear(sketch.at(-1)))) finish();
  else if (draws || sketch.length < points) setSketch([...sketch, point]);
  else if (points) {
    const nearest = sketch.reduce((a, b) => (distance(a, point) <= distance(b, point) ? a : b));
    setSketch(sketch.map((end) => (end === nearest ? point : end)));
  }
}

/** The second half of a double click ends a line or an outline, and does nothing with other tools. */
export function doubleTap() {
  if (draws()) finish();
  else if (asksForText() && isComplete()) focusField();
}

export function hover(point, reach) {
  const hovered = (point && isEditable() && aimsAtCracks() && aim(point, reach, tool().ignoresNumbers)?.crack) || null;
  if (hovered !== state.hovered) update({ hovered });
  if (state.sketch.length || state.pointer) update({ pointer: openSketch().length ? point : null });
  if (state.showsCross) update({ showsCross: false });
}

export function beginStroke(point) {
  isStroking = true;
  setSketch([...openSketch(), point]);
  update({ pointer: null });
}

export function extendStroke(point) {
  const last = state.sketch.at(-1);
  if (last && distance(last, point) * camera.zoom >= STROKE_STEP_PX) update({ sketch: [...state.sketch, point] });
}

/** A stroke by itself is a whole correction. One that continues clicked points waits for more. */
export function endStroke() {
  isStroking = false;
  if (aimsAtCracks() && !isComplete()) update({ sketch: [] }); // such a tool collects no clicked points
  if (earlierSketches.at(-1)?.length === 0) finish();
  showStep();
}

/** Shows what the tool needs next, and notes whether a correction is unfinished. */
function showStep() {
  const { prompts, lengths, suggestName, method } = tool();
  const clicked = (isStroking ? (earlierSketches.at(-1) ?? []) : asksForText() ? state.sketch : openSketch()).length;
  const isAsking = asksForText() && isEditable() && isComplete();
  const selected = selectedCracks().length;
  const text = selected ? `${selected} selected` : prompts[Math.min(clicked, prompts.length - 1)];
  showPrompt(isEditable() ? text : "", (isAsking && lengths) || 0, isAsking && suggestName);
  byId("methods").hidden = !method || clicked > 0 || !isEditable();
  byId("join-selected").hidden = selected < 2;
  byId("reject-selected").hidden = !selected;
  byId("prompt-done").hidden = !isAsking && !(clicked && isComplete());
  byId("prompt-cancel").hidden = !clicked && !selected;
  const isDrafting = state.sketch !== submitted && (state.sketch.length > 0 || hasText());
  if (isDrafting !== state.isDrafting) update({ isDrafting });
}

const toolButton = ([name, { label, key, about }]) =>
  key &&
  html("button", { id: `tool-${name}`, title: `${about} (${key})`, onclick: () => pick(name) }, icon(name), label);
const methodButton = ([name, { method }]) =>
  method && html("button", { id: `by-${name}`, type: "button", value: name, onclick: () => pick(name) }, method);

fill(byId("tools"), Object.entries(TOOLS).map(toolButton));
fill(byId("methods"), Object.entries(TOOLS).map(methodButton));

watch(["tool", "photo", "problem"], () => {
  const pressed = [`tool-${tool().group ?? state.tool}`, `by-${state.tool}`];
  for (const button of byId("methods").children) button.hidden = TOOLS[button.value].group !== tool().group;
  for (const button of [...byId("tools").children, ...byId("methods").children]) {
    Object.assign(button, { ariaPressed: pressed.includes(button.id), disabled: !isEditable() });
  }
});
watch(["tool", "hovered"], () => {
  canvas.style.cursor = state.hovered ? "pointer" : tool().points !== undefined ? "crosshair" : "grab";
});
watch(["name"], clearFields);
watch(["tool", "sketch", "photo", "problem", "selectedIds", "hideBelow"], showStep);
watch(["selectedIds"], () => showMessage());
watch(["chosenId"], () => state.chosenId === null || showMessage());
watch(["sketch"], () => {
  showMessage();
  if (!state.sketch.length) earlierSketches = [];
  if (asksForText() && isComplete()) focusField();
});

byId("undo").onclick = undo;
byId("unit").onchange = () => (units[state.tool] = byId("unit").value);
byId("join-selected").onclick = joinSelected;
byId("reject-selected").onclick = () => rejectAll(selectedCracks());
byId("prompt-cancel").onclick = cancel;
byId("prompt").oninput = () => {
  showMessage(); // a confirmation holds only for the figure that was queried
  showStep();
};
byId("prompt").onsubmit = (event) => {
  event.preventDefault();
  finish();
};
