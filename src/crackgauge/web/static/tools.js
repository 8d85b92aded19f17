// The tools: what a tap or a stroke on the photo does with each, and how its points become a correction.

import { distance } from "./cracks.js";
import { byId, fill, html, icon } from "./dom.js";
import { correct, reject, undoSaved } from "./edits.js";
import { clearFields, focusEmptyField, focusField, hasText, showMessage, showPrompt, typedLengths } from "./prompt.js";
import { chooseAt, clearChoice } from "./selection.js";
import { aim, camera, canvas } from "./stage.js";
import { isEditable, state, update, watch } from "./state.js";

const HAND_ERROR_PX = 14; // how far, on the screen, a hand strays from the crack that it follows
const STROKE_STEP_PX = 3;

// A tool with `onCrack` acts on the crack that a tap aims at, and says `onMiss` if there is none. A tool with a
// `correction` collects at least `points` points and then `lengths` typed lengths. It shows one prompt for each step.
// Tools without a `key` are further ways to set the scale, and share the Scale button.
export const TOOLS = {
  measure: {
    label: "Measure",
    key: "M",
    about: "Measure a crack's width",
    prompts: ["Click anywhere on a crack for its width there."],
    onCrack: ({ crack, point }) => chooseAt(crack, point),
    onMiss: "No crack was found there. If you see one, draw along it.",
  },
  reject: {
    label: "Reject",
    key: "X",
    about: "Reject a false crack",
    prompts: ["Click what is not a crack. To reject only a part of one, use Exclude."],
    onCrack: ({ crack }) => reject(crack),
    onMiss: "No crack was found there, so nothing is rejected.",
  },
  exclude: {
    label: "Exclude",
    key: "E",
    about: "Exclude a region",
    prompts: ["Draw around what should be left out, or click its corners.", "Click the next corner."],
    draws: true,
    points: 3,
    correction: (polygon) => ({ kind: "exclusion", polygon }),
  },
  draw: {
    label: "Draw",
    key: "D",
    about: "Draw a missed crack",
    prompts: ["Draw roughly along the missed crack, or click along it.", "Click further along the crack."],
    draws: true,
    points: 2,
    correction: (points) => ({
      kind: "drawn",
      points,
      reach_px: Math.min(Math.max(HAND_ERROR_PX / camera.zoom, 8), 300),
    }),
  },
  scale: {
    label: "Scale",
    key: "S",
    about: "Set the scale",
    method: "Two points",
    prompts: ["Click one end of a known length.", "Click its other end. Zoom in to be exact.", "This length is"],
    points: 2,
    lengths: 1,
    correction: (points, [distance_mm]) => ({ kind: "scale", points, distance_mm }),
  },
  rectangle: {
    method: "Rectangle",
    prompts: [
      "Click a corner of a card, sheet or panel that lies flat on the surface.",
      "Click the next corner along a long side. Zoom in to be exact.",
      "Click the third corner.",
      "Click the last corner.",
      "Its sides are",
    ],
    points: 4,
    lengths: 2,
    correction: (corners, sides) => ({
      kind: "rectangle_scale",
      corners,
      width_mm: Math.max(...sides),
      height_mm: Math.min(...sides),
    }),
  },
  pixel: {
    method: "Pixel size",
    prompts: ["One pixel is"],
    points: 0,
    lengths: 1,
    correction: (_, [mm_per_px]) => ({ kind: "typed_scale", mm_per_px }),
  },
  reading: {
    label: "Gauge",
    key: "G",
    about: "Enter a hand-gauge reading",
    prompts: ["Click the crack where you held the gauge.", "The gauge read"],
    onCrack: ({ point }) => setSketch([point]),
    onMiss: "A reading must lie on a crack, and none was found there. Draw the crack first.",
    points: 1,
    lengths: 1,
    correction: ([[x, y]], [width_mm]) => ({ kind: "reading", x, y, width_mm }),
  },
};

const units = {}; // the unit that was last chosen with each tool
let earlierSketches = []; // what Undo goes back to while the sketch is unfinished
let submitted = null; // the sketch that is on its way to the server
let isStroking = false;

const tool = () => TOOLS[state.tool];
const isComplete = () => state.sketch.length >= tool().points;
const openSketch = () => (state.sketch === submitted ? [] : state.sketch);
export const draws = () => isEditable() && Boolean(tool().draws);

