// The API key: asking for it, keeping it for this tab, and forgetting it.

const NAME = `reticent-key:${location.pathname}`;
const dialog = document.getElementById("key-dialog");
const input = document.getElementById("key");
const error = document.getElementById("key-error");
const forget = document.getElementById("forget");

let key = null;
let asking = null;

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

export const currentKey = () => key;

/** Resolve to whether a key was given. Calls that are refused together share one prompt. */
export function askForKey({ refused = false } = {}) {
  if (refused) keep(null);
  asking ??= new Promise((resolve) => {
    error.textContent = refused ? "That key was not accepted. It may be mistyped or revoked." : "";
    dialog.returnValue = "";
    dialog.showModal();
    const closed = () => {
      asking = null;
      input.value = "";
      resolve(dialog.returnValue === "given");
    };
    dialog.addEventListener("close", closed, { once: true });
  });
  return asking;
}

dialog.addEventListener("submit", (event) => {
  event.preventDefault();
  const given = input.value.trim();
  if (/^[!-~]+$/.test(given)) {
    keep(given);
    dialog.close("given");
  } else {
    error.textContent = "Paste the whole key. It has no spaces or accents.";
  }
});
document.getElementById("key-cancel").addEventListener("click", () => dialog.close());
forget.addEventListener("click", () => {
  keep(null);
  location.reload(); // which also takes the patient off the screen
});
keep(inStorage((storage) => storage.getItem(NAME)));
