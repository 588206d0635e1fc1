// Whose each entry in the patient's form is, so that none passes to another id unasked.

import { button, fill, h } from "../lib/dom.js";

const named = (owner) => (owner === null ? "a patient without an id" : `patient ${owner}`);

/**
 * An entry belongs to the id under which it was typed or sent. Under any other id it is marked,
 * until it is typed again, cleared or handed over.
 *
 * `id` is the field of the patient's id. Each of `entries` has a `key`, an `element`, `isFilled`
 * and `clear`, and may have `handOver`. `changed` hears when they are cleared or handed over.
 */
export function ownership(id, entries, changed) {
  const owners = new Map(); // null stands for a patient who was sent without an id
  const element = h("div.across");
  let sentFor = null;
  let said = "";

  const current = () => id.read().value;
  const isOthers = (entry) =>
    entry.isFilled() && owners.has(entry) && owners.get(entry) !== current();
  const others = () => entries.filter(isOthers);

  function show() {
    for (const entry of entries) entry.element.classList.toggle("others", isOthers(entry));
    const whose = [...new Set(others().map((entry) => named(owners.get(entry))))].join(" and ");
    if (whose === said) return;
    said = whose;
    if (!whose) id.complain();
    // The focus stays, or the id's error would go and move the buttons from under the pointer.
    const choices = h(
      "div.buttons",
      { onmousedown: (event) => event.preventDefault() },
      button("Clear them", clearOthers),
      button("Use them for this id", handOver),
    );
    const words = h("p", { role: "status" }, `The marked entries were made for ${whose}.`);
    fill(element, whose && h("div.note.caution.heading", words, choices));
  }

  function take(entry) {
    if (current() !== null && entry.isFilled()) owners.set(entry, current());
    else owners.delete(entry);
  }

  function settle(action) {
    for (const entry of others()) {
      action(entry);
      take(entry);
    }
    show();
    id.control.focus();
    changed();
  }

  function clearOthers() {
    settle((entry) => entry.clear());
  }

  function handOver() {
    settle((entry) => entry.handOver?.());
    if (sentFor === null || sentFor === current()) return;
    const advice = `If the id ${sentFor} was a mistake, withdraw its prediction under Look up.`;
    fill(element, h("p.note", advice));
  }

  id.control.addEventListener("input", show);
  // What was typed before any id belongs to the first that is given.
  id.control.addEventListener("change", () =>
    entries.filter((entry) => !owners.has(entry)).forEach(take),
  );

  return {
    element,
    isOthers,
    /** The user has just made this entry, for the id that is in the form. */
    entered(entry) {
      take(entry);
      show();
    },
    /** Return whether every entry is this patient's. If not, the user is asked to decide. */
    check() {
      if (!others().length) return true;
      id.refuse("The id has changed. Clear the marked entries, or use them for this id.");
      return false;
    },
    sent() {
      sentFor = current();
      for (const entry of entries.filter((each) => each.isFilled())) owners.set(entry, sentFor);
    },
    reset() {
      owners.clear();
      sentFor = null;
      show();
      fill(element);
    },
    draft: () => ({ sentFor, owners: new Map([...owners].map(([{ key }, who]) => [key, who])) }),
    restore(draft) {
      sentFor = draft.sentFor;
      for (const entry of entries.filter(({ key }) => draft.owners.has(key)))
        owners.set(entry, draft.owners.get(entry.key));
      show();
    },
  };
}
