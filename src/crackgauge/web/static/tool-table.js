// The tools: their buttons, keys and prompts, and the correction that each makes. `tools.js` runs them.

import { DEFECTS } from "./corrections.js";
import { bothTiers, boxOf, cornersOf, cracksInside, lineAcross } from "./cracks.js";
import { reject } from "./edits.js";
import { shown } from "./hiding.js";
import { chooseAt, select, toggleSelected } from "./selection.js";
import { camera } from "./stage.js";
import { state } from "./state.js";

const HAND_ERROR_PX = 14; // how far, on the screen, a hand strays from the crack that it follows

const selectingTool = (method, outlineOf) => ({
  group: "select",
  method,
  prompts: ["Click cracks or drag around them, to join or reject them."],
  draws: true,
  points: 2,
  onCrack: ({ crack }) => toggleSelected(crack),
  onStroke: (points) => select(cracksInside(bothTiers(shown()), outlineOf(points))),
});

const defectTool = (defect) => ({
  group: "spall",
  method: DEFECTS[defect],
  prompts: ["Draw around it, or click its corners.", "Click the next corner."],
  draws: true,
  points: 3,
  correction: (polygon) => ({ kind: "defect", defect, polygon }),
});

/** Returns the first of P1, P2 and so on that no measuring point in the folder has as its name. */
function freePointName() {
  const taken = new Set([...state.photos.values()].flatMap((summary) => summary.point_names));
  for (let number = 1; ; number++) if (!taken.has(`P${number}`)) return `P${number}`;
}

// A tool with `onCrack` acts on the crack that a tap aims at, and says `onMiss` if there is none. With `sketchOn`, such a
// tap gives the tool's points instead, and with `ignoresNumbers` it must hit the crack itself.
// A tool with a `correction` collects at least `points` points, and then `lengths`
// typed lengths or a name that starts as `suggestName` gives it. It shows one prompt for each step.
// The tools of one `group` share the button of the first, and are chosen by their `method` above the photo.
export const TOOLS = {
  measure: {
    label: "Measure",
    key: "M",
    about: "Measure a crack's width",
    prompts: ["Click anywhere on a crack for its width there."],
    onCrack: ({ crack, point }) => chooseAt(crack, point),
    onMiss: "No crack was found there. If you see one, draw along it.",
  },
  select: {
    label: "Select",
    key: "V",
    about: "Select cracks to join or reject",
    ...selectingTool("Box", (points) => cornersOf(boxOf([points[0], points.at(-1)]))),
  },
  lasso: selectingTool("Lasso", (points) => points),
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
  split: {
    label: "Split",
    key: "K",
    about: "Split a crack",
    prompts: ["Click where a crack should be split in two, or draw a line across it."],
    sketchOn: ({ crack, point }) => lineAcross(crack, point),
    ignoresNumbers: true,
    onMiss: "No crack was found there, so nothing is split.",
    draws: true,
    points: 2,
    correction: (points) => ({ kind: "split", points }),
  },
  ...Object.fromEntries(Object.keys(DEFECTS).map((defect) => [defect, defectTool(defect)])),
  spall: { label: "Defect", key: "O", about: "Outline another defect", ...defectTool("spall") },
  scale: {
    label: "Scale",
    key: "S",
    about: "Set the scale",
    group: "scale",
    method: "Two points",
    prompts: ["Click one end of a known length.", "Click its other end. Zoom in to be exact.", "This length is"],
    points: 2,
    lengths: 1,
    correction: (points, [distance_mm]) => ({ kind: "scale", points, distance_mm }),
  },
  rectangle: {
    group: "scale",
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
    group: "scale",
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
    sketchOn: ({ point }) => [point],
    onMiss: "A reading must lie on a crack, and none was found there. Draw the crack first.",
    points: 1,
    lengths: 1,
    correction: ([[x, y]], [width_mm]) => ({ kind: "reading", x, y, width_mm }),
  },
  point: {
    label: "Point",
    key: "P",
    about: "Fix a measuring point",
    prompts: ["Click a crack where its width should be followed from visit to visit.", "Name this point"],
    sketchOn: ({ point }) => [point],
    onMiss: "A measuring point must lie on a crack, and none was found there. Draw the crack first.",
    points: 1,
    suggestName: freePointName,
    correction: ([[x, y]], _, name) => ({ kind: "point", x, y, name }),
  },
};
