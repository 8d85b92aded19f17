// The tables of the photo's graded cracks, worst first, and of the candidates that wait to be checked.

import { labelOf, nameOf } from "./cracks.js";
import { byId, fill, html, icon, link } from "./dom.js";
import { accept, reject } from "./edits.js";
import * as format from "./format.js";
import { shown } from "./hiding.js";
import { toggleHiding } from "./hiding-panel.js";
import { showCrack } from "./selection.js";
import { isEditable, state, update, watch } from "./state.js";
import { isSelecting, selectToo } from "./tools.js";

const FIRST_ROWS = 30; // a deck can have thousands of cracks, and the tables are rebuilt after each correction
let maxRows = FIRST_ROWS;
let chosenRow = null;

function decisionButton(verb, symbol, decide, candidate) {
  const onclick = (event) => {
    event.stopPropagation();
    decide(candidate);
  };
  const label = `${verb} candidate ${labelOf(candidate)}`;
  const attributes = { class: `decision ${symbol}`, title: label, "aria-label": label, onclick };
  return html("button", { ...attributes, disabled: isEditable() ? null : "" }, icon(symbol));
}

function row(crack) {
  const said = crack.assessment ?? {};
  const dot = crack.is_candidate
    ? html("span", { class: "dot candidate" })
    : html("span", { class: "dot", style: { background: state.folder.colours[crack.band] } });
  const verdict = crack.is_candidate
    ? [decisionButton("Accept", "check", accept, crack), decisionButton("Reject", "close", reject, crack)]
    : [
        crack.grade && format.chip(format.shortGrade(crack.grade), crack.tone, crack.borderline),
        crack.manual && format.chip(said.grade || said.width ? "set" : "manual"),
        said.measured_grade &&
          said.measured_grade !== crack.grade &&
          remark(`measured ${format.shortGrade(said.measured_grade)}`),
        said.warning && format.chip("assess again", "fair"),
      ];
  const label = [
    html("span", {}, labelOf(crack), crack.name && remark(`no. ${crack.id}`)),
    (said.note || said.recommendation) && icon("assess"),
  ];
  const cells = [
    html("button", { id: `crack-${crack.id}`, class: "plain", "aria-label": `Show ${nameOf(crack)}` }, dot, label),
    [
      said.width ?? crack.widest,
      [said.width && `photo ${crack.widest}`, crack.reading && `gauge ${crack.reading}`, ...crack.labels].map(remark),
    ],
    format.length(crack.length, crack.unit),
    html("span", { class: "result" }, verdict),
  ];
  const events = {
    onclick: ({ shiftKey, ctrlKey, metaKey }) =>
      isEditable() && (isSelecting() || shiftKey || ctrlKey || metaKey) ? selectToo(crack) : showCrack(crack),
    onpointerenter: () => update({ hovered: crack }),
    onpointerleave: () => update({ hovered: null }),
  };
  return html("tr", events, ...cells.map((cell) => html("td", {}, cell)));
}

const remark = (text) => text && html("small", {}, text);

function table(title, cracks, lastHeading, action) {
  const headings = ["No.", "Widest", "Length", lastHeading].map((name) => html("th", { scope: "col" }, name));
  const rows = cracks.slice(0, maxRows).map(row);
  const showMore = () => {
    maxRows *= 4;
    showTables();
  };
  return [
    html("div", { class: "row" }, html("h3", {}, title), action),
    html("table", {}, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, rows)),
    cracks.length > maxRows && link(null, `Show more than the worst ${maxRows}`, showMore),
  ];
}

function markChosen() {
  if (chosenRow) chosenRow.ariaCurrent = null;
  chosenRow = byId(`crack-${state.chosenId}`)?.closest("tr");
  if (chosenRow) chosenRow.ariaCurrent = "true";
}

function markSelected() {
  const ids = new Set(state.selectedIds.map((id) => `crack-${id}`));
  for (const button of byId("lists").querySelectorAll("td:first-child button")) {
    button.closest("tr").classList.toggle("selected", ids.has(button.id));
  }
}

function showTables() {
  const { cracks, candidates } = shown();
  const outOf = (part, all) => (part.length < all.length ? `${part.length} of ` : "");
  const { cracks: allCracks = [], candidates: allCandidates = [] } = state.photo ?? {};
  const hiding =
    byId("hiding").hidden &&
    allCracks.length + allCandidates.length > 1 &&
    link("hide-small", "Hide small ones", toggleHiding);
  const gradeHeading = cracks.some((crack) => crack.grade) ? "Grade" : "";
  const cracksTitle = outOf(cracks, allCracks) + format.count(allCracks.length, "crack");
  const candidatesTitle = `${outOf(candidates, allCandidates)}${allCandidates.length} to check`;
  fill(byId("cracks"), cracks.length > 0 && table(cracksTitle, cracks, gradeHeading, hiding));
  fill(
    byId("candidates"),
    candidates.length > 0 && table(candidatesTitle, candidates, "A crack?", !cracks.length && hiding),
  );
  markChosen();
  if (state.selectedIds.length) markSelected();
}

watch(["name"], () => {
  maxRows = FIRST_ROWS;
  byId("lists").scrollTop = 0;
});
watch(["photo", "problem", "hideBelow"], showTables);
watch(["selectedIds"], markSelected);
watch(["chosenId"], () => {
  const before = chosenRow;
  markChosen();
  if (chosenRow !== before) chosenRow?.scrollIntoView({ block: "nearest" });
});
