// The tables of the photo's graded cracks, worst first, and of the candidates that wait to be checked.

import { nameOf } from "./cracks.js";
import { byId, fill, html, icon, link } from "./dom.js";
import { accept, reject } from "./edits.js";
import * as format from "./format.js";
import { showCrack } from "./selection.js";
import { isEditable, state, update, watch } from "./state.js";

const FIRST_ROWS = 30; // a deck can have thousands of cracks, and the tables are rebuilt after each correction
let maxRows = FIRST_ROWS;
let chosenRow = null;

function decisionButton(verb, symbol, decide, candidate) {
  const onclick = (event) => {
    event.stopPropagation();
    decide(candidate);
  };
  const label = `${verb} candidate ${candidate.id}`;
  const attributes = { class: `decision ${symbol}`, title: label, "aria-label": label, onclick };
  return html("button", { ...attributes, disabled: isEditable() ? null : "" }, icon(symbol));
}

function row(crack) {
  const dot = crack.is_candidate
    ? html("span", { class: "dot candidate" })
    : html("span", { class: "dot", style: { background: state.folder.colours[crack.band] } });
  const verdict = crack.is_candidate
    ? [decisionButton("Accept", "check", accept, crack), decisionButton("Reject", "close", reject, crack)]
    : [
        crack.grade && format.chip(format.shortGrade(crack.grade), crack.tone, crack.borderline),
        crack.manual && format.chip("manual"),
      ];
  const cells = [
    html("button", { id: `crack-${crack.id}`, class: "plain", "aria-label": `Show ${nameOf(crack)}` }, dot, crack.id),
    [crack.widest, [crack.reading && `gauge ${crack.reading}`, ...crack.labels].map(remark)],
    format.length(crack.length, crack.unit),
    html("span", { class: "result" }, verdict),
  ];
  const events = {
    onclick: () => showCrack(crack),
    onpointerenter: () => update({ hovered: crack }),
    onpointerleave: () => update({ hovered: null }),
  };
  return html("tr", events, ...cells.map((cell) => html("td", {}, cell)));
}

const remark = (text) => text && html("small", {}, text);

function table(title, cracks, lastHeading) {
  const headings = ["No.", "Widest", "Length", lastHeading].map((name) => html("th", { scope: "col" }, name));
  const rows = cracks.slice(0, maxRows).map(row);
  const showMore = () => {
    maxRows *= 4;
    showTables();
  };
  return [
    html("h3", {}, title),
    html("table", {}, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, rows)),
    cracks.length > maxRows && link(null, `Show more than the worst ${maxRows}`, showMore),
  ];
}

function markChosen() {
  if (chosenRow) chosenRow.ariaCurrent = null;
  chosenRow = byId(`crack-${state.chosenId}`)?.closest("tr");
  if (chosenRow) chosenRow.ariaCurrent = "true";
}

function showTables() {
  const { cracks = [], candidates = [] } = state.photo ?? {};
  const gradeHeading = cracks.some((crack) => crack.grade) ? "Grade" : "";
  fill(byId("cracks"), cracks.length > 0 && table(format.count(cracks.length, "crack"), cracks, gradeHeading));
  fill(byId("candidates"), candidates.length > 0 && table(`${candidates.length} to check`, candidates, "A crack?"));
  markChosen();
}

watch(["name"], () => {
  maxRows = FIRST_ROWS;
  byId("lists").scrollTop = 0;
});
watch(["photo", "problem"], showTables);
watch(["chosenId"], () => {
  const before = chosenRow;
  markChosen();
  if (chosenRow !== before) chosenRow?.scrollIntoView({ block: "nearest" });
});
