// Two small charts: the brightness across a crack, and the width along it.

import { html, svg } from "./dom.js";
import * as format from "./format.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [300, 76, 30, 5, 60];

const linear = (from, to, start, end) => (value) => start + ((value - from) / (to - from || 1)) * (end - start);
const text = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);
const rule = (name, x1, y1, x2, y2) => svg("line", { class: name, x1, y1, x2, y2 });
const points = (xs, ys, toX, toY) => xs.map((x, at) => `${toX(x).toFixed(1)},${toY(ys[at]).toFixed(1)}`);

function chart(caption, [xFirst, xLast], [yLow, yHigh], attributes, ...marks) {
  const frame = [
    rule("axis", LEFT, BOTTOM, WIDTH, BOTTOM),
    text(LEFT, HEIGHT - 3, "start", xFirst),
    text(WIDTH, HEIGHT - 3, "end", xLast),
    text(LEFT - 5, BOTTOM, "end", yLow),
    text(LEFT - 5, TOP + 6, "end", yHigh),
  ];
  const picture = { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": caption };
  return html("figure", {}, html("figcaption", {}, caption), svg("svg", { ...picture, ...attributes }, frame, marks));
}

export function profileChart({ offsets_px: offsets, grey, width_px, width, unit }) {
  const [darkest, brightest] = [Math.floor(Math.min(...grey)), Math.ceil(Math.max(...grey))];
  const toX = linear(offsets[0], offsets.at(-1), LEFT, WIDTH);
  const toY = linear(darkest, brightest, BOTTOM - 3, TOP);
  const end = (offset) => format.roundLength((Math.abs(offset) * width) / width_px, unit);
  const band = { class: "band", x: toX(-width_px / 2), y: TOP, width: toX(width_px) - toX(0), height: BOTTOM - TOP };
  return chart(
    "Brightness across the crack, and its width",
    [`−${end(offsets[0])}`, end(offsets.at(-1))],
    [darkest, brightest],
    { id: "profile" },
    svg("rect", band),
    svg("polyline", { class: "curve", points: points(offsets, grey, toX, toY).join(" ") }),
  );
}

/** Charts the width along one branch. A click calls `onPick` with the index of the station there. */
export function alongChart({ distance, width, low, high }, here, unit, limits, onPick) {
  const highest = high.reduce((a, b) => Math.max(a, b));
  const toX = linear(distance[0], distance.at(-1), LEFT, WIDTH);
  const toY = linear(0, highest, BOTTOM, TOP);
  const outline = [...points(distance, high, toX, toY), ...points(distance, low, toX, toY).reverse()];
  const shownLimits = limits.filter((limit) => limit < highest);

  function onclick({ clientX, currentTarget }) {
    const box = currentTarget.getBoundingClientRect();
    const station = distance.findIndex((along) => toX(along) >= ((clientX - box.left) / box.width) * WIDTH);
    onPick(station < 0 ? distance.length - 1 : station);
  }

  return chart(
    `Width along this branch (${unit})${shownLimits.length ? ", and limits" : ""}`,
    ["0", format.length(distance.at(-1), unit)],
    ["0", format.figure(highest)],
    { class: "chart clickable", id: "along", onclick },
    svg("polygon", { class: "band", points: outline.join(" ") }),
    shownLimits.map((limit) => rule("limit", LEFT, toY(limit), WIDTH, toY(limit))),
    svg("polyline", { class: "curve", points: points(distance, width, toX, toY).join(" ") }),
    rule("here", toX(distance[here]), TOP, toX(distance[here]), BOTTOM),
  );
}
