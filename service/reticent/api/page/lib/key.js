// The API key: asking for it, keeping it for this tab, and forgetting it.

const NAME = `reticent-key:${location.pathname}`;
const dialog = document.getElementById("key-dialog");
const input = document.getElementById("key");
const error = document.getElementById("key-error");
const forget = document.getElementById("forget");

let key = null;

function inStorage(action) {
  try {
    return action(sessionStorage);
  } catch {
    return null; // storage is switched off, so the key lasts until the page is left
  }
}

function keep(value) {
  key = value;
  forget.hidden = !value;
  inStorage((storage) => (value ? storage.setItem(NAME, value) : storage.removeItem(NAME)));
}

const announce = (what) => dispatchEvent(new Event(what));

/** The key is revoked or has expired. Whatever it showed must leave the screen. */
export function loseKey() {
  const refused = "That key was not accepted. It may be mistyped, expired or revoked.";
  const complaint = key ? refused : "";
  keep(null);
  announce("keylost");
  askForKey(complaint);
}

export const currentKey = () => key;

/** Once a key is given, the window hears "keygiven". */
export function askForKey(complaint = "") {
  if (dialog.open) return;
  error.textContent = complaint;
  dialog.showModal();
}

dialog.addEventListener("close", () => (input.value = ""));

dialog.addEventListener("submit", (event) => {
  event.preventDefault();
  const given = input.value.trim();
  if (/^[!-~]+$/.test(given)) {
    keep(given);
    dialog.close();
    announce("keygiven");
  } else {
    error.textContent = "Paste the whole key. It has no spaces or accents.";
  }
});
document.getElementById("key-cancel").addEventListener("click", () => dialog.close());
forget.addEventListener("click", () => {
  keep(null);
  announce("keylost");
  location.reload();
});
keep(inStorage((storage) => storage.getItem(NAME)));
