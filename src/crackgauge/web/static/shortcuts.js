// The keyboard shortcuts. One table gives both their actions and the dialog that lists them.

import { openAssessment } from "./assessment.js";
import { byId, fill, html } from "./dom.js";
import { accept, redo, reject, rejectAll, toggleReviewed } from "./edits.js";
import { step } from "./folder.js";
import { toggleHiding } from "./hiding-panel.js";
import { mapCamera } from "./map-drawing.js";
import { stepFace, toggleView } from "./map.js";
import { showDrawer } from "./photo-list.js";
import { chosenCrack, selectedCracks, stepCandidate, stepCrack } from "./selection.js";
import { ZOOM_STEP, camera, toggleOverlay } from "./stage.js";
import { state, update } from "./state.js";
import { TOOLS } from "./tool-table.js";
import { cancel, finish, joinSelected, pick, selectAll, tap, undo } from "./tools.js";

const CROSS_STEP_PX = 20;
const CROSS_REACH_PX = 16;

// A shortcut ignores a quick second press unless it `repeats`. While a correction is unfinished, only those marked
// `duringDraft` work, so that no stray key loses the draft or changes what is saved.
const VIEW = { repeats: true, duringDraft: true };
const DRAFT = { duringDraft: true };

function moveCross(right, down) {
  update({ showsCross: true });
  camera.pan(-right * CROSS_STEP_PX, -down * CROSS_STEP_PX);
}

function escape() {
  showDrawer(false);
  cancel();
}

function rejectChosen() {
  if (selectedCracks().length) rejectAll(selectedCracks());
  // With a tool that collects points, Backspace is more likely a slip than a verdict on the chosen crack.
  else if (!TOOLS[state.tool].points && chosenCrack()) reject(chosenCrack());
}

const acceptChosen = () => chosenCrack()?.is_candidate && accept(chosenCrack());
const zoomIn = () => camera.zoomBy(ZOOM_STEP);
const showKeys = () => byId("keys").showModal();

// Each row has a description, the action of each key, and options. `listedAs` shortens the keys in the dialog.
const TABLE = [
  ["Previous and next photo", { "←": () => step(-1), "→": () => step(1) }, { repeats: true }],
  ["Previous and next crack", { "↑": () => stepCrack(-1), "↓": () => stepCrack(1) }, { repeats: true }],
  ["Next candidate to check", { N: stepCandidate }, { repeats: true }],
  ["Accept the chosen candidate", { A: acceptChosen }],
  ["Reject what is chosen", { Delete: rejectChosen, Backspace: rejectChosen }, { listedAs: ["Delete"] }],
  ["Assess the chosen crack", { T: () => openAssessment(chosenCrack()) }],
  ["Select all that is shown", { "Ctrl+A": selectAll }],
  ["Join the selected cracks", { J: joinSelected }],
  ["Hide small cracks, or show them", { F: toggleHiding }],
  ["The map, or back to the photos", { W: toggleView }],
  ["Mark as reviewed and go on", { R: toggleReviewed }],
  ...Object.entries(TOOLS)
    .filter(([, tool]) => tool.key)
    .map(([name, { about, key }]) => [about, { [key]: () => pick(name) }, DRAFT]),
  ["Finish", { Enter: finish }, DRAFT],
  ["Cancel", { Escape: escape }, VIEW],
  ["Undo", { "Ctrl+Z": undo }, { ...DRAFT, repeats: "unless held" }],
  ["Redo", { "Ctrl+Shift+Z": redo, "Ctrl+Y": redo }, { repeats: "unless held", listedAs: ["Ctrl+Shift+Z"] }],
  [
    "Zoom in and out",
    { "+": zoomIn, "=": zoomIn, "-": () => camera.zoomBy(1 / ZOOM_STEP) },
    { ...VIEW, listedAs: ["+", "-"] },
  ],
  ["The whole photo, or 100%", { 0: () => camera.fit(), 1: () => camera.zoomTo(1) }, VIEW],
  ["Hide or show the overlay", { H: toggleOverlay }, { ...DRAFT, repeats: "unless held" }],
  [
    "Aim with a cross",
    {
      "Shift+←": () => moveCross(-1, 0),
      "Shift+→": () => moveCross(1, 0),
      "Shift+↑": () => moveCross(0, -1),
      "Shift+↓": () => moveCross(0, 1),
    },
    { ...VIEW, listedAs: ["Shift+arrows"] },
  ],
  ["Click at the cross", { C: () => tap([camera.x, camera.y], CROSS_REACH_PX / camera.zoom) }, DRAFT],
  ["These keys", { "?": showKeys }, DRAFT],
];

const MAP_ACTIONS = {
  "←": () => stepFace(-1),
  "→": () => stepFace(1),
  "+": () => mapCamera.zoomBy(ZOOM_STEP),
  "=": () => mapCamera.zoomBy(ZOOM_STEP),
  "-": () => mapCamera.zoomBy(1 / ZOOM_STEP),
  0: () => mapCamera.fit(),
};
// On the map no key may act on the photo that lies behind it.
const MAP_TABLE = [
  ["", MAP_ACTIONS, VIEW],
  ["", { W: toggleView, Escape: toggleView, "?": showKeys }, DRAFT],
];

/** Returns { run, repeats, duringDraft } for a key's name, or nothing if it is no shortcut. */
export function shortcutFor(name) {
  const [, actions, options] =
    (state.view === "map" ? MAP_TABLE : TABLE).find((row) => Object.hasOwn(row[1], name)) ?? [];
  return actions && { run: actions[name], ...options };
}

function listItem([about, actions, { listedAs = Object.keys(actions) } = {}]) {
  const keys = listedAs.map((name) => [" ", html("kbd", {}, name)]);
  return html("div", {}, html("dt", {}, about), html("dd", {}, keys));
}

fill(byId("key-list"), TABLE.map(listItem));
byId("show-keys").onclick = showKeys;
