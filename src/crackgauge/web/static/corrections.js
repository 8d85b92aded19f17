// The icon and title of each kind of correction, and the lines that it has in the photo.

import { html } from "./dom.js";
import * as format from "./format.js";

const mm = (value) => format.rounded(value, 6);

export const DEFECTS = { spall: "Spall", exposed_bar: "Exposed bar", rust: "Rust", efflorescence: "Efflorescence" };

/** Adds up the areas of each kind of defect: in mm² if all of that kind have a scale, and otherwise in pixels. */
export function defectTotals(defects) {
  return Object.entries(DEFECTS).map(([kind, name]) => {
    const own = defects.filter((defect) => defect.kind === kind);
    const unit = own.every((defect) => defect.area_mm2) ? "mm" : "px";
    const total = own.reduce((sum, defect) => sum + defect[`area_${unit}2`], 0);
    return own.length > 0 && html("p", {}, `${name}: ${format.area(total, unit)}`);
  });
}

function assessmentTitle({ width_mm, grade, note, recommendation }) {
  const set = [width_mm && `${mm(width_mm)} mm`, grade?.label].filter(Boolean).join(", ");
  return set ? `Set to ${set}` : note ? "Note" : recommendation ? "Recommendation" : "Assessment cleared";
}

const KINDS = {
  acceptance: { icon: "check", title: () => "Accepted candidate", lines: (made) => made.branches },
  rejection: {
    icon: "reject",
    title: ({ effect }) => `Rejected crack${effect.includes("cracks") ? "s" : ""}`,
    lines: (made) => made.branches,
  },
  join: { icon: "join", title: () => "Joined cracks", lines: (made) => made.parts.flat() },
  split: { icon: "split", title: () => "Split crack", lines: (made) => [made.points] },
  assessment: { icon: "assess", title: assessmentTitle, lines: (made) => made.branches },
  defect: { icon: "spall", title: (made) => DEFECTS[made.defect], lines: (made) => [made.polygon] },
  point: { icon: "point", title: (made) => `Point ${made.name}`, lines: (made) => [[[made.x, made.y]]] },
  exclusion: { icon: "exclude", title: () => "Excluded region", lines: (made) => [made.polygon] },
  drawn: { icon: "draw", title: () => "Drawn crack", lines: (made) => [made.points] },
  scale: { icon: "scale", title: (made) => `Scale: ${mm(made.distance_mm)} mm`, lines: (made) => [made.points] },
  rectangle_scale: {
    icon: "scale",
    title: (made) => `Scale: ${mm(made.width_mm)} × ${mm(made.height_mm)} mm`,
    lines: (made) => [made.corners],
  },
  typed_scale: { icon: "scale", title: (made) => `Scale: ${mm(made.mm_per_px)} mm a pixel` },
  copied_scale: { icon: "scale", title: (made) => `Scale copied from ${made.source}` },
  reading: {
    icon: "reading",
    title: (made) => `Hand gauge: ${format.width(made.width_mm, "mm")}`,
    lines: (made) => [[[made.x, made.y]]],
  },
};

export const iconOf = (correction) => KINDS[correction.kind].icon;
export const titleOf = (correction) => KINDS[correction.kind].title(correction);
export const linesOf = (correction) => KINDS[correction.kind].lines?.(correction) ?? [];
