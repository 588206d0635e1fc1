// Calling the service, and saying in words why a call failed. Addresses are relative.

import { button, fill, h } from "./dom.js";
import { askForKey, currentKey, loseKey } from "./key.js";
import {
  beginSession,
  isSessionKnown,
  isSignedOut,
  personHeader,
  signedInAgain,
  usesSignIn,
} from "./session.js";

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
  const [needed, yours] = usesSignIn() ? ["you to sign in", "account"] : ["an API key", "key"];
  if (response.status === 401) return `This service needs ${needed}.`;
  if (error?.code === "forbidden") return `Your ${yours} does not allow this. ${detail}`;
  if (response.status === 429) return `There have been too many requests. Try again ${later}.`;
  if (response.status >= 500) {
    return `The service cannot answer just now. ${detail} Try again ${later}.`;
  }
  if (response.status === 413 && !detail) return "This is too large for the service.";
  return detail || `The reply was not understood (status ${response.status}).`;
}

async function send(address, { headers, ...request }, key, file) {
  try {
    const response = await fetch(address, {
      signal: AbortSignal.timeout(PATIENCE_MS),
      ...request,
      headers: {
        Accept: "application/json",
        ...(key ? { Authorization: `Bearer ${key}` } : personHeader()),
        ...headers,
      },
    });
    return [response, await (file && response.ok ? response.blob() : response.text())];
  } catch {
    throw new Failure("The service could not be reached. Check the connection and try again.");
  }
}

/** A request that meets the end of a session waits, and is sent when its person is back. */
async function sendSignedIn(address, request, file) {
  if (!isSignedOut()) {
    const [response, content] = await send(address, request, null, file);
    if (response.status !== 401) return [response, content];
  }
  await signedInAgain();
  return send(address, request, null, file);
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null; // a proxy's own error page
  }
}

/** Return a route's JSON, or with `file` its bytes, or throw a Failure. `json` is posted. */
export async function call(path, { query = {}, json, file = false, ...request } = {}) {
  const given = Object.entries(query)
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => value != null && value !== "");
  const address = given.length ? `${path}?${new URLSearchParams(given)}` : path;
  if (json) {
    const headers = { "Content-Type": "application/json", ...request.headers };
    Object.assign(request, { method: "POST", body: JSON.stringify(json), headers });
  }
  const key = currentKey();
  const [response, content] = await (usesSignIn()
    ? sendSignedIn(address, request, file)
    : send(address, request, key, file));
  if (response.ok && file) return content;
  const body = parsed(content);
  if (response.ok && body) return body;
  if (response.status === 401 && !usesSignIn() && key === currentKey()) loseKey();
  throw new Failure(inWords(response, body?.error), { ...body?.error, status: response.status });
}

/** Return the headers with which a request is recorded once, however often it is tried. */
export const onceOnly = () => ({
  "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-"),
});

export const modelPath = (name, part = "") => `models/${encodeURIComponent(name)}${part}`;

export const anotherKey = (label = "Use another key") =>
  !usesSignIn() && button(label, () => askForKey());

/** A part that is fetched on its own, so that its failure leaves the rest of its view. */
export function fetched(parts) {
  const element = h("div.stack");
  let [turn, last] = [0, null];
  /** `parts` gets a function that says whether some data differs from what is on the screen. */
  async function load() {
    const mine = ++turn;
    if (!element.childElementCount) fill(element, h("p.hint", "Loading…"));
    const isNew = (data) => mine === turn && last !== (last = JSON.stringify(data));
    const loaded = await parts(isNew).catch((failure) => {
      last = null;
      return failureNote(failure, load);
    });
    if (mine === turn && loaded) fill(element, loaded);
  }
  return { element, load };
}

/** Show a failure, with the way on from it. */
export function failureNote(failure, retry) {
  if (!(failure instanceof Failure)) reportError(failure);
  const message = failure instanceof Failure ? failure.message : "The page failed. Reload it.";
  const next = failure.code === "forbidden" ? anotherKey() : button("Try again", () => retry());
  const futile = [404, 409, 413, 415, 422].includes(failure.status);
  return h("div.note.failure", { role: "alert" }, h("p", message), !futile && next);
}

// What the caller may do. The service enforces it; the page only avoids offering the rest.
let [name, rights] = [null, []];

export async function learnRights() {
  if (!isSessionKnown()) await beginSession(await call("auth/session"));
  ({ name, rights } = await call("me"));
}

export const may = (...wanted) => wanted.some((right) => rights.includes(right));

export const isMe = (caller) => caller === name;

export const lacking = (task, ...wanted) =>
  h(
    "div.note.stack",
    h("p", `${task} needs a ${usesSignIn() ? "role" : "key"} with the right ${wanted.join(" or ")}.`),
    h("div", anotherKey()),
  );
