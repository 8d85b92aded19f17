// The one owner of pointer and keyboard input. It decides whether an event moves the view, goes to the tool, goes to a
// text field or runs a shortcut, and it makes sure that a double click or a double key press acts only once.

import { distance } from "./cracks.js";
import { drawing, mapCamera } from "./map-drawing.js";
import { tapMap } from "./map.js";
import { focusField, isAsking, showMessage } from "./prompt.js";
import { shortcutFor } from "./shortcuts.js";
import { camera, canvas } from "./stage.js";
import { state } from "./state.js";
import * as tools from "./tools.js";

const DOUBLE_MS = 500;
const WHEEL_LINE_PX = 30;
// In screen pixels: how far a tap may move, how far from a crack it may land, and how far apart a double tap may be.
const TOLERANCES = {
  mouse: { slack: 4, reach: 12, double: 8 },
  pen: { slack: 7, reach: 16, double: 14 },
  touch: { slack: 10, reach: 26, double: 24 },
};

const tolerance = (event) => TOLERANCES[event.pointerType] ?? TOLERANCES.mouse;
const listenFirst = (type, listener) => addEventListener(type, listener, { capture: true });

// ---- Double activation ----
// The second half of a double click is known by its time and place alone. Its target says nothing, since the first
// half may have put another crack, row, photo or dialog under the pointer.

let previous = null; // the last press that counted: its time and target, and its key or its place
let isRepeat = false; // whether the latest press only repeats that one

function notePress(event, isSame, details) {
  isRepeat = event.repeat || (isSame && Math.abs(event.timeStamp - previous.time) < DOUBLE_MS);
  if (!isRepeat) previous = { time: event.timeStamp, target: event.target, ...details };
}

const isAtPrevious = (event) =>
  Boolean(previous?.place) && distance(previous.place, [event.clientX, event.clientY]) <= tolerance(event).double;

listenFirst("pointerdown", (event) => notePress(event, isAtPrevious(event), { place: [event.clientX, event.clientY] }));
listenFirst("pointerup", (event) => isAtPrevious(event) || (previous = null)); // a drag begins no double click
listenFirst("keydown", (event) => notePress(event, previous?.key === event.key, { key: event.key }));

listenFirst("click", (event) => {
  if (!event.isTrusted) return;
  const mayRepeat = event.target.closest("[data-repeats]")?.contains(previous?.target ?? null);
  if ((isRepeat || event.detail === 2) && !mayRepeat) {
    event.preventDefault();
    event.stopPropagation();
  }
  isRepeat = false;
  // A button that kept the focus after a click would be pressed again by Enter or Space.
  if (event.detail && event.target.closest("main button")) canvas.focus({ preventScroll: true });
});

// A menu that kept the focus after a click would take the arrow keys and letters.
listenFirst("change", ({ target }) => {
  if (target.matches("main select") && !previous?.key) canvas.focus({ preventScroll: true });
});

// ---- Mouse, touch and pen on the photo ----

const pointers = new Map(); // where each pointer that is down lies on the canvas
let press = null; // describes the pointer that is down, while there is only one
let hasUsedPen = false;
let spaceIsDown = false;

function onCanvas(event, surface = canvas) {
  const { left, top } = surface.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

const inPhoto = (point) => camera.withinPhoto(camera.toPhoto(point));
const reach = (event) => tolerance(event).reach / camera.zoom;
const isStroking = () => press?.draws && press.hasMoved;

function pinch(camera, from, to, other) {
  camera.pan((to[0] - from[0]) / 2, (to[1] - from[1]) / 2);
  const middle = [(to[0] + other[0]) / 2, (to[1] + other[1]) / 2];
  camera.zoomAt(middle, Math.max(distance(to, other), 1) / Math.max(distance(from, other), 1));
}

function drag(event, from, to) {
  if (press && !press.hasMoved) {
    if (distance(press.start, to) < tolerance(event).slack) return;
    press.hasMoved = true;
    from = press.start;
    if (press.draws) tools.beginStroke(inPhoto(from));
  }
  if (!press?.draws) return camera.pan(to[0] - from[0], to[1] - from[1]);
  const samples = event.getCoalescedEvents?.() ?? [];
  for (const sample of samples.length ? samples : [event]) tools.extendStroke(inPhoto(onCanvas(sample)));
}

/** Forgets the press that is under way, so that releasing it does nothing. */
function abandonPress() {
  if (isStroking()) tools.undoPoint();
  press = null;
}

canvas.addEventListener("pointerdown", (event) => {
  const type = event.pointerType;
  if (type === "touch" && press?.type === "pen") return; // this is the hand that holds the pen
  if (type === "pen") {
    hasUsedPen = true;
    pointers.clear();
  }
  abandonPress();
  canvas.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, onCanvas(event));
  if (pointers.size > 1) return;
  const usesTool = event.button === 0 && !spaceIsDown && !(type === "touch" && hasUsedPen && tools.draws());
  press = { type, start: onCanvas(event), isRepeat, usesTool, draws: usesTool && tools.draws() };
});

