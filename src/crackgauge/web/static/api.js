// Requests to the server. A failed request throws an Error whose message can be shown to the user as it is.

import { state, update } from "./state.js";

const SERVER_RESTARTED = 409;

export const address = (path, query = {}) => `api/${path}?${new URLSearchParams(query)}`;

/** Returns the Error for a failed request. A status of 0 means that the server did not answer. */
export function requestError(status, text) {
  if (!state.isOffline && (!status || status === SERVER_RESTARTED)) update({ isOffline: true });
  if (!status) return new Error("crackgauge is not answering, so this was not done.");
  const answer = text.startsWith("{") ? JSON.parse(text) : {};
  const message = answer.detail ?? "crackgauge failed. The window that runs it says why.";
  return Object.assign(new Error(message), { status, canConfirm: Boolean(answer.can_confirm) });
}

async function send(method, path, query, body) {
  const content = body && { headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address(path, query), { method, ...content }).catch(() => null);
  if (!response?.ok) throw requestError(response?.status ?? 0, await response?.text());
  return response.json();
}

export const get = (path, query) => send("GET", path, query);
export const post = (path, query, body) => send("POST", path, { ...query, run: state.folder.run }, body);
