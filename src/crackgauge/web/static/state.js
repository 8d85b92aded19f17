// The page's state. Modules change it with `update`, and react to changes with `watch`.

export const state = {
  folder: null, // the results folder's name, the schemes and exports on offer, and the server's limits
  photos: new Map(), // a summary of each photo, by name
  listed: [], // the names in the photo list, after searching and sorting
  stepOrder: [], // the names that Previous and Next step through
  view: "photos", // or "map"
  name: null, // the name of the photo on the page
  photo: null, // that photo's measurements, once they have arrived
  isShown: false, // whether its picture has been on the screen
  problem: null, // why it cannot be opened or corrected
  tool: "measure",
  sketch: [], // the points that the tool has collected so far
  isDrafting: false, // whether the user has begun a correction and not yet finished it
  pointer: null, // the point of the photo under the mouse or pen
  hovered: null, // the crack that a click would hit
  chosenId: null, // the id of the chosen crack or candidate
  selectedIds: [], // the ids of those that the Select tool has gathered, to be joined or rejected together
  hideBelow: { mm: {}, px: {} }, // the `length` and `width` below which cracks are not shown, for photos in each unit
  probe: null, // the width and brightness profile at the last click
  showsOverlay: true,
  showsCross: false, // whether the keyboard's aiming cross is shown
  saving: 0, // how many corrections are on their way to the server
  uploads: null, // the progress of the photos being added
  isOffline: false,
};

const watchers = [];

/** Calls `react` whenever one of the named fields is updated. */
export function watch(fields, react) {
  watchers.push({ fields, react });
}

export function update(changes) {
  Object.assign(state, changes);
  for (const { fields, react } of watchers) if (fields.some((field) => field in changes)) react();
}

export const isEditable = () => Boolean(state.photo && !state.photo.error && !state.problem);
