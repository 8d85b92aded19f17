// What the page says about the photo as a whole: its verdict, its scale and other details, and its corrections.

import { defectTotals, iconOf, linesOf, titleOf } from "./corrections.js";
import { boxOf } from "./cracks.js";
import { byId, factList, fill, html, icon, link } from "./dom.js";
import { remove } from "./edits.js";
import { choosePhoto, discard } from "./folder.js";
import * as format from "./format.js";
import { openElement, openGrading } from "./grading.js";
import { scaleCopyingLinks } from "./scale-copying.js";
import { stepCandidate } from "./selection.js";
import { camera } from "./stage.js";
import { isEditable, state, watch } from "./state.js";
import { showError } from "./toast.js";
import { pick } from "./tools.js";

const callout = (...content) => html("p", { class: "callout" }, content);

function verdict({ summary, doubt, changed_since_review, retake_reason, scale }) {
  const count = summary.candidate_count;
  const toCheck = count > 0 && link("next-candidate", `${count} to check`, stepCandidate);
  const setScale = isEditable() && link("set-scale", "Set the scale", () => pick("scale"));
  const chip = format.chip(summary.verdict, summary.tone, summary.verdict_borderline);
  const measured = summary.measured_verdict && html("small", {}, `measured: ${summary.measured_verdict}`);
  return [
    html("p", { class: "result" }, chip, measured, toCheck),
    doubt && html("small", {}, doubt),
    !scale && callout("With no scale, widths are in pixels. ", setScale),
    changed_since_review && callout("Cracks were found or lost after this photo was reviewed. Review it again."),
    retake_reason && callout(html("b", {}, "Take this photo again. "), retake_reason),
  ];
}

function facts({ summary, defects, scale, scale_assumption, scheme, smallest_width, captured_at }) {
  const assumption = scale_assumption && html("p", {}, html("small", {}, scale_assumption));
  const rows = {
    Defects: defectTotals(defects),
    Scale: [scale ?? "none", assumption, scaleCopyingLinks(summary)],
    Grading: [scheme.title, " ", link("change-grading", "Change", () => openGrading().catch(showError))],
    Element: [summary.element ?? "none", " ", isEditable() && link("change-element", "Change", openElement)],
    Detail: smallest_width && `smallest visible width ${format.rounded(smallest_width, 2)} ${summary.unit}`,
    Taken: captured_at?.slice(0, 16).replace("T", " "),
  };
  return factList(rows);
}

function goTo(correction) {
  if (linesOf(correction).length) camera.frame(boxOf(linesOf(correction).flat()));
  else if (state.photos.has(correction.source)) choosePhoto(correction.source);
}

function correctionRow(correction) {
  const { id, effect, matched } = correction;
  const reading = state.photo.readings.find((each) => each.id === id);
  const measured = reading?.measured_mm && ` The photo gives ${format.width(reading.measured_mm, "mm")}.`;
  const outside = reading?.outside_interval && " The reading is outside its interval.";
  const said = [correction.reason, correction.note, correction.recommendation].map((text) => text && ` “${text}”`);
  const remark = html("small", { class: matched && !outside ? null : "doubtful" }, effect, measured, outside, said);
  const words = html("span", {}, titleOf(correction), remark);
  const removal = { class: "plain", "aria-label": `Remove: ${titleOf(correction)}`, title: "Remove this correction" };
  return html(
    "li",
    {},
    html("button", { id: `show-${id}`, onclick: () => goTo(correction) }, icon(iconOf(correction)), words),
    html("button", { ...removal, onclick: () => remove(correction) }, icon("close")),
  );
}

/** Lists the latest corrections first, after any that match nothing in the photo. */
function showCorrections() {
  const corrections = (state.photo?.corrections ?? []).toReversed().sort((a, b) => a.matched - b.matched);
  const [count, unmatched] = [corrections.length, corrections.filter(({ matched }) => !matched).length];
  const title = format.count(count, "correction");
  fill(byId("corrections"), count > 0 && [html("h3", {}, title), html("ul", {}, corrections.map(correctionRow))]);
  fill(byId("photo-tab"), "Photo", count > 0 && format.chip(title, unmatched ? "fair" : ""));
}

function showPhoto() {
  const words = "Take this photo out of the results";
  const onclick = () => discard().catch(showError);
  const bin = html(
    "button",
    { id: "discard", class: "plain", title: words, "aria-label": words, onclick },
    icon("bin"),
  );
  const isMeasured = state.photo && !state.photo.error;
  fill(
    byId("summary"),
    html("div", { class: "row" }, html("h2", { title: state.name }, state.name), bin),
    isMeasured && verdict(state.photo),
  );
  fill(byId("facts"), isMeasured && facts(state.photo));
  byId("inspector").hidden = !isMeasured;
}

watch(["photo"], showCorrections);
watch(["photo", "problem"], showPhoto);
// Other photos decide only the links under the scale. Rebuilding the panel for each upload would swallow clicks on it.
watch(["photos"], () => state.uploads || showPhoto());
