// The icon and title of each kind of correction, and the lines that it has in the photo.

import * as format from "./format.js";

const mm = (value) => format.rounded(value, 6);

const KINDS = {
  acceptance: { icon: "check", title: () => "Accepted candidate", lines: (made) => made.branches },
  rejection: { icon: "reject", title: () => "Rejected crack", lines: (made) => made.branches },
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
