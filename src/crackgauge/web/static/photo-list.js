// The list of photos, with its search field, its order and the buttons that step through it.

import { address } from "./api.js";
import { byId, html, icon } from "./dom.js";
import { choosePhoto, neighbour, step } from "./folder.js";
import * as format from "./format.js";
import { state, update, watch } from "./state.js";

// A failed photo needs attention first. The others are sorted by grade, and then by width.
const worstFirst = (a, b) =>
  Boolean(b.error) - Boolean(a.error) || b.urgency[0] - a.urgency[0] || b.urgency[1] - a.urgency[1];
const FILTERS = {
  unreviewed: (summary) => !summary.reviewed,
  candidates: (summary) => summary.candidate_count,
  retake: (summary) => summary.retake,
};

const rows = new Map(); // by the photo's name: its list item, and the JSON of the summary that it shows
let currentButton = null;

/** Tells whether a photo still has a copy of a scale that has since been changed in its source. */
export function hasOutdatedScale(summary) {
  const source = state.photos.get(summary.scale_from);
  return Boolean(source && !source.error && (source.mm_per_px !== summary.mm_per_px || !source.shares_scale));
}

function result(summary) {
  const { error, worst, verdict, tone, verdict_borderline, candidate_count, retake, isOutdated } = summary;
  const measured = [summary.worst_measured, summary.measured_verdict].filter(Boolean).map(format.shortGrade);
  if (error) return format.chip(verdict, "poor");
  if (isOutdated) return format.chip("scale out of date", "fair");
  return [
    worst && html("span", {}, worst),
    format.chip(format.shortGrade(verdict), tone, verdict_borderline),
    measured.length > 0 && html("span", {}, `measured ${measured.join(", ")}`),
    candidate_count > 0 && format.chip(`${candidate_count} to check`, "candidate"),
    retake && format.chip(`take again: ${retake}`, "fair"),
  ];
}

export function thumbnail({ file, content, error, reviewed }) {
  const source = address("thumbnail", { name: file, content });
  const picture = error ? icon("warning") : html("img", { loading: "lazy", src: source, alt: "" });
  const tick = reviewed && html("span", { class: "tick", role: "img", "aria-label": "Reviewed" }, icon("check"));
  return html("span", { class: "thumbnail" }, picture, tick);
}

function button(summary) {
  const onclick = () => {
    choosePhoto(summary.file);
    showDrawer(false);
  };
  const caption = html(
    "span",
    { class: "caption" },
    summary.element && html("small", {}, summary.element),
    html("span", {}, summary.file.split("/").at(-1)),
    html("small", { class: "result" }, result(summary)),
  );
  return html("button", { title: summary.file, tabindex: -1, onclick }, thumbnail(summary), caption);
}

/** Searches, filters and sorts the list. */
function arrange() {
  const [words, order] = [byId("search").value.trim().toLowerCase(), byId("order").value];
  const passes = FILTERS[order] ?? (() => true);
  const listed = [...state.photos.values()]
    .filter((summary) => `${summary.file} ${summary.element ?? ""}`.toLowerCase().includes(words) && passes(summary))
    .sort((a, b) => (order === "worst" && worstFirst(a, b)) || format.byName(a.file, b.file))
    .map((summary) => summary.file);
  byId("no-match").hidden = listed.length > 0;
  if (listed.join("\n") === state.listed.join("\n")) return;
  byId("photo-list").replaceChildren(...listed.map((name) => rows.get(name).item));
  update({ listed });
}

// A correction may move the photo within the list, or out of it. Previous and Next keep to the order that the list had
// when the photo was chosen, so that they skip nothing.
const stepAsListed = () => update({ stepOrder: state.listed });

function markCurrent() {
  const hadFocus = byId("photo-list").contains(document.activeElement);
  if (currentButton) Object.assign(currentButton, { ariaCurrent: null, tabIndex: -1 });
  currentButton = rows.get(state.name)?.item.firstChild;
  if (currentButton) Object.assign(currentButton, { ariaCurrent: "true", tabIndex: 0 });
  if (hadFocus) currentButton?.focus();
}

watch(["photos"], () => {
  const hasSamePhotos = rows.size === state.photos.size && [...rows.keys()].every((name) => state.photos.has(name));
  for (const name of rows.keys()) if (!state.photos.has(name)) rows.delete(name);
  for (const stored of state.photos.values()) {
    const summary = { ...stored, isOutdated: hasOutdatedScale(stored) };
    const [row, json] = [rows.get(summary.file) ?? { item: html("li") }, JSON.stringify(summary)];
    if (row.json !== json) row.item.replaceChildren(button(summary));
    rows.set(summary.file, { ...row, json });
  }
  arrange();
  if (!hasSamePhotos) stepAsListed();
  markCurrent();
  const measured = [...state.photos.values()].filter((summary) => !summary.error);
  const reviewed = measured.filter((summary) => summary.reviewed).length;
  byId("reviewed-count").textContent = `${reviewed} of ${format.count(measured.length, "photo")} reviewed`;
  byId("reviewed-bar").value = reviewed / (measured.length || 1);
});

watch(["name", "folder"], stepAsListed);
watch(["name"], () => {
  markCurrent();
  currentButton?.scrollIntoView({ block: "nearest" });
});
watch(["stepOrder"], () => {
  const index = state.stepOrder.indexOf(state.name);
  byId("position").textContent = index < 0 ? "" : `${index + 1} of ${state.stepOrder.length}`;
  byId("previous").disabled = !neighbour(-1);
  byId("next").disabled = !neighbour(1);
});

/** Opens, closes or toggles the list on a narrow screen, where it is a drawer. */
export function showDrawer(isOpen) {
  byId("toggle-list").ariaExpanded = byId("photos").classList.toggle("open", isOpen);
}

byId("toggle-list").onclick = () => showDrawer();
byId("drawer-backdrop").onclick = () => showDrawer(false);
byId("search").oninput = byId("order").onchange = () => {
  arrange();
  stepAsListed();
};
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