export function pick(name) {
  if (name === state.tool && state.isDrafting) return;
  clearFields();
  byId("unit").value = units[name] ?? "mm";
  update({ tool: name, sketch: [], hovered: null, showsOverlay: true });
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

/** Drops the unfinished correction. Without one it goes back to Measure, and there it drops the chosen crack. */
export function cancel() {
  clearFields();
  if (state.sketch.length) update({ sketch: [] });
  else if (state.tool !== "measure") pick("measure");
  else clearChoice();
  canvas.focus();
}

/** Sends the finished correction. If the server doubts a scale, the user may send it again as `confirmed`. */
export async function finish(confirmed = false) {
  if (!isEditable() || !isComplete() || state.sketch === submitted || focusEmptyField()) return;
  const { correction, lengths, method } = tool();
  const sketch = (submitted = state.sketch);
  showStep();
  try {
    const made = typedLengths().then((lengthsMm) => correction(sketch, lengthsMm));
    await correct(made, confirmed);
    if (state.sketch !== sketch) return;
    clearFields();
    update({ sketch: [], ...(method && { tool: "measure" }) });
    canvas.focus();
  } catch (error) {
    const isCurrent = state.sketch === sketch;
    if (isCurrent && !lengths) update({ sketch: [] });
    showMessage(error.message, isCurrent && error.canConfirm ? () => finish(true) : null);
  } finally {
    if (submitted === sketch) submitted = null;
    showStep();
  }
}

/** Handles a click or tap at a point of the photo. `reach` is how far off it may be, in the photo's pixels. */
export function tap(point, reach) {
  if (!isEditable()) return;
  const { onCrack, onMiss, draws, points } = tool();
  const sketch = openSketch();
  const isNear = (other) => other && distance(other, point) < reach / 2;
  showMessage();
  if (onCrack) {
    const hit = aim(point, reach);
    if (hit) return onCrack(hit);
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
  else if (tool().lengths && isComplete()) focusField();
}

export function hover(point, reach) {
  const hovered = (point && isEditable() && tool().onCrack && aim(point, reach)?.crack) || null;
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
  if (earlierSketches.at(-1)?.length === 0) finish();
  showStep();
}

/** Shows what the tool needs next, and notes whether a correction is unfinished. */
function showStep() {
  const { prompts, lengths, method } = tool();
  const clicked = (isStroking ? (earlierSketches.at(-1) ?? []) : lengths ? state.sketch : openSketch()).length;
  const fieldCount = lengths && isEditable() && isComplete() ? lengths : 0;
  showPrompt(isEditable() ? prompts[Math.min(clicked, prompts.length - 1)] : "", fieldCount);
  byId("scale-methods").hidden = !method || clicked > 0 || !isEditable();
  byId("prompt-done").hidden = !fieldCount && !(clicked && isComplete());
  byId("prompt-cancel").hidden = !clicked;
  const isDrafting = state.sketch !== submitted && (state.sketch.length > 0 || hasText());
  if (isDrafting !== state.isDrafting) update({ isDrafting });
}

const toolButton = ([name, { label, key, about }]) =>
  key &&
  html("button", { id: `tool-${name}`, title: `${about} (${key})`, onclick: () => pick(name) }, icon(name), label);
const methodButton = ([name, { method }]) =>
  method && html("button", { id: `by-${name}`, type: "button", onclick: () => pick(name) }, method);

fill(byId("tools"), Object.entries(TOOLS).map(toolButton));
fill(byId("scale-methods"), Object.entries(TOOLS).map(methodButton));

watch(["tool", "photo", "problem"], () => {
  const pressed = tool().method ? ["tool-scale", `by-${state.tool}`] : [`tool-${state.tool}`];
  for (const button of [...byId("tools").children, ...byId("scale-methods").children]) {
    Object.assign(button, { ariaPressed: pressed.includes(button.id), disabled: !isEditable() });
  }
});
watch(["tool", "hovered"], () => {
  canvas.style.cursor = state.hovered ? "pointer" : tool().correction ? "crosshair" : "grab";
});
watch(["name"], clearFields);
watch(["tool", "sketch", "photo", "problem"], showStep);
watch(["chosenId"], () => state.chosenId === null || showMessage());
watch(["sketch"], () => {
  showMessage();
  if (!state.sketch.length) earlierSketches = [];
  if (tool().lengths && isComplete()) focusField();
});

byId("undo").onclick = undo;
byId("unit").onchange = () => (units[state.tool] = byId("unit").value);
byId("prompt-cancel").onclick = cancel;
byId("prompt").oninput = () => {
  showMessage(); // a confirmation holds only for the figure that was queried
  showStep();
};
byId("prompt").onsubmit = (event) => {
  event.preventDefault();
  finish();
};
