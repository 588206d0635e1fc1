// The person who signed in with the hospital's account. Their session is a cookie that no script
// can read. When it ends, their work is hidden and waits in memory for them, and for nobody else.

const AGAIN = "#signed-in"; // where a sign-in in a window of its own ends
const FAILURES = new Map([
  ["no_rights", "Your account has no role in Reticent. Ask whoever runs the service for one."],
  ["stale_sign_in", "That sign-in took too long, or began in another browser. Try again."],
  ["unavailable", "The hospital’s sign-in cannot be reached just now. Try again in a moment."],
]);
const FAILED = "The sign-in did not succeed. Try again, or tell whoever runs the service.";
const byId = (id) => document.getElementById(id);
const tabs = new BroadcastChannel(`reticent-session:${location.pathname}`);

let address; // where people sign in; null if the service has no sign-in
let person = null; // whose work this tab holds
let wait = null; // while nobody is signed in

export const isSessionKnown = () => address !== undefined;
export const usesSignIn = () => Boolean(address);
export const isSignedOut = () => wait !== null;

/** The service accepts its cookie only with this, and only while that is the same person's. */
export const personHeader = () => person && { "X-Reticent-Person": person.id };

/** Take what the service says of the session, and resolve once the page may go on. */
export async function beginSession(found) {
  address = found.sign_in;
  if (!address) return;
  const here = new URL(location);
  const failure = here.searchParams.get("sign_in");
  if (failure) {
    here.searchParams.delete("sign_in");
    history.replaceState(null, "", here);
  }
  if (!found.person) return showDoor(failure && (FAILURES.get(failure) ?? FAILED));
  admit(found.person);
  tabs.postMessage("signed-in");
  if (location.hash === AGAIN) close();
}

/** The service refused the session. Resolve once the same person has signed in again. */
export function signedInAgain() {
  if (!wait) {
    showDoor();
    look();
  }
  return wait.over;
}

function showDoor(complaint) {
  if (wait) return wait.over;
  wait = { focused: document.activeElement, scrolled: scrollY };
  wait.over = new Promise((resolve) => (wait.end = resolve));
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  document.body.classList.add("signed-out");
  byId("door").hidden = false;
  byId("door-title").textContent = person ? "Your session has ended" : "Sign in to Reticent";
  byId("door-first").hidden = Boolean(person);
  byId("door-again").hidden = byId("door-leave").hidden = !person;
  byId("door-error").textContent = complaint ?? "";
  byId("door-title").focus();
  return wait.over;
}

function admit(found) {
  person = found;
  byId("person-name").textContent = found.name;
  byId("person-name").title = `${found.name}, recorded as ${found.caller}`;
  byId("person").hidden = false;
  if (!wait) return;
  document.body.classList.remove("signed-out");
  byId("door").hidden = true;
  wait.focused?.focus({ preventScroll: true });
  scrollTo(0, wait.scrolled);
  wait.end();
  wait = null;
}

/** See who is signed in now, since another tab may have changed that. */
async function look() {
  const found = await fetch("auth/session")
    .then((reply) => reply.json())
    .catch(() => null);
  if (!found?.person) return;
  if (person && person.id !== found.person.id) leaveFor(withoutLink());
  else admit(found.person);
}

const withoutLink = () => location.pathname + location.search;

/** Drop the person's work. The window hears "personleft" first, and clears its screen. */
function leaveFor(next) {
  dispatchEvent(new Event("personleft"));
  byId("person").hidden = true;
  addEventListener("pageshow", () => location.reload()); // if Back restores this emptied page
  location.replace(next);
}

/** Resolve to false if the service could not be told, so that the session goes on. */
export async function signOut() {
  const request = { method: "POST", headers: personHeader(), signal: AbortSignal.timeout(15_000) };
  const reply = await fetch("auth/sign-out", request).catch(() => null);
  if (!reply?.ok) return false;
  tabs.postMessage("signed-out");
  leaveFor("auth/signed-out");
  return true;
}

byId("sign-in").addEventListener("click", () => {
  const endingAt = (place) => `${address}?${new URLSearchParams({ place })}`;
  if (!person) return location.assign(endingAt(location.search + location.hash));
  // To leave this page would lose the work, and to store it would leave patients' values behind.
  const opened = open(endingAt(AGAIN), "_blank", "popup,width=560,height=720");
  if (opened) opened.opener = null;
  else byId("door-error").textContent = "Allow this site to open a window, and try again.";
});
tabs.addEventListener("message", ({ data }) => {
  if (data === "signed-in") look();
  else if (person) leaveFor(withoutLink());
});
document.addEventListener("visibilitychange", () => wait && look());