canvas.addEventListener("pointermove", (event) => {
  const [from, to] = [pointers.get(event.pointerId), onCanvas(event)];
  if (!from) return event.pointerType === "touch" || tools.hover(camera.toPhoto(to), reach(event));
  const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
  pointers.set(event.pointerId, to);
  if (other) pinch(camera, from, to, other);
  else drag(event, from, to);
});

canvas.addEventListener("pointerup", (event) => {
  if (!pointers.delete(event.pointerId) || !press) return;
  const isTap = press.usesTool && !press.hasMoved;
  if (isStroking()) tools.endStroke();
  else if (isTap && press.isRepeat) tools.doubleTap();
  else if (isTap) tools.tap(inPhoto(press.start), reach(event), event.shiftKey || event.ctrlKey || event.metaKey);
  press = null;
});

canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId) && abandonPress());
canvas.addEventListener("pointerleave", () => tools.hover(null));
// Otherwise the browser acts on a touch too: it moves the focus, and ignores the tap that follows a flick.
canvas.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
canvas.addEventListener("contextmenu", (event) => event.preventDefault());

function zoomByWheel(camera, event) {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? WHEEL_LINE_PX : 1);
  // A pinch on a touchpad arrives as small steps of the wheel with Ctrl held.
  const speed = event.ctrlKey && Math.abs(pixels) < 50 ? 0.01 : 0.002;
  camera.zoomAt(onCanvas(event, event.currentTarget), Math.exp(-pixels * speed));
}
canvas.addEventListener("wheel", (event) => zoomByWheel(camera, event), { passive: false });

// ---- Mouse, touch and pen on the map ----

const mapPointers = new Map();
let mapTap = null; // where the only pointer went down, until it has moved

drawing.addEventListener("pointerdown", (event) => {
  drawing.setPointerCapture(event.pointerId);
  mapPointers.set(event.pointerId, onCanvas(event, drawing));
  mapTap = mapPointers.size === 1 && event.button === 0 && !isRepeat ? [event.clientX, event.clientY] : null;
});

drawing.addEventListener("pointermove", (event) => {
  const [from, to] = [mapPointers.get(event.pointerId), onCanvas(event, drawing)];
  if (!from || (mapTap && distance(mapTap, [event.clientX, event.clientY]) < tolerance(event).slack)) return;
  const other = [...mapPointers].find(([id]) => id !== event.pointerId)?.[1];
  mapPointers.set(event.pointerId, to);
  mapTap = null;
  if (other) pinch(mapCamera, from, to, other);
  else mapCamera.pan(to[0] - from[0], to[1] - from[1]);
});

drawing.addEventListener("pointerup", (event) => {
  if (mapPointers.delete(event.pointerId) && mapTap) tapMap(mapTap, tolerance(event).reach);
});
drawing.addEventListener("pointercancel", (event) => mapPointers.delete(event.pointerId));
// Otherwise a tap would also click whatever it uncovers in the photo's view.
drawing.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
drawing.addEventListener("wheel", (event) => zoomByWheel(mapCamera, event), { passive: false });

// ---- The keyboard ----

const ARROWS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };
const EDITS_TEXT = /^([^ +=?-]|Backspace|Delete)$/;

/** Names a key press as the table of shortcuts does, such as "R" or "Ctrl+Shift+Z". */
function keyName({ key, code, ctrlKey, metaKey, shiftKey }) {
  if (key > "\x7f" && code.startsWith("Key")) key = code.slice(3); // a Greek or Cyrillic key counts by its position
  const hasControl = ctrlKey || metaKey;
  const hasShift = shiftKey && (hasControl || key in ARROWS); // otherwise Shift is already part of the character
  const name = ARROWS[key] ?? (key.length > 1 ? key : key.toUpperCase());
  return `${hasControl ? "Ctrl+" : ""}${hasShift ? "Shift+" : ""}${name}`;
}

/** Tells whether the focused control needs this key for itself. */
function belongsToControl(name, control) {
  if (name === "Escape" || (name === "Ctrl+Z" && control.matches("#prompt input") && !control.value)) return false;
  return control.matches("input, select, textarea") || (name === "Enter" && control.matches("button"));
}

// A key goes to the first of these that wants it: an open dialog, a press on the photo, the focused control, the
// prompt that is asking for a length, and a shortcut.
addEventListener("keydown", (event) => {
  if (event.code === "Space") spaceIsDown = true;
  if (!event.key || event.altKey || !state.name || document.querySelector("dialog[open]")) return;
  const name = keyName(event);
  if (press) return void (["Escape", "Ctrl+Z"].includes(name) && abandonPress());
  if (belongsToControl(name, event.target)) return;
  if (state.view === "photos" && isAsking() && EDITS_TEXT.test(name)) return focusField(); // the browser then types the key there
  const shortcut = shortcutFor(name);
  if (!shortcut) return;
  event.preventDefault();
  if (isRepeat && !shortcut.repeats) return;
  if (event.repeat && shortcut.repeats === "unless held") return;
  if (state.isDrafting && !shortcut.duringDraft) showMessage("First finish this with Enter, or cancel it with Esc.");
  else shortcut.run();
});
addEventListener("keyup", (event) => event.code === "Space" && (spaceIsDown = false));
addEventListener("blur", () => (spaceIsDown = false));
