// The geometry of a photo's cracks and candidates. Points are [x, y], and boxes are [left, top, right, bottom].

const boxes = new WeakMap();

export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
export const overlap = (a, b) => a[0] <= b[2] && b[0] <= a[2] && a[1] <= b[3] && b[1] <= a[3];
export const contains = (box, point) => overlap(box, [...point, ...point]);
export const pointsOf = ({ x, y }) => x.map((_, at) => [x[at], y[at]]);

/** Returns the graded cracks, followed by the candidates that wait to be checked. */
export const bothTiers = (photo) => (photo ? [...photo.cracks, ...photo.candidates] : []);
export const crackById = (photo, id) => bothTiers(photo).find((crack) => crack.id === id);

/** A crack goes by the name that it keeps for life, once a comparison of visits has given it one. */
export const labelOf = (crack) => crack.name ?? `${crack.id}`;
export const nameOf = (crack) => `${crack.is_candidate ? "Candidate" : "Crack"} ${labelOf(crack)}`;

export function boxOf(points) {
  const box = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of points) {
    [box[0], box[2]] = [Math.min(box[0], x), Math.max(box[2], x)];
    [box[1], box[3]] = [Math.min(box[1], y), Math.max(box[3], y)];
  }
  return box;
}

export const cornersOf = ([left, top, right, bottom]) => [
  [left, top],
  [right, top],
  [right, bottom],
  [left, bottom],
];

/** Tells whether an outline winds round a point. */
function encloses(outline, [x, y]) {
  let turns = 0;
  outline.forEach(([toX, toY], at) => {
    const [fromX, fromY] = outline.at(at - 1);
    if (fromY > y !== toY > y && x < fromX + ((y - fromY) / (toY - fromY)) * (toX - fromX)) turns += toY > y ? 1 : -1;
  });
  return turns !== 0;
}

/** Returns the cracks that lie mostly inside an outline. */
export function cracksInside(cracks, outline) {
  const box = boxOf(outline);
  return cracks.filter((crack) => {
    const points = overlap(crackBox(crack), box) ? crack.along.flatMap(pointsOf) : [];
    return points.filter((point) => contains(box, point) && encloses(outline, point)).length > points.length / 2;
  });
}

export function crackBox(crack) {
  if (!boxes.has(crack)) boxes.set(crack, boxOf(crack.along.flatMap(pointsOf)));
  return boxes.get(crack);
}

/** Returns the unit vector across a branch at one of its stations. */
export function normalAt({ x, y }, at) {
  const [before, after] = [Math.max(at - 2, 0), Math.min(at + 2, x.length - 1)];
  const angle = Math.atan2(y[after] - y[before], x[after] - x[before]);
  return [Math.sin(angle), -Math.cos(angle)];
}

/** Returns the ends of a short line across a crack at a point on it. It allows for another model's centreline. */
export function lineAcross(crack, [x, y]) {
  const { branch, at } = nearestOn(crack, [x, y]);
  const [[nx, ny], half] = [normalAt(branch, at), 6 + crack.width_max_px / 2];
  return [-half, half].map((across) => [x + nx * across, y + ny * across]);
}

/** Finds where a crack passes nearest to [x, y]: the branch, the station's index, the point and its distance. */
export function nearestOn(crack, [x, y]) {
  let nearest = { distance: Infinity };
  for (const branch of crack.along) {
    for (let at = 0; at < branch.x.length; at++) {
      const next = Math.min(at + 1, branch.x.length - 1);
      const [dx, dy] = [branch.x[next] - branch.x[at], branch.y[next] - branch.y[at]];
      const [px, py] = [x - branch.x[at], y - branch.y[at]];
      const share = Math.min(Math.max((px * dx + py * dy) / (dx * dx + dy * dy) || 0, 0), 1);
      const distance = Math.hypot(px - share * dx, py - share * dy);
      if (distance >= nearest.distance) continue;
      const point = [branch.x[at] + share * dx, branch.y[at] + share * dy];
      nearest = { branch, at: share < 0.5 ? at : next, point, distance };
    }
  }
  return nearest;
}

/** Returns the nearest crack or candidate whose edge is within `reach`, as { crack, point } on it, or null. */
export function nearestCrack(photo, [x, y], reach) {
  let [hit, least] = [null, Infinity];
  for (const crack of bothTiers(photo)) {
    const within = reach + crack.width_max_px / 2;
    if (!overlap(crackBox(crack), [x - within, y - within, x + within, y + within])) continue;
    const { distance, point } = nearestOn(crack, [x, y]);
    if (distance <= within && distance < least) [hit, least] = [{ crack, point }, distance];
  }
  return hit;
}
