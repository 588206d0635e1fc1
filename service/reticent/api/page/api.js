// Calling the service, and saying in words why a call failed. Addresses are relative.

import { button, h } from "./dom.js";
import { askForKey, currentKey } from "./key.js";

const PATIENCE_MS = 120_000;

export class Failure extends Error {
  constructor(message, { status = 0, code = null, problems = [] } = {}) {
    super(message);
    Object.assign(this, { status, code, problems });
  }
}

function inWords(response, error) {
  const seconds = Number(response.headers.get("Retry-After"));
  const later = seconds ? `in ${seconds} second${seconds === 1 ? "" : "s"}` : "in a moment";
  const detail = error?.message ?? "";
  if (response.status === 401) return "This service needs an API key.";
  if (error?.code === "forbidden") return `Your key does not allow this. ${detail}`;
  if (response.status === 429) return `There have been too many requests. Try again ${later}.`;
  if (response.status >= 500) {
    return `The service cannot answer just now. ${detail} Try again ${later}.`;
  }
  if (response.status === 413 && !detail) return "This is too large for the service.";
  return detail || `The reply was not understood (status ${response.status}).`;
}

async function send(address, { headers, ...request }, key) {
  try {
    const response = await fetch(address, {
      signal: AbortSignal.timeout(PATIENCE_MS),
      ...request,
      headers: {
        Accept: "application/json",
        ...(key && { Authorization: `Bearer ${key}` }),
        ...headers,
      },
    });
    return [response, await response.text()];
  } catch {
    throw new Failure("The service could not be reached. Check the connection and try again.");
  }
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null; // a proxy's own error page
  }
}

/** Return a route's JSON, or throw a Failure. Unless `quiet`, a 401 asks for a key and retries. */
export async function call(path, { query = {}, quiet = false, ...request } = {}) {
  const given = Object.entries(query)
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => value != null && value !== "");
  const address = given.length ? `${path}?${new URLSearchParams(given)}` : path;
  for (;;) {
    const key = currentKey();
    const [response, text] = await send(address, request, key);
    const body = parsed(text);
    if (response.ok && body) return body;
    if (response.status === 401 && !quiet) {
      if (key !== currentKey() || (await askForKey({ refused: Boolean(key) }))) continue;
    }
    throw new Failure(inWords(response, body?.error), { ...body?.error, status: response.status });
  }
}

export const modelPath = (name, part = "") => `models/${encodeURIComponent(name)}${part}`;

/** Show a failure, with the way on from it. */
export function failureNote(failure, retry) {
  if (!(failure instanceof Failure)) reportError(failure);
  const message = failure instanceof Failure ? failure.message : "The page failed. Reload it.";
  let next = button(failure.status === 401 ? "Enter a key" : "Try again", () => retry());
  if (failure.code === "forbidden") {
    next = button("Use another key", async () => (await askForKey()) && retry());
  }
  const futile = [413, 415, 422].includes(failure.status);
  return h("div.note.failure", { role: "alert" }, h("p", message), !futile && next);
}
