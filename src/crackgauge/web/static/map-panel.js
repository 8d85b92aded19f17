// What the page says of a face beside its drawing: its grade, notes, quantities, downloads and cracks.

import { defectTotals } from "./corrections.js";
import { byId, factList, fill, html, icon } from "./dom.js";
import { download } from "./exports.js";
import * as format from "./format.js";
import { showError, showNews } from "./toast.js";

const metres = (lengthMm) => ((lengthMm ?? 0) / 1000).toFixed(2);
const swatch = (colour) => html("span", { class: "dot", style: { background: colour } });
const small = (text) => text && html("small", {}, text);

function table(headings, rows) {
  const head = html(
    "thead",
    {},
    html(
      "tr",
      {},
      headings.map((text) => html("th", { scope: "col" }, text)),
    ),
  );
  return html("table", {}, head, html("tbody", {}, rows));
}

const row = (cells, attributes = {}) =>
  html(
    "tr",
    attributes,
    cells.map((cell) => html("td", {}, cell)),
  );

function facts(face) {
  return factList({
    Element: face.element,
    Area: face.area_mm2 > 0 && format.area(face.area_mm2, "mm"),
    Density: face.density_m_per_m2 > 0 && `${format.rounded(face.density_m_per_m2, 2)} m of crack per m²`,
    Spacing: face.spacing_mm && format.length(face.spacing_mm, "mm"),
    Defects: defectTotals(face.defects),
  });
}

function quantities({ quantities, key }) {
  const columns = ["length_mm", "whole_length_mm", "candidate_length_mm"];
  const rows = quantities.map((each, at) =>
    row([[swatch(key[at].colour), " ", each.label], ...columns.map((name) => metres(each[name]))]),
  );
  const totals = columns.map((name) => metres(quantities.reduce((sum, each) => sum + each[name], 0)));
  return html(
    "section",
    { id: "quantities" },
    html("h3", {}, "Metres by width"),
    table(["", "Stretch", "Whole", "To check"], [...rows, row(["All", ...totals])]),
    small(
      "Stretch counts each part of a crack by its own width, and Whole each crack by its greatest. Candidates to check are in neither.",
    ),
  );
}

function downloadButton(id, words, query) {
  const onclick = async ({ currentTarget: button }) => {
    button.disabled = true;
    await download(query).then((notes) => notes && showNews(notes), showError);
    button.disabled = false;
  };
  return html("button", { id, onclick }, icon("download"), words);
}

function crackRow(crack, unit, openCrack) {
  const grade = crack.candidate
    ? format.chip("to check", "candidate")
    : crack.grade && format.chip(format.shortGrade(crack.grade), crack.tone, crack.borderline);
  const measuredGrade = crack.measured_grade !== crack.grade && crack.measured_grade;
  const cells = [
    html(
      "button",
      { class: "plain", title: crack.id, "aria-label": `Show crack ${crack.label} in its photo` },
      crack.label,
    ),
    [crack.width, small(crack.measured_mm && `photo ${format.width(crack.measured_mm, "mm")}`)],
    crack.length && format.length(crack.length, unit),
    html("span", { class: "result" }, grade, small(measuredGrade && `measured ${format.shortGrade(measuredGrade)}`)),
  ];
  return row(cells, { onclick: () => openCrack(crack.id) });
}

function cracks(face, openCrack) {
  const left = face.crack_count + face.candidate_count - face.cracks.length;
  const toCheck = face.candidate_count ? `, ${face.candidate_count} to check` : "";
  const rows = face.cracks.map((crack) => crackRow(crack, face.unit, openCrack));
  return html(
    "section",
    { id: "face-cracks" },
    html("h3", {}, format.count(face.crack_count, "crack"), toCheck),
    rows.length > 0 && table(["", "Widest", "Length", ""], rows),
    small(left > 0 && `The drawing and the exports have ${left} more.`),
  );
}

/** Fills the panel and the drawing's key. `openCrack` is called with the id of a crack whose row is clicked. */
export function showFacePanel(face, openCrack) {
  const hasLengths = face.unit === "mm";
  const needsScale =
    face.is_flat && !hasLengths && "Set the scale in any one of these photos, and the whole face gets millimetres.";
  fill(
    byId("face-details"),
    html(
      "section",
      {},
      html("h2", { title: face.name }, face.name),
      html(
        "p",
        { class: "result" },
        face.grade && format.chip(face.grade, face.tone, face.borderline),
        html("small", { title: face.photos.join("\n") }, format.count(face.photos.length, "photo")),
      ),
      small(face.grade_reason),
      [needsScale, ...face.notes].map((note) => note && html("p", { class: "callout" }, note)),
      html("dl", { class: "facts" }, facts(face)),
    ),
    hasLengths && quantities(face),
    html(
      "section",
      { id: "face-downloads" },
      downloadButton("download-face", hasLengths ? "DXF drawing" : "SVG drawing", { kind: "face", face: face.name }),
      hasLengths && downloadButton("download-quantities", "Quantities CSV", { kind: "quantities" }),
    ),
    cracks(face, openCrack),
  );
  fill(
    byId("map-key"),
    face.key.map(({ label, colour }) => html("li", {}, swatch(colour), " ", label)),
  );
}
