// Lines and labels on the canvas. Points are in the photo's pixels, and sizes stay the same on the screen at any zoom.

import { contains, overlap } from "./cracks.js";

export const [WHITE, MANUAL] = ["#fff", "#7adbe3"];
const [OUTLINE, INK, VEIL] = ["#000a", "#1b2326", "#15191b70"];
const LABEL = { font: "600 13px system-ui, sans-serif", height: 24, padding: 8 };
const TAG = { font: "600 11px system-ui, sans-serif", height: 16, padding: 4 };
const LEADER_PX = 8; // from a crack's edge to its tag

export class Painter {
  #textBoxes = []; // where on the screen there is text already
  #tags = []; // each crack number's box on the screen, and the { crack, point } that it stands for

  constructor(context, camera) {
    Object.assign(this, { context, camera });
    context.lineJoin = context.lineCap = "round";
  }

  path(lines) {
    const path = new Path2D();
    for (const line of lines) {
      line.forEach((point, at) => path[at ? "lineTo" : "moveTo"](...this.camera.toScreen(point)));
    }
    return path;
  }

  stroke(path, strokeStyle, lineWidth, dashes = []) {
    Object.assign(this.context, { strokeStyle, lineWidth }).setLineDash(dashes);
    this.context.stroke(path);
    this.context.setLineDash([]);
  }

  /** Strokes a line with a dark edge, which keeps it visible on any concrete. */
  outlined(path, colour, dashes, widthPx = 2) {
    this.stroke(path, OUTLINE, widthPx + 2, dashes);
    this.stroke(path, colour, widthPx, dashes);
  }

  region(outline, colour) {
    const path = this.path([outline]);
    path.closePath();
    this.context.fillStyle = VEIL;
    this.context.fill(path, "evenodd");
    this.stroke(path, colour, 1.5, [6, 5]);
  }

  /** Outlines a defect, with a tint so light that the concrete stays visible. */
  defect(outline, colour) {
    this.outlined(this.path([[...outline, outline[0]]]), colour);
    this.context.fillStyle = `${colour}30`;
    this.context.fill(this.path([outline]));
  }

  ring(point, colour = MANUAL, radiusPx = 6) {
    const path = new Path2D();
    path.arc(...this.camera.toScreen(point), radiusPx, 0, 2 * Math.PI);
    this.outlined(path, colour);
  }

  /** Draws a cross that is open in the middle, so that the point itself stays visible. */
  cross([x, y], colour = WHITE) {
    const perPx = 1 / this.camera.zoom;
    const arm = (dx, dy) => [4, 12].map((px) => [x + dx * px * perPx, y + dy * px * perPx]);
    this.outlined(this.path([arm(1, 0), arm(-1, 0), arm(0, 1), arm(0, -1)]), colour);
  }

  /** Draws the ends of a known length, or the corners of a known rectangle. */
  ruler(points) {
    this.stroke(this.path([points.length === 4 ? [...points, points[0]] : points]), MANUAL, 1.5);
    for (const point of points) this.cross(point, MANUAL);
  }

  /** Puts text beside a point. With a `hit`, a click on the text aims at that { crack, point }. */
  label(text, point, { below = false, colour = WHITE, hit = null } = {}) {
    const [x, y] = this.camera.toScreen(point);
    if (!contains([0, 0, ...this.camera.screen], [x, y])) return;
    const width = this.#boxWidth(text, LABEL);
    const left = x + 10 + width < this.camera.screen[0] ? x + 10 : Math.max(x - 30 - width, 0);
    const top = Math.max(below ? y + 10 : y - 10 - LABEL.height, 4);
    const box = [left, top, left + width, top + LABEL.height];
    this.#drawText(text, box, LABEL, colour);
    if (hit) this.#tags.push({ box, hit });
  }

  /** Puts a crack's number beside it, on whichever side it hides no other text. Tells whether there was room. */
  tag(text, { crack, point }, [nx, ny], colour) {
    const [x, y] = this.camera.toScreen(point);
    const [halfWidth, halfHeight] = [this.#boxWidth(text, TAG) / 2, TAG.height / 2];
    const edge = Math.max((crack.width_max_px / 2) * this.camera.zoom, 2);
    const centre = edge + LEADER_PX + Math.abs(nx) * halfWidth + Math.abs(ny) * halfHeight;
    for (const side of [1, -1]) {
      const [centreX, centreY] = [x + side * centre * nx, y + side * centre * ny];
      const box = [centreX - halfWidth, centreY - halfHeight, centreX + halfWidth, centreY + halfHeight];
      if (!this.#isFree(box)) continue;
      const leader = new Path2D();
      leader.moveTo(x + side * edge * nx, y + side * edge * ny);
      leader.lineTo(centreX, centreY);
      this.stroke(leader, OUTLINE, 2.5);
      this.stroke(leader, colour, 1);
      this.#drawText(text, box, TAG, colour);
      this.#tags.push({ box, hit: { crack, point } });
      return true;
    }
    return false;
  }

  /** Returns the { crack, point } whose number is drawn over this point of the photo, if any. */
  tagAt(point) {
    const onScreen = this.camera.toScreen(point);
    return this.#tags.find(({ box }) => contains(box, onScreen))?.hit;
  }

  #isFree(box) {
    const [width, height] = this.camera.screen;
    const isOnScreen = box[0] >= 0 && box[1] >= 0 && box[2] <= width && box[3] <= height;
    return isOnScreen && !this.#textBoxes.some((other) => overlap(box, other));
  }

  #boxWidth(text, { font, padding }) {
    this.context.font = font;
    return this.context.measureText(text).width + 2 * padding;
  }

  #drawText(text, box, { font, height, padding }, colour) {
    const [left, top, right] = box;
    const path = new Path2D();
    path.roundRect(left, top, right - left, height, 0.3 * height);
    this.stroke(path, OUTLINE, 1.5);
    Object.assign(this.context, { fillStyle: colour, font, textBaseline: "middle" }).fill(path);
    Object.assign(this.context, { fillStyle: INK }).fillText(text, left + padding, top + height / 2 + 1);
    this.#textBoxes.push(box);
  }
}
