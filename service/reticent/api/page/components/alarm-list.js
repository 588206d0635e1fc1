// A model's alarms: a form for each that is open, and the notes of those that were acknowledged.

import { failureNote } from "../lib/api.js";
import { button, fill, h, section, table } from "../lib/dom.js";
import { callName, dateText, labelOf } from "../lib/format.js";
import { acknowledge } from "./alarm-badge.js";
import { field, submitButton, textInput } from "./fields.js";

const NAMES = {
  drift: "The patients have changed",
  accuracy: "Answers or risks were wrong too often",
};

const MEASURES = {
  accuracy: "answers",
  sensitivity: "sensitivity",
  specificity: "specificity",
  possible_classes: "possible classes",
  risk: "risks",
};

// Notes that are being typed. They outlast the view, which another horizon or version replaces.
const drafts = new Map();

/** An alarm that finds more before it is acknowledged gets another id, and keeps its time. */
const keyOf = (model, { version, alarm, raised }) => [model.name, version, alarm, raised].join();

function named(model, { alarm, leading, causes }) {
  const names = leading.map((name) => {
    const measures = causes.filter((each) => each.name === name && each.measure);
    const label = (alarm === "drift" ? labelOf : callName)(model, name);
    const failed = measures.map(({ measure }) => MEASURES[measure]).join(", ");
    return failed ? `${label} (${failed})` : label;
  });
  return names.join("; ");
}

function alarmForm(model, first, dismiss) {
  const [key, { version, alarm }] = [keyOf(model, first), first];
  let shown = first;
  const note = field("What was found or done", textInput({ maxlength: 1000 }), {
    hint: "It is kept for good, so name no patient.",
  });
  note.set(drafts.get(key));
  note.control.addEventListener("input", () => drafts.set(key, note.control.value));
  const [title, about, said] = [h("h3"), h("p"), h("div")];
  const buttons = h("div.buttons", submitButton("Acknowledge"));
  // By the second click of a double one, another alarm's button may be under the pointer.
  buttons.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  note.control.addEventListener("keydown", (event) => {
    if (event.repeat && event.key === "Enter") event.preventDefault();
  });
  const tell = (text) => fill(said, h("p.note", { role: "alert" }, text));

  function submit(event) {
    event?.preventDefault();
    if (shown.acknowledged) return;
    const json = { version, alarm, id: shown.id, note: note.read().value.trim() || null };
    acknowledge(json).catch((failure) => fill(said, failureNote(failure, submit)));
  }

  function draw() {
    const which =
      version === model.version ? "the version in use" : "a version that has been replaced";
    const state = shown.acknowledged ? "Acknowledged" : "Not acknowledged";
    fill(title, `${state}: ${NAMES[alarm].toLowerCase()}`);
    fill(
      about,
      `Raised ${dateText(shown.raised)} by ${which}, ${version}. Look first at: ${named(model, shown)}.`,
      shown.cleared && ` The records have not shown it since ${dateText(shown.cleared)}.`,
    );
    if (shown.acknowledged) {
      fill(buttons, button("Discard my note", dismiss));
      tell(`${shown.acknowledged_by} acknowledged this alarm first, so your note was not saved.`);
    }
  }

  function update(latest) {
    if (JSON.stringify(latest) === JSON.stringify(shown)) return;
    if (latest.id !== shown.id) tell("This alarm has found more just now. Read it again.");
    shown = latest;
    draw();
  }

  draw();
  const element = h(
    "form.alarm.raised.stack",
    { "aria-label": `Alarm of ${version}: ${alarm}`, onsubmit: submit },
    [title, about, note.element, buttons, said],
  );
  return { element, update };
}

function pastTable(model, alarms) {
  const rows = alarms.map((each) => [
    [NAMES[each.alarm], h("p.hint", named(model, each))],
    each.version,
    [dateText(each.raised), each.cleared && h("p.hint", `Cleared ${dateText(each.cleared)}`)],
    `${each.acknowledged_by}, ${dateText(each.acknowledged)}`,
    each.note,
  ]);
  return table(["Alarm", "Version", "Raised", "Acknowledged by", "Note"], rows);
}

/** A form is never made again or moved, so a refresh disturbs neither its note nor the focus. */
export function alarmList(model) {
  const [trouble, open, past, forms] = [h("div"), h("div.stack"), h("div"), new Map()];
  const scope = model.horizons.length > 1 ? "every version and horizon" : "every version";
  const element = section("Alarms", h("p.hint", `These are of ${scope}.`), trouble, open, past);
  let [latest, pastText] = [[], null];

  /** By key: those that are open, and any whose note someone else's acknowledgement overtook. */
  function needingForms(alarms) {
    const found = new Map();
    for (const each of alarms) {
      const key = keyOf(model, each);
      if (!each.acknowledged) found.set(key, each);
    }
    for (const each of alarms) {
      const [key, typed] = [keyOf(model, each), drafts.get(keyOf(model, each))?.trim()];
      if (typed && typed !== each.note && !found.has(key)) found.set(key, each);
    }
    return found;
  }

  function show(alarms) {
    const wanted = needingForms(alarms);
    for (const [key, form] of forms) {
      if (wanted.has(key)) continue;
      if (form.element.contains(document.activeElement)) element.focus();
      form.element.remove();
      forms.delete(key);
      drafts.delete(key);
    }
    for (const [key, alarm] of wanted) {
      if (!forms.has(key)) {
        const dismiss = () => drafts.delete(key) && show(latest);
        forms.set(key, alarmForm(model, alarm, dismiss));
        open.append(forms.get(key).element);
      }
      forms.get(key).update(alarm);
    }
    const done = alarms.filter((each) => each.acknowledged);
    if (pastText !== (pastText = JSON.stringify(done))) fill(past, pastTable(model, done));
    [element.hidden, open.hidden, past.hidden] = [!alarms.length, !forms.size, !done.length];
    latest = alarms;
    fill(trouble).hidden = true;
  }

  function fail(failure, retry) {
    if (!trouble.firstChild) fill(trouble, failureNote(failure, retry));
    element.hidden = trouble.hidden = false;
  }

  Object.assign(element, { hidden: true, tabIndex: -1 });
  return { element, show, fail };
}
