// The bar above the photo. It says what the tool needs next, and has the fields for typing lengths or a name.

import { get } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { state, watch } from "./state.js";

const fields = [byId("length"), byId("second-length")];
const nameField = byId("point-name");
const shownFields = () => (byId("length-fields").hidden ? [] : fields.filter((field) => !field.hidden));
let lastField = fields[0];

export const isAsking = () => !byId("length-fields").hidden || !nameField.hidden;
export const hasText = () => fields.some((field) => field.value);
export const focusField = () => (nameField.hidden ? lastField : nameField).focus();
export const typedName = () => nameField.value;

/**
 * Shows the instruction, and as many length fields as are asked for. Fields that are not asked for are emptied. With
 * the function `suggestName`, it shows a field for a name, which typing replaces.
 */
export function showPrompt(text, fieldCount, suggestName) {
  const startsAsking = suggestName && nameField.hidden;
  nameField.hidden = !suggestName;
  if (startsAsking) Object.assign(nameField, { value: suggestName() }).select();
  if (byId("prompt-text").textContent !== text) byId("prompt-text").textContent = text; // it is read aloud when set
  byId("length-fields").hidden = !fieldCount;
  for (const id of ["known-sizes", "times", "second-length"]) byId(id).hidden = fieldCount < 2;
  if (!fieldCount) clearFields();
}

export function clearFields() {
  for (const field of [...fields, byId("known-sizes")]) field.value = "";
  lastField = fields[0];
}

/** Shows a message under the bar, or hides it. With `onConfirm`, it has a button with these `words`. */
export function showMessage(text = "", onConfirm = null, words = "Use it anyway") {
  byId("prompt-message").hidden = !text;
  byId("prompt-error").textContent = text;
  Object.assign(byId("prompt-confirm"), { hidden: !onConfirm, onclick: onConfirm, textContent: words });
}

/** Resolves to the typed lengths in millimetres. The server parses them, so that they read as in the commands. */
export function typedLengths() {
  const parse = async (field) => (await get("length", { text: field.value, unit: byId("unit").value })).mm;
  return Promise.all(shownFields().map(parse));
}

/** Moves on to a second field that is still empty, and tells whether there was one. */
export function focusEmptyField() {
  const empty = shownFields().find((field, at) => at && !field.value && fields[0].value && field !== lastField);
  empty?.focus();
  return Boolean(empty);
}

for (const field of fields) field.onfocus = () => (lastField = field);

watch(["folder"], () => {
  const option = ([name, sides]) => html("option", { value: `${sides.join(" ")} mm` }, name);
  const sizes = Object.entries(state.folder.rectangle_sizes_mm);
  if (!byId("known-sizes").length) fill(byId("known-sizes"), html("option", { value: "" }, "Size…"), sizes.map(option));
});

byId("known-sizes").onchange = ({ target }) => {
  if (target.value) [fields[0].value, fields[1].value, byId("unit").value] = target.value.split(" ");
};
