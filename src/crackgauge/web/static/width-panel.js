// The panel of the chosen crack: its width at the last click, its brightness profile and its width along its length.
// It shares its place with the photo's details, and two tabs switch between them.

import { assessmentLines, openAssessment } from "./assessment.js";
import { alongChart, profileChart } from "./charts.js";
import { crackById, nameOf, nearestOn } from "./cracks.js";
import { byId, fill, html, icon, link } from "./dom.js";
import { accept, reject, rejectBranch } from "./edits.js";
import * as format from "./format.js";
import { measureAt } from "./selection.js";
import { state, watch } from "./state.js";

const row = (...parts) => html("div", { class: "row" }, parts);
const remarks = (first, others) => html("small", {}, [first, ...others].join("; "));

/** Warns of the latest hand-gauge reading on this crack that lies outside the measured interval. */
function readingWarning(photo, crack) {
  const reading = photo.readings.findLast((each) => each.outside_interval && each.crack_id === crack.id);
  if (!reading) return null;
  const [read, measured] = [format.width(reading.width_mm, "mm"), format.interval(reading.measured_interval_mm, "mm")];
  const words = `The gauge's ${read} is outside the photo's interval there, ${measured}. Check it and the scale.`;
  return html("p", { class: "callout", role: "alert" }, words);
}

function details(photo, probe, crack) {
  const { branch, at } = nearestOn(probe, probe.measured_at);
  const limits = crack.unit === "mm" ? photo.scheme.limits_mm : [];
  const count = crack.widenings.length;
  const widenings = count ? [`${format.count(count, "local widening")} ringed in yellow, not graded`] : [];
  const acceptIt = { id: "accept-crack", class: "primary", title: "Accept (A)", onclick: () => accept(crack) };
  const rejectIt = { id: "reject-crack", title: "Reject (Delete)", onclick: () => reject(crack) };
  const assessIt = {
    id: "assess-crack",
    "aria-label": "Assess",
    title: "Add a note, or set its width or grade (T)",
    onclick: () => openAssessment(crack),
  };
  const rejectHere = () => rejectBranch(crack, probe.along.indexOf(branch));
  return [
    row(
      html("p", { id: "width", role: "status" }, format.width(probe.width, probe.unit)),
      crack.is_candidate && html("button", acceptIt, "Accept"),
      html("button", rejectIt, "Reject"),
      html("button", assessIt, icon("assess"), !crack.is_candidate && "Assess"),
    ),
    row(
      remarks(`90%: ${format.interval(probe.interval, probe.unit)}`, probe.notes),
      crack.along.length > 1 && link("reject-branch", "Reject this branch", rejectHere),
    ),
    readingWarning(photo, crack),
    assessmentLines(crack),
    profileChart(probe),
    alongChart(branch, at, crack.unit, limits, (station) => measureAt([branch.x[station], branch.y[station]])),
    remarks(`Whole length: widest ${crack.widest}, mean ${format.width(crack.width_mean, crack.unit)}`, [
      ...crack.notes,
      ...widenings,
    ]),
  ];
}

function showTab(isCrack) {
  [byId("probe").hidden, byId("about-photo").hidden] = [!isCrack, isCrack];
  [byId("crack-tab").ariaPressed, byId("photo-tab").ariaPressed] = [isCrack, !isCrack];
}

let shownAt = null; // the crack and point that the panel shows

watch(["photo", "probe"], () => {
  const { photo, probe } = state;
  const crack = crackById(photo, probe?.crack_id);
  fill(byId("probe"), crack && details(photo, probe, crack));
  Object.assign(byId("crack-tab"), { hidden: !crack, textContent: crack ? nameOf(crack) : "" });
  // A correction measures the same point again, which must not switch tabs under the user's hand.
  const place = crack && `${crack.id} ${probe.measured_at}`;
  if (place !== shownAt) showTab(Boolean(crack));
  shownAt = place;
});

// After a new scale, it is the photo's details that say what was set and what it assumes.
let scaleId = null;
watch(["photo"], () => {
  if (state.photo?.scale_id !== scaleId) showTab(false);
  scaleId = state.photo?.scale_id;
});

byId("photo-tab").onclick = () => showTab(false);
byId("crack-tab").onclick = () => showTab(true);
