// Draws what lies over the photo: cracks coloured by width, candidates, corrections, the probe and the tool's sketch.

import { DEFECTS, linesOf, titleOf } from "./corrections.js";
import {
  bothTiers,
  boxOf,
  contains,
  cornersOf,
  crackBox,
  crackById,
  labelOf,
  nameOf,
  nearestOn,
  normalAt,
  overlap,
  pointsOf,
} from "./cracks.js";
import * as format from "./format.js";
import { MANUAL, WHITE } from "./painter.js";

const [CANDIDATE, REJECTED, UNMATCHED] = ["#fbc8f3", "#ff8a80", "#ffd166"];
const DEFECT_COLOURS = { spall: "#ffb074", exposed_bar: "#ff9db0", rust: "#e0b48a", efflorescence: "#bfe0ff" };
const MAX_NUMBERS = 40; // of each tier on the screen, the widest first; more would hide the photo
const LINE_PX = 1.5;
const MIN_STEP_PX = 2; // shorter steps on the screen cost time and cannot be seen

/** `shown` has the `cracks` and `candidates` that are not hidden. */
export function drawOverlay(painter, state, shown) {
  const { photo, probe } = state;
  const probed = crackById(photo, probe?.crack_id);
  if (state.showsOverlay) {
    const corrections = photo.corrections.filter(({ kind, id }) => !kind.endsWith("scale") || id === photo.scale_id);
    for (const correction of corrections) drawCorrection(painter, correction);
    drawHighlights(painter, state, shown);
    drawCandidates(painter, shown);
    drawCracks(painter, shown, state.folder);
    for (const correction of corrections) labelCorrection(painter, correction, photo);
  }
  if (probed) drawProbe(painter, probe, probed);
  if (state.showsOverlay) {
    if (probed) drawWidenings(painter, probed);
    for (const cracks of [shown.cracks, shown.candidates]) drawNumbers(painter, cracks, state.hovered, probed);
  }
  drawSketch(painter, state);
  if (state.showsCross) painter.cross([painter.camera.x, painter.camera.y]);
}

/** Close up, lines are thinner and fainter, so that the crack itself can be seen. */
const isClose = (camera) => camera.zoom > 1.5;

function drawCracks({ context, camera }, { cracks }, { colours, line_weights }) {
  const view = camera.view;
  const [left, top] = camera.toScreen([0, 0]);
  const paths = colours.map(() => new Path2D());
  for (const crack of cracks) {
    if (!overlap(crackBox(crack), view)) continue;
    for (const { x, y, band } of crack.along) {
      let [fromX, fromY, path] = [left + x[0] * camera.zoom, top + y[0] * camera.zoom, null];
      for (let at = 1; at < x.length; at++) {
        const [toX, toY] = [left + x[at] * camera.zoom, top + y[at] * camera.zoom];
        if (Math.abs(toX - fromX) + Math.abs(toY - fromY) < MIN_STEP_PX && at < x.length - 1) continue;
        if (path !== paths[band[at]]) (path = paths[band[at]]).moveTo(fromX, fromY);
        path.lineTo(toX, toY);
        [fromX, fromY] = [toX, toY];
      }
    }
  }
  paths.forEach((path, index) => {
    context.lineWidth = isClose(camera) ? LINE_PX : LINE_PX * line_weights[index];
    context.strokeStyle = colours[index];
    context.stroke(path);
  });
}

/** As in the report, candidates are dashed and have no colour of a width, so that none is taken for a graded crack. */
function drawCandidates(painter, { candidates }) {
  const inView = candidates.filter((crack) => overlap(crackBox(crack), painter.camera.view));
  const path = painter.path(inView.flatMap((crack) => crack.along.map(pointsOf)));
  painter.outlined(path, WHITE, isClose(painter.camera) ? [5, 16] : [5, 7]);
}

/** A number stands at its crack's widest point, as in the report, or else on the part that is in view. */
function drawNumbers(painter, cracks, hovered, probed) {
  const { view, x, y } = painter.camera;
  let count = 0;
  for (const crack of cracks) {
    if ((count >= MAX_NUMBERS && crack !== hovered) || crack === probed || !overlap(crackBox(crack), view)) continue;
    const { branch, at, point } = nearestOn(crack, contains(view, crack.width_max_at) ? crack.width_max_at : [x, y]);
    const [text, colour] = crack.is_candidate
      ? [`${labelOf(crack)}?`, CANDIDATE]
      : [labelOf(crack), crack.manual ? MANUAL : WHITE];
    count += painter.tag(text, { crack, point }, normalAt(branch, at), colour);
  }
}

