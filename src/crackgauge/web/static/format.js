// Formats numbers, widths, lengths and grades for display.

import { html } from "./dom.js";

/** Compares names so that IMG_2 comes before IMG_10. */
export const byName = new Intl.Collator(undefined, { numeric: true }).compare;

export const count = (number, thing) => `${number} ${thing}${number === 1 ? "" : "s"}`;

export const rounded = (value, digits) => Number(value.toPrecision(digits));

// Widths and lengths have as many digits as in the report.
export const figure = (value) => value.toFixed(value < 10 ? 2 : 1);

export const width = (value, unit) => `${figure(value)} ${unit}`;

export const interval = ([low, high], unit) => `${figure(low)} to ${width(high, unit)}`;

export function length(value, unit) {
  if (unit === "mm" && value >= 1000) return `${(value / 1000).toFixed(2)} m`;
  return `${value.toFixed(unit === "mm" && value < 100 ? 1 : 0)} ${unit}`;
}

export function area(value, unit) {
  if (unit === "mm" && value >= 1e5) return `${rounded(value / 1e6, 3)} m²`;
  return `${rounded(value, 3).toLocaleString("en")} ${unit}²`;
}

/** Formats a length with two digits, for a scale bar or the end of an axis. */
export const roundLength = (value, unit) =>
  unit === "mm" && value >= 1000 ? `${rounded(value / 1000, 2)} m` : `${rounded(value, 2)} ${unit}`;

/** Returns the largest of 1, 2, 5, 10, 20 and so on that is no more than the value. */
export function roundDown(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([5, 2].find((step) => step * power <= value) ?? 1);
}

/** Shortens a grade for a list: "above the 0.3 mm design limit" becomes "above 0.3 mm". */
export const shortGrade = (label) => label.replace(/the (.*) design limit/, "$1");

export const chip = (label, tone = "", isBorderline = false) => [
  html("span", { class: `chip ${tone}` }, label),
  isBorderline && html("small", {}, "borderline"),
];
