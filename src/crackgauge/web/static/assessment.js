// The engineer's word on a crack: the dialog for a note, a recommendation, a width and a grade, and how they are shown.

import { get } from "./api.js";
import { nameOf } from "./cracks.js";
import { byId, factList, fill, html } from "./dom.js";
import { assess } from "./edits.js";
import { isEditable, state } from "./state.js";

const [dialog, form] = [byId("assessing"), byId("assessment-form")];
const fields = form.elements;
let assessed = null; // the crack that the dialog is open for

function askForReason() {
  const setsValue = Boolean(fields.width.value.trim() || fields.grade.value);
  byId("reason-field").hidden = !setsValue;
  fields.reason.required = setsValue;
  byId("assessment-accepts").hidden = !setsValue || !assessed.is_candidate;
}

export function openAssessment(crack) {
  if (!crack || !isEditable()) return;
  assessed = crack;
  const said = crack.assessment ?? {};
  const measuredGrade = said.width || said.grade ? said.measured_grade : crack.grade;
  const option = (grade) => html("option", { value: grade }, grade);
  fill(fields.grade, html("option", { value: "" }, "By its width"), state.photo.scheme.grades.map(option));
  for (const name of ["note", "recommendation", "grade"]) fields[name].value = said[name] ?? "";
  fields.reason.value = said.reason?.replaceAll("\n", " ") ?? "";
  Object.assign(fields.width, { value: said.width_mm ?? "", placeholder: "As measured" });
  byId("assessing-title").textContent = nameOf(crack);
  byId("as-measured").textContent = [
    `Measured: ${crack.widest}`,
    crack.reading && `gauge ${crack.reading}`,
    measuredGrade,
  ]
    .filter(Boolean)
    .join(", ");
  Object.assign(byId("assessment-warning"), { hidden: !said.warning, textContent: said.warning });
  byId("assessment-error").textContent = "";
  askForReason();
  dialog.showModal();
  fields.note.focus();
}

/** Returns the lines of the chosen crack's panel that give what the engineer said of it. */
export function assessmentLines({ assessment, widest }) {
  if (!assessment) return null;
  const { note, recommendation, width, grade, measured_grade, reason, warning } = assessment;
  const isSet = Boolean(width || grade);
  const rows = {
    Set: [width, grade].filter(Boolean).join(", "),
    Measured: isSet && [widest, measured_grade].filter(Boolean).join(", "),
    Reason: isSet && reason,
    Note: note,
    Action: recommendation,
  };
  return [
    warning && html("p", { class: "callout" }, warning),
    html("dl", { id: "assessment", class: "facts" }, factList(rows)),
  ];
}

form.oninput = askForReason;
form.onkeydown = ({ key, ctrlKey, metaKey }) => void (key === "Enter" && (ctrlKey || metaKey) && form.requestSubmit());
form.onsubmit = async (event) => {
  event.preventDefault();
  const { width, ...texts } = Object.fromEntries(new FormData(form));
  try {
    const width_mm = width.trim() ? (await get("length", { text: width, unit: "mm" })).mm : null;
    await assess(assessed, { ...texts, width_mm });
    dialog.close();
  } catch (error) {
    byId("assessment-error").textContent = error.message;
  }
};
