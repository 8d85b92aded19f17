// The dialogs that choose a grading scheme, and the structural element that a photo belongs to.

import { get, post } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { setElement } from "./edits.js";
import { loadFolder } from "./folder.js";
import * as format from "./format.js";
import { state } from "./state.js";

const [OWN_LIMITS, NO_SCHEME] = ["own", ""];

// What a scheme can be chosen for: the whole folder, and each element. Each has its `element`, its own `scheme` if it
// has one, and the `photo_count` that a change would regrade.
let scopes = [];

const option = (value, text) => html("option", { value }, text);
const scope = () => scopes[byId("element").selectedIndex];

function showScheme() {
  const { value } = byId("scheme");
  const scheme = state.folder.schemes.find(({ name }) => name === value);
  const limits = scheme?.limits_mm.map((limit) => format.rounded(limit, 3)).join(" and ");
  byId("limits-field").hidden = value !== OWN_LIMITS;
  byId("scheme-note").textContent = scheme
    ? `Grades change at ${limits} mm. ${scheme.note} Check the edition of the code that binds you.`
    : value === OWN_LIMITS
      ? "Type rising widths with their unit, like 0.1, 0.3 mm or 0.012 in."
      : "Its photos are graded like those of the folder, or of the element that holds it.";
  byId("grading-error").textContent = "";
}

function showScope() {
  const { element, scheme, photo_count } = scope();
  fill(
    byId("scheme"),
    element && option(NO_SCHEME, "No scheme of its own"),
    state.folder.schemes.map(({ name, title }) => option(name, title)),
    option(OWN_LIMITS, "My own limits"),
  );
  byId("scheme").value = scheme?.name ?? NO_SCHEME;
  byId("limits").value = scheme?.name === OWN_LIMITS ? `${scheme.limits_mm.join(", ")} mm` : "";
  byId("regrade").textContent = `Grade ${format.count(photo_count, "photo")} with this`;
  showScheme();
}

/** Opens on the scope that grades the photo on the page, so that a second change goes where the first one went. */
export async function openGrading() {
  scopes = await get("schemes", { name: state.name });
  const others = "All photos whose element has no scheme of its own";
  fill(byId("element"), ...scopes.map(({ element }) => option(element ?? "", element ?? others)));
  byId("element").selectedIndex = scopes.findIndex((each) => each.grades_this_photo);
  byId("element-field").hidden = scopes.length < 2;
  showScope();
  byId("grading").showModal();
}

export function openElement() {
  const elements = new Set([...state.photos.values()].map((summary) => summary.element).filter(Boolean));
  fill(byId("element-names"), ...[...elements].sort(format.byName).map((name) => option(name)));
  byId("element-name").value = state.photo.summary.element ?? "";
  byId("moving-error").textContent = "";
  byId("moving").showModal();
  byId("element-name").select();
}

/** Runs `save` when a dialog's form is submitted. The dialog closes if that works, and otherwise shows the error. */
function onSubmit(dialog, save) {
  const form = byId(`${dialog}-form`);
  form.onsubmit = async (event) => {
    event.preventDefault();
    form.querySelector("button").disabled = true;
    try {
      await save();
      byId(dialog).close();
    } catch (error) {
      byId(`${dialog}-error`).textContent = error.message;
    }
    form.querySelector("button").disabled = false;
  };
}

onSubmit("grading", async () => {
  const { value } = byId("scheme");
  const choice = value === OWN_LIMITS ? { limits: byId("limits").value } : { scheme: value || null };
  await post("scheme", {}, { ...choice, element: scope().element });
  await loadFolder();
});
onSubmit("moving", () => setElement(byId("element-name").value));

byId("element").onchange = showScope;
byId("scheme").onchange = showScheme;
