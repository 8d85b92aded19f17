// The dialog for what only a person knows: the structure, client, dates, temperature and who signs the report.

import { get, post } from "./api.js";
import { html, icon } from "./dom.js";
import { showError, showNews } from "./toast.js";

// Each detail's label and the attributes of its field. The names are those that the server uses.
const FIELDS = {
  structure: ["Structure", { placeholder: "Mill Road bridge" }],
  title: ["Heading", { placeholder: "The structure's name" }],
  client: ["Client"],
  reference: ["Reference", { placeholder: "Job or report number" }],
  inspector: ["Inspector"],
  temperature: ["Temperature", { placeholder: "12 °C or 54 F" }],
  inspected_on: ["Inspected on (if empty, the photos' dates)", { type: "date", max: "9999-12-31" }],
  reported_on: ["Date of the report", { type: "date", max: "9999-12-31" }],
  signatory: ["To be signed by"],
  signatory_role: ["Position or qualification"],
  conclusion: ["Conclusion, for the first page", { rows: 4, maxlength: 10000 }],
};
const COLUMNS = { gridTemplateColumns: "repeat(auto-fit, minmax(min(270px, 100%), 1fr))" };
const WHOLE_ROW = { gridColumn: "1 / -1" };

let stored = {}; // as the server last gave them

const fields = Object.entries(FIELDS).map(([name, [, more = {}]]) =>
  html(more.rows ? "textarea" : "input", { id: `detail-${name}`, name, maxlength: 300, ...more }),
);
const isEdited = (field) => field.value !== (stored[field.name] ?? "");
const problem = html("p", { id: "report-details-error", class: "error", role: "alert", style: WHOLE_ROW });
const saveButton = html("button", { id: "save-report-details", class: "primary", style: WHOLE_ROW }, "Save");

const dialog = html(
  "dialog",
  { id: "report-details", "aria-labelledby": "report-details-title", style: { width: "min(680px, 100vw - 32px)" } },
  html(
    "form",
    { method: "dialog" },
    html("h2", { id: "report-details-title" }, "Details of the report"),
    html("button", { class: "plain", "aria-label": "Close" }, icon("close")),
  ),
  html(
    "form",
    { class: "fields", style: COLUMNS, onsubmit: save },
    fields.map((field) => html("label", { style: field.rows ? WHOLE_ROW : {} }, FIELDS[field.name][0], field)),
    problem,
    saveButton,
  ),
);
document.body.append(dialog);

function show(details, shownIn) {
  stored = details;
  for (const field of shownIn) field.value = details[field.name];
}

/** Sends only the edited fields, so that what another window or the command has set meanwhile is kept. */
async function save(event) {
  event.preventDefault();
  saveButton.disabled = true;
  try {
    const typed = Object.fromEntries(fields.filter(isEdited).map(({ name, value }) => [name, value]));
    show(await post("details", {}, typed), fields);
    dialog.close();
    showNews("The report's details are saved.");
  } catch (error) {
    problem.textContent = error.message;
  }
  saveButton.disabled = false;
}

/** Opens the dialog. Text that was typed and not saved, as when Escape was pressed, is still there. */
export async function openReportDetails() {
  try {
    const details = await get("details");
    const untouched = fields.filter((field) => !isEdited(field));
    show(details, untouched);
    problem.textContent = "";
    dialog.showModal();
    fields[0].focus();
  } catch (error) {
    showError(error);
  }
}
