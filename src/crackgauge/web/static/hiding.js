// Hides the cracks below a length or a width. That changes only what the page shows: hidden cracks are still counted.

import { state } from "./state.js";

let last = {};

/** Returns the photo's `cracks` and `candidates` that are shown, and the `hidden` ones of both. */
export function shown() {
  const { photo, hideBelow } = state;
  if (photo === last.photo && hideBelow === last.hideBelow) return last;
  const { cracks = [], candidates = [], readings = [], points = [], summary } = photo ?? {};
  const { length = 0, width = 0 } = hideBelow[summary?.unit] ?? {};
  // What the engineer has worked on is never hidden, so that "Reject them" cannot remove it.
  const marked = new Set([...readings, ...points].map(({ crack_id }) => crack_id));
  const isShown = (crack) =>
    (crack.length >= length && crack.width_max >= width) ||
    Boolean(crack.unit !== summary.unit || crack.manual || crack.assessment || marked.has(crack.id));
  const hidden = [...cracks, ...candidates].filter((crack) => !isShown(crack));
  last = { photo, hideBelow, hidden, cracks: cracks.filter(isShown), candidates: candidates.filter(isShown) };
  return last;
}
