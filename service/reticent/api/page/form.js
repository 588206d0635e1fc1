// The form for one patient, made from the model's features.

import { button, h } from "./dom.js";
import {
  allValid,
  featureField,
  field,
  submitButton,
  textInput,
  thresholdFields,
} from "./fields.js";
import { sentence } from "./words.js";

/** `changed` hears of every edit, and `submitted` of a form without errors. */
export function patientForm(model, { changed, submitted }) {
  const asked = model.features.filter(
    ({ name, required }) => required || !model.unused.includes(name),
  );
  const features = new Map(asked.map((feature) => [feature.name, featureField(feature)]));
  const id = field("Patient id", textInput({ maxlength: 256 }), {
    hint: "Optional. It is kept with the prediction.",
    parse: (text) => ({ value: text.trim() || null }),
  });
  const thresholds = thresholdFields(model);
  const all = [id, ...thresholds.fields, ...features.values()];
  const exampleNote = h(
    "p.note",
    { hidden: true },
    "These values are made up. Clear the form before you enter a patient.",
  );
  let examples = 0;

  function replaceValues(example) {
    const values = new Map(Object.entries(example ?? {}));
    for (const [name, each] of features) each.set(values.get(name));
    id.set(null); // or made-up values could be recorded under a real patient's id
    exampleNote.hidden = !example;
    changed();
  }

  function submit(event) {
    event.preventDefault();
    if (allValid(all)) submitted();
  }

  const nextExample = () => replaceValues(model.examples[examples++ % model.examples.length]);
  const element = h(
    "form.card",
    { novalidate: true, "aria-label": "Patient", oninput: changed, onsubmit: submit },
    h(
      "div.heading",
      h("h2", "Patient"),
      h(
        "div.buttons",
        model.examples.length > 0 && button("Fill in an example", nextExample),
        button("Clear", () => replaceValues(null)),
      ),
    ),
    exampleNote,
    h("div.fields", id.element, thresholds.fields.map((each) => each.element)),
    h(
      "div.fields.features",
      [...features.values()].map((each) => each.element),
    ),
    h(
      "div.actions",
      submitButton("Predict"),
      h(
        "p.hint",
        `Leave a value blank if it is not known; blank is never zero. Up to ${model.most_missing} may be missing${model.blends ? ", if the rest say enough" : ""}.`,
      ),
    ),
  );

  return {
    element,
    isExample: () => !exampleNote.hidden,
    request() {
      const values = Object.fromEntries(
        [...features].map(([name, each]) => [name, each.read().value]),
      );
      const patients = [{ id: id.read().value, features: values }];
      return { model: model.name, threshold: thresholds.value(), horizon: model.horizon, patients };
    },
    /** Put a 422's problems beside their fields. Return whether all of them had one. */
    complain(problems) {
      const others = new Map([
        ["id", id],
        ["threshold", thresholds.fields[0]],
      ]);
      const places = problems.map(({ location, field: name }) =>
        (location.includes(".features.") ? features : others).get(name),
      );
      places.forEach((place, n) => place?.complain(sentence(problems[n].message)));
      places.find(Boolean)?.control.focus();
      return places.length > 0 && places.every(Boolean);
    },
    /** What was typed, for the form of the model's next version. */
    draft: () => ({
      id: id.control.value,
      // Cut-offs by class belong to one version's risks, so only a shared threshold is kept.
      threshold: model.threshold !== null && thresholds.fields[0].control.value,
      example: !exampleNote.hidden,
      values: asked.map(({ name, unit }) => [name, unit, features.get(name).control.value]),
    }),
    restore(draft) {
      id.set(draft.id);
      if (model.threshold !== null && draft.threshold !== false) {
        thresholds.fields[0].set(draft.threshold);
        thresholds.fields[0].control.dispatchEvent(new Event("input"));
      }
      exampleNote.hidden = !draft.example;
      for (const [name, unit, text] of draft.values) {
        if (asked.some((now) => now.name === name && now.unit === unit))
          features.get(name).set(text);
      }
    },
  };
}
