// The dialog that downloads the report, the exports and the labels.

import { address, post } from "./api.js";
import { byId, fill, html, icon, spinner } from "./dom.js";
import { editsSaved } from "./edits.js";
import * as format from "./format.js";
import { openReportDetails } from "./report-details.js";
import { state, watch } from "./state.js";
import { uploadsDone } from "./uploads.js";

let preparing = null; // the kind of export that is being made

/** Downloads an export once the photos and corrections on their way have arrived. Resolves to the server's notes. */
export async function download(query) {
  while (state.uploads || state.saving) await Promise.all([uploadsDone(), editsSaved()]);
  const { notes } = await post("export", query);
  html("a", { href: address("download", query), download: "" }).click();
  return notes.join(" ");
}

async function choose(kind) {
  if (preparing) return;
  preparing = kind;
  byId("exports-error").textContent = "";
  showChoices();
  byId("exports-error").textContent = await download({ kind }).catch((error) => error.message);
  preparing = null;
  showChoices();
}

function choice({ kind, words, file }) {
  const text = html("span", {}, words, html("small", { class: "soft" }, file));
  const attributes = { id: `export-${kind}`, "aria-disabled": Boolean(preparing), onclick: () => choose(kind) };
  return html("li", {}, html("button", attributes, text, kind === preparing ? spinner() : icon("download")));
}

const showChoices = () => fill(byId("export-list"), state.folder.exports.map(choice));

watch(["photos", "uploads"], () => {
  const measured = [...state.photos.values()].filter((summary) => !summary.error);
  const counts = {
    "Not yet reviewed": measured.filter((summary) => !summary.reviewed).length,
    "With candidates to check": measured.filter((summary) => summary.candidate_count).length,
    "With no scale": measured.filter((summary) => summary.unit !== "mm").length,
    "To take again": measured.filter((summary) => summary.retake).length,
    "Could not be measured": state.photos.size - measured.length,
  };
  byId("exports-note").textContent = [
    `${format.count(measured.length, "photo")}, with your corrections.`,
    ...Object.entries(counts).flatMap(([words, count]) => (count ? `${words}: ${count}.` : [])),
  ].join(" ");
  byId("exports-waiting").hidden = !state.uploads;
});

byId("show-report-details").onclick = openReportDetails;
byId("show-exports").onclick = () => {
  byId("exports-error").textContent = "";
  showChoices();
  byId("exports").showModal();
};
