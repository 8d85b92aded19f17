// Short messages over the page. News disappears by itself, and an error stays until it is closed.

import { byId, html, icon } from "./dom.js";

const NEWS_MS = 3500;
const MAX_TOASTS = 3;
const MAX_FAILURES_LISTED = 3;

function show(text, kind) {
  const toasts = byId("toasts");
  for (const older of [...toasts.children]) {
    if (older.className === "news" || older.textContent === text) older.remove();
  }
  const close = html("button", { class: "plain", "aria-label": "Close", onclick: () => toast.remove() }, icon("close"));
  const toast = html("div", { class: kind }, html("p", {}, text), close);
  toasts.append(toast);
  if (toasts.children.length > MAX_TOASTS) toasts.firstChild.remove();
  return toast;
}

export function showNews(text) {
  const toast = show(text, "news");
  setTimeout(() => toast.remove(), NEWS_MS);
}

export const showError = (error) => void show(error.message, "error");

/** Shows the messages of several failures as one error. */
export function showFailures(messages) {
  const more = messages.length > MAX_FAILURES_LISTED ? [`And ${messages.length - MAX_FAILURES_LISTED} more.`] : [];
  if (messages.length) show([...messages.slice(0, MAX_FAILURES_LISTED), ...more].join("\n"), "error");
}