function drawHighlights(painter, { photo, chosenId, selectedIds, probe, hovered, tool }, shown) {
  if (selectedIds.length) {
    const ids = new Set(selectedIds);
    const branches = bothTiers(shown).flatMap((crack) => (ids.has(crack.id) ? crack.along : []));
    painter.outlined(painter.path(branches.map(pointsOf)), MANUAL, [], LINE_PX + 6);
  }
  const chosen = crackById(photo, chosenId);
  if (chosen) highlight(painter, chosen.along, WHITE, 0.25);
  if (chosen && probe?.crack_id === chosenId) {
    highlight(painter, [nearestOn(chosen, probe.measured_at).branch], WHITE, 0.7);
  }
  if (hovered && tool === "reject") highlight(painter, hovered.along, REJECTED, 0.9);
  else if (hovered && hovered !== chosen) highlight(painter, hovered.along, WHITE, 0.5);
}

function highlight(painter, branches, colour, opacity) {
  const path = painter.path(branches.map(pointsOf));
  painter.context.globalAlpha = isClose(painter.camera) ? opacity / 4 : opacity;
  painter.stroke(path, colour, LINE_PX + 6);
  painter.context.globalAlpha = 1;
}

/** Rings the pits, pop-outs and stains whose width does not count towards the crack's grade. */
function drawWidenings(painter, { widenings }) {
  for (const { at, width_px } of widenings) painter.ring(at, UNMATCHED, (width_px / 2) * painter.camera.zoom + 5);
}

function drawCorrection(painter, correction) {
  const { kind, matched } = correction;
  const lines = linesOf(correction);
  if (kind === "exclusion") painter.region(lines[0], WHITE);
  else if (kind === "rejection") painter.outlined(painter.path(lines), matched ? REJECTED : UNMATCHED, [0, 10]);
  else if (kind.endsWith("scale") && lines.length) painter.ruler(lines[0]);
  else if (kind === "defect" && matched) painter.defect(lines[0], DEFECT_COLOURS[correction.defect]);
  else if (kind === "split" && matched) painter.outlined(painter.path(lines), MANUAL);
  else if (!matched) painter.outlined(painter.path(lines), UNMATCHED, [6, 5]);
}

function labelCorrection(painter, correction, { defects, points }) {
  const [first, second] = linesOf(correction)[0] ?? [];
  const isIt = ({ id }) => id === correction.id;
  if (correction.kind === "reading") {
    painter.ring(first);
    painter.label(titleOf(correction), first, { below: true, colour: MANUAL });
  } else if (correction.kind === "point") {
    const { width, unit } = points.find(isIt) ?? {};
    painter.cross(first, MANUAL);
    painter.label(correction.name + (width ? `: ${format.width(width, unit)}` : ""), first, {
      below: true,
      colour: MANUAL,
    });
  } else if (correction.kind === "defect" && correction.matched) {
    const { kind, area_mm2, area_px2 } = defects.find(isIt);
    const top = correction.polygon.reduce((a, b) => (a[1] <= b[1] ? a : b));
    const area = area_mm2 ? format.area(area_mm2, "mm") : format.area(area_px2, "px");
    painter.label(`${DEFECTS[kind]}: ${area}`, top, { colour: DEFECT_COLOURS[kind] });
  } else if (correction.kind.endsWith("scale") && first) {
    painter.label(titleOf(correction), [(first[0] + second[0]) / 2, (first[1] + second[1]) / 2], { colour: MANUAL });
  }
}

/** Draws two jaws, like a calliper's, on the crack's edges. */
function drawProbe(painter, { measured_at: [x, y], normal: [nx, ny], width_px, width, unit }, crack) {
  const perPx = 1 / painter.camera.zoom;
  const half = Math.max(width_px / 2, 3 * perPx);
  const at = (across, along) => [x + nx * across - ny * along, y + ny * across + nx * along];
  const jaws = [-1, 1].flatMap((side) => [
    [at(side * half, 0), at(side * (half + 16 * perPx), 0)],
    [at(side * half, -7 * perPx), at(side * half, 7 * perPx)],
  ]);
  painter.outlined(painter.path(jaws), WHITE);
  const above = [x + Math.abs(nx) * half, y - Math.abs(ny) * half - 8 * perPx];
  painter.label(`${nameOf(crack)}: ${format.width(width, unit)}`, above, {
    colour: crack.is_candidate ? CANDIDATE : WHITE,
    hit: { crack, point: [x, y] },
  });
}

function drawSketch(painter, { tool, sketch, pointer }) {
  if (!sketch.length) return;
  const points = pointer ? [...sketch, pointer] : sketch;
  if (tool === "scale") return painter.ruler(points.slice(0, 2));
  if (tool === "rectangle") return painter.ruler(points.slice(0, 4));
  if (tool === "select") return painter.region(cornersOf(boxOf([points[0], points.at(-1)])), MANUAL);
  if (tool === "exclude" || tool === "lasso") painter.region(points, MANUAL);
  if (tool in DEFECTS) painter.defect(points, DEFECT_COLOURS[tool]);
  if (tool === "draw" || tool === "split") painter.outlined(painter.path([points]), MANUAL);
  painter.ring(sketch[0]);
}
