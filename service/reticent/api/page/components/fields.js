// Labelled controls that check themselves and show their error in place.

import { fill, h, newId } from "../lib/dom.js";
import {
  className,
  isSeveral,
  levelsOf,
  percent,
  rangeOf,
  readNumber,
  thresholdText,
} from "../lib/format.js";
import { answersAt, figuresAt, isUnvalidated, isWithheld } from "./validation.js";

/** `parse` turns the control's text into `{value}` or `{error}`. */
export function field(label, control, { hint, required, parse = (value) => ({ value }) } = {}) {
  const help = h("p.hint", { id: newId() }, hint);
  const error = h("p.error", { id: newId() });
  control.id = newId();
  control.required = Boolean(required);
  control.setAttribute("aria-describedby", `${help.id} ${error.id}`);
  const mark = required && h("span.required", " required");
  // A new element each time, since a screen reader passes over an alert that has not changed.
  const announce = () => fill(error, h("span", { role: "alert" }, error.textContent));
  const self = {
    element: h("div.field", h("label", { for: control.id }, label, mark), control, help, error),
    control,
    help,
    read: () => parse(control.value),
    complain(message = "") {
      error.textContent = message;
      control.setAttribute("aria-invalid", Boolean(message));
    },
    check() {
      self.complain(self.read().error);
      return !error.textContent;
    },
    left() {
      if (!self.check()) announce();
    },
    /** Complain, and bring the user here. To focus a field that has the focus scrolls nothing. */
    refuse(message) {
      const folded = control.closest("details");
      if (folded) folded.open = true;
      control.focus({ preventScroll: true });
      self.complain(message);
      announce();
      self.element.scrollIntoView({ block: "center" });
    },
    set(value) {
      control.value = value ?? "";
      self.complain();
    },
  };
  control.addEventListener("input", () => self.complain());
  control.addEventListener("change", self.left);
  return self;
}

/** Check every field, and move to the first that is wrong. */
export function allValid(fields) {
  const wrong = fields.filter((each) => !each.check());
  wrong[0]?.refuse(wrong[0].read().error);
  return !wrong.length;
}

// Pressing it leaves the focus be, or a field's new error would move it from under the pointer.
export const submitButton = (label) =>
  h("button.primary", { onmousedown: (event) => event.preventDefault() }, label);

// Not type="number": it reports a typing error as a blank, and its value turns with a mouse wheel.
export const textInput = (more) =>
  h("input", { type: "text", autocomplete: "off", spellcheck: "false", ...more });

function readMeasurement(feature, text) {
  const { value, error } = readNumber(
    feature.bounds ? text.replace(/^\s*[<>≤≥]=?(?=.*\d)/, "") : text,
  );
  if (value == null) return { value, error };
  if (feature.missing.some((code) => readNumber(code).value === value)) return { value: null };
  if (feature.whole && !Number.isInteger(value)) return { error: "Enter a whole number." };
  const inRange = value >= (feature.min ?? -Infinity) && value <= (feature.max ?? Infinity);
  return inRange ? { value } : { error: `Enter ${rangeOf(feature)}.` };
}

export const choices = (entries) =>
  h(
    "select",
    entries.map(([value, text]) => h("option", { value }, text)),
  );

export const fileField = (label, hint) =>
  field(label, h("input", { type: "file" }), {
    hint,
    parse: (name) => (name ? { value: name } : { error: "Choose a file." }),
  });

/** Return the chosen file's bytes, and a name with only its ending: its own may hold a patient's. */
export async function readFile(file) {
  const [chosen] = file.control.files;
  const body = await chosen.arrayBuffer().catch(() => null);
  const filename = `table${chosen.name.match(/(\.[a-z0-9]+)?(\.gz)?$/i)[0]}`;
  if (body) return { body, filename };
  file.set(null);
  file.refuse("The file has changed or moved. Choose it again.");
  return null;
}

export function featureField(feature, label) {
  const numeric = feature.type === "numeric";
  const options = feature.categories.map((category) => h("option", { value: category }, category));
  // A tablet's decimal keypad has no minus sign.
  const control = numeric
    ? textInput({ inputmode: feature.min != null && feature.min >= 0 && "decimal" })
    : h("select", h("option", { value: "" }, "Not known"), options);
  const parse = (text) => {
    const read = numeric ? readMeasurement(feature, text) : { value: text || null };
    return feature.required && read.value === null ? { error: "The model needs this." } : read;
  };
  const range = rangeOf(feature);
  const hint = feature.unit && range ? `${feature.unit} (${range})` : feature.unit || range;
  return field(label, control, { hint, required: feature.required, parse });
}

/** Which of several classes a figure is drawn for. */
export function classField(model, label, changed) {
  const self = field(label, choices(model.classes.map((each) => [each, className(model, each)])));
  self.control.addEventListener("change", changed);
  return self;
}

function levelField(label, usual, hint) {
  const parse = (text) => {
    const { value } = readNumber(text);
    const valid = value != null && value >= 0 && value <= 1;
    return valid ? { value } : { error: `Enter 0 to 1, such as ${thresholdText(usual)}.` };
  };
  const self = field(label, textInput({ inputmode: "decimal" }), { parse });
  const describe = () => (self.help.textContent = hint(self.read().value));
  self.reset = () => {
    self.set(thresholdText(usual));
    describe();
  };
  self.control.addEventListener("input", describe);
  self.reset();
  return self;
}

const inValidation = (model) =>
  isUnvalidated(model) ? "Not at this site, but in the cohort's validation" : "In validation";

function shareAnswered(model, threshold) {
  const { overall, classes } = figuresAt(model, threshold);
  const withheld = Object.entries(classes).filter(([label]) => isWithheld(model, label, threshold));
  return Math.max(overall.share - withheld.reduce((sum, [, { share }]) => sum + share, 0), 0);
}

/** One field, or one for each class if the model's differ. Hints say what each did in validation. */
export function thresholdFields(model) {
  if (model.threshold !== null) {
    const only = levelField("Threshold", model.threshold, (value) => {
      const share = value == null ? null : shareAnswered(model, value);
      const effect = share == null ? "" : ` ${inValidation(model)}, ${percent(share)} got an answer.`;
      const sets = isSeveral(model) ? " Higher leaves more classes possible." : "";
      return `How sure the model must be to answer, 0 to 1.${sets}${effect}`;
    });
    const value = () => only.read().value;
    return { fields: [only], value, query: value, reset: only.reset };
  }
  const fields = levelsOf(model, model).map((usual, n) =>
    levelField(`Threshold for ${className(model, model.classes[n])}`, usual, (value) => {
      if (value != null && isWithheld(model, model.classes[n], value)) {
        return "This answer is never given at this threshold, since it failed validation.";
      }
      const share = value == null ? null : answersAt(model, model.classes[n], value).share;
      const effect = share == null ? "" : ` ${inValidation(model)}, ${percent(share)} got it.`;
      const groups = model.group_cutoffs.length ? " A patient's group may raise it." : "";
      return `The least chance at which this is the answer.${groups}${effect}`;
    }),
  );
  const entries = () => fields.map((each, n) => [model.classes[n], each.read().value]);
  return {
    fields,
    value: () => Object.fromEntries(entries()),
    reset: () => fields.forEach((each) => each.reset()),
    query: () => entries().map((entry) => entry.join("=")),
  };
}
