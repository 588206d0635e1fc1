// The form for one patient, made from the model's features.

import { ask, button, fill, h } from "../lib/dom.js";
import { labelOf, sentence } from "../lib/format.js";
import { clockOf } from "../lib/visits.js";
import { assessmentField } from "./date-fields.js";
import {
  allValid,
  featureField,
  field,
  submitButton,
  textInput,
  thresholdFields,
} from "./fields.js";
import { ownership } from "./ownership.js";
import { visitsForm } from "./visits-form.js";

const isFilled = (each) => each.control.value.trim() !== "";

/** What `ownership` needs to know of a field. */
const entryOf = (key, each) => ({
  key,
  element: each.element,
  isFilled: () => isFilled(each),
  clear: () => each.set(null),
});

/** `changed` hears of every edit, and `submitted` of a form without errors. */
export function patientForm(model, { changed, submitted }) {
  const asked = model.features.filter(
    ({ name, required }) => required || !model.unused.includes(name),
  );
  const features = new Map(
    asked.map((feature) => [feature.name, featureField(feature, labelOf(model, feature.name))]),
  );
  const id = field("Patient id", textInput({ maxlength: 256 }), {
    hint: "Optional. It is kept with the prediction.",
    parse: (text) => ({ value: text.trim() || null }),
  });
  const thresholds = thresholdFields(model);
  const clock = clockOf(model);
  const date = assessmentField(clock);
  const visits =
    model.history &&
    visitsForm(model, { id, date, changed: visitsEdited, replaced: () => entered(visits) });
  const entries = [
    { key: "date", element: date.element, isFilled: date.isChosen, clear: () => date.choose(null) },
    ...[...features].map(([name, each]) => entryOf(`features.${name}`, each)),
    visits,
  ].filter(Boolean);
  const owners = ownership(id, entries, changed);
  const all = [id, date, ...thresholds.fields, ...features.values()];
  const exampleNote = h("div.note.heading", { hidden: true });
  const madeUp = new Set(); // the fields that still hold an example's value
  let [examples, occasion] = [0, Math.random()];

  const hasTyped = () =>
    [id, ...features.values()].some((each) => isFilled(each) && !madeUp.has(each)) ||
    date.isChosen() ||
    Boolean(visits?.isFilled());

  function showMadeUp(otherwise) {
    for (const each of features.values())
      each.element.classList.toggle("made-up", madeUp.has(each));
    const many = madeUp.size === 1 ? "The marked value is" : "The marked values are";
    const said = madeUp.size ? `${many} made up, so the answer will be an example.` : otherwise;
    exampleNote.hidden = !said;
    fill(exampleNote, h("p", said), madeUp.size > 0 && button("Clear them", () => clearMadeUp()));
  }

  function clearMadeUp(said) {
    for (const each of madeUp) each.set(null);
    madeUp.clear();
    showMadeUp(said);
    changed();
  }

  /** A patient is either made up or has an id, so that no record mixes the two. */
  function edited({ target }) {
    if (target === id.control && madeUp.size) {
      return clearMadeUp("The made-up values were cleared, since this patient has an id.");
    }
    if (madeUp.delete([...madeUp].find((each) => each.control === target))) showMadeUp();
    const entry = entries.find((each) => each.element.contains(target));
    if (!entry) changed();
    else if (entry === visits) visitsEdited();
    else entered(entry);
  }

  function entered(entry) {
    owners.entered(entry);
    changed();
  }

  /** To edit one visit says nothing of whose the others are. */
  function visitsEdited() {
    if (owners.isOthers(visits)) changed();
    else entered(visits);
  }

  function replaceValues(example = {}) {
    const values = new Map(Object.entries(example));
    madeUp.clear();
    for (const [name, each] of features) {
      each.set(values.get(name));
      if (isFilled(each)) madeUp.add(each);
    }
    id.set(null);
    date.choose(null);
    visits?.clear();
    owners.reset();
    thresholds.reset();
    occasion = Math.random(); // the next patient is another, even with the same values
    showMadeUp();
    changed();
  }

  async function nextExample() {
    const lost = "The values that you typed will be replaced by made-up ones.";
    if (hasTyped() && !(await ask({ title: "Fill in an example?", text: lost }))) return;
    replaceValues(model.examples[examples++ % model.examples.length]);
  }

  async function clear() {
    const lost = "The values that you typed will be discarded.";
    if (hasTyped() && !(await ask({ title: "Clear the form?", text: lost }))) return;
    replaceValues();
  }

  /** Enter moves on while any value is blank, since a prediction is recorded for good. */
  function pressed(event) {
    const place = all.findIndex((each) => each.control === event.target);
    if (event.key !== "Enter" || place < 0 || [...features.values()].every(isFilled)) return;
    event.preventDefault();
    (all[place + 1]?.control ?? predict).focus();
  }

  function submit(event) {
    event.preventDefault();
    date.keepUp();
    if (!owners.check() || !allValid(all) || (visits && !visits.check())) return;
    const [first] = features.values();
    if (![...features.values()].some(isFilled)) return first.refuse("Enter at least one value.");
    owners.sent();
    submitted();
  }

  const predict = submitButton("Predict");
  const element = h(
    "form.card",
    {
      novalidate: true,
      "aria-label": "Patient",
      onfocusin: date.keepUp,
      oninput: edited,
      onkeydown: pressed,
      onsubmit: submit,
    },
    h(
      "div.heading",
      h("h2", "Patient"),
      h(
        "div.buttons",
        model.examples.length > 0 && button("Fill in an example", nextExample),
        button("Clear", clear),
      ),
    ),
    exampleNote,
    h(
      "div.fields",
      id.element,
      date.element,
      owners.element,
      thresholds.fields.map((each) => each.element),
    ),
    h(
      "div.fields.features",
      [...features.values()].map((each) => each.element),
    ),
    visits?.element,
    h(
      "div.actions",
      predict,
      h(
        "p.hint",
        `Leave a value blank if it is not known; blank is never zero. Up to ${model.most_missing} may be missing${model.blends ? ", if the rest say enough" : ""}.`,
        model.warnings.some(({ code }) => code === "blank_means_not_done") &&
          ' For some tests a blank counts as "not done", so enter every result that there is.',
      ),
    ),
  );

  return {
    element,
    hasTyped,
    occasion: () => occasion,
    request() {
      const values = Object.fromEntries(
        [...features].map(([name, each]) => [name, each.read().value]),
      );
      const patient = { id: id.read().value, features: values, example: madeUp.size > 0 };
      const patients = [{ ...patient, as_of: clock.sent(date.read().value), ...visits?.request() }];
      return { model: model.name, threshold: thresholds.value(), horizon: model.horizon, patients };
    },
    /** Put a 422's problems beside their fields. Return whether all of them had one. */
    complain(problems) {
      const others = new Map([
        ["id", id],
        ["as_of", date],
        ["threshold", thresholds.fields[0]],
      ]);
      const places = problems.map((problem) => {
        if (problem.location.includes("].history")) return visits?.placeOf(problem);
        return (problem.location.includes(".features.") ? features : others).get(problem.field);
      });
      places.forEach((place, n) => place?.complain(sentence(problems[n].message)));
      const first = places.findIndex(Boolean);
      places[first]?.refuse(sentence(problems[first].message));
      return places.length > 0 && places.every(Boolean);
    },
    /** What was typed, for the form of the model's next version. */
    draft: () => ({
      id: id.control.value,
      occasion,
      date: date.isChosen() ? date.control.value : null,
      owners: owners.draft(),
      visits: visits?.draft(),
      // Cut-offs by class belong to one version's risks, so only a shared threshold is kept.
      threshold: model.threshold !== null && thresholds.fields[0].control.value,
      values: asked.map(({ name, unit }) => {
        const each = features.get(name);
        return [name, unit, each.control.value, madeUp.has(each)];
      }),
    }),
    restore(draft) {
      id.set(draft.id);
      occasion = draft.occasion;
      date.choose(draft.date);
      if (model.threshold !== null && draft.threshold !== false) {
        thresholds.fields[0].set(draft.threshold);
        thresholds.fields[0].control.dispatchEvent(new Event("input"));
      }
      const kept = draft.values.filter(([name, unit]) =>
        asked.some((now) => now.name === name && now.unit === unit),
      );
      visits?.restore(draft.visits, (feature) => kept.some(([name]) => name === feature));
      for (const [name, , text, isMadeUp] of kept) {
        features.get(name).set(text);
        if (isMadeUp) madeUp.add(features.get(name));
      }
      showMadeUp();
      owners.restore(draft.owners);
    },
  };
}
