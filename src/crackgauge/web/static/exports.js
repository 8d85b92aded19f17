// The dialog that downloads the report, the exports and the labels.

import { address, post } from "./api.js";
import { byId, fill, html, icon, spinner } from "./dom.js";
import { editsSaved } from "./edits.js";
import * as format from "./format.js";
import { state, watch } from "./state.js";
import { uploadsDone } from "./uploads.js";

let preparing = null; // the kind of export that is being made

/** Waits for photos and corrections that are still on their way, so that the file leaves nothing out. */
async function download(kind) {
  if (preparing) return;
  preparing = kind;
  byId("exports-error").textContent = "";
  showChoices();
  try {
    while (state.uploads || state.saving) await Promise.all([uploadsDone(), editsSaved()]);
    const { notes } = await post("export", { kind });
    html("a", { href: address("download", { kind }), download: "" }).click();
    byId("exports-error").textContent = notes.join(" ");
  } catch (error) {
    byId("exports-error").textContent = error.message;
  }
  preparing = null;
  showChoices();
}

function choice({ kind, words, file }) {
  const text = html("span", {}, words, html("small", { class: "soft" }, file));
  const attributes = { id: `export-${kind}`, "aria-disabled": Boolean(preparing), onclick: () => download(kind) };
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

byId("show-exports").onclick = () => {
  byId("exports-error").textContent = "";
  showChoices();
  byId("exports").showModal();
};
