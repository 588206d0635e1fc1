// Reading numbers as people type them, and writing counts, shares, dates and names for tables.
// A patient's own risk is never written here: the service sends it in words.

const NUMBER = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i;
const THOUSANDS_OR_DECIMAL = /^[-+]?[1-9]\d{0,2},\d{3}$/;

/** Return `{value}`, which is null for a blank, or `{error}`. */
export function readNumber(typed) {
  const text = typed.trim().replace("\u2212", "-");
  if (!text) return { value: null };
  if (THOUSANDS_OR_DECIMAL.test(text)) {
    const [whole, decimal] = [text.replace(",", ""), text.replace(",", ".")];
    return { error: `This can be read two ways. Write ${whole} or ${decimal}.` };
  }
  const value = NUMBER.test(text) ? Number(text.replace(",", ".")) : NaN;
  return Number.isFinite(value) ? { value } : { error: "Enter a number, without a unit." };
}

export function rangeOf({ min, max }) {
  if (min != null && max != null) return `${min} to ${max}`;
  if (min != null) return `${min} or more`;
  return max == null ? "" : `${max} or less`;
}

/** A share is 0% or 100% only if it is exactly that. */
export function percent(share) {
  if (share % 1 === 0) return `${100 * share}%`;
  return share < 0.01 ? "under 1%" : share > 0.99 ? "over 99%" : `${Math.round(100 * share)}%`;
}

/** With a decimal, so that 89.9% does not pass for a threshold of 0.90. */
export function accuracyText(share) {
  if (share % 1 === 0) return percent(share);
  return `${Math.min(100 * share, 99.9).toFixed(1)}%`;
}

export function thresholdText(value) {
  return Number(value.toFixed(2)) === value ? value.toFixed(2) : String(value);
}

export const count = (number) => number.toLocaleString("en");

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** A position along a chart, for CSS. */
export const along = (fraction) => `${(100 * fraction).toFixed(2)}%`;

/** By way of a Map, since a class may be called "constructor". */
export const ofClass = (byClass, label) => new Map(Object.entries(byClass)).get(label);

/** What the service calls a class, an answer, a feature and so on. */
const nameOf = (kind) => (owner, key) =>
  new Map(Object.entries(owner.names[kind])).get(key) ?? key;

export const className = nameOf("classes");
export const answerName = nameOf("answers");
export const callName = nameOf("calls");
export const reasonName = nameOf("reasons");
export const labelOf = nameOf("features");

/** Whether a model or a record has three classes or more. None is then positive, or has a risk. */
export const isSeveral = (owner) => owner.positive_class === null;

/** As they are listed: of two, the positive first. */
export const listedClasses = (model) =>
  isSeveral(model) ? model.classes : model.classes.toReversed();

/** Whether an outcome is an event with its date, and not simply a class. */
export const hasDatedOutcomes = (model) => model.horizons.length > 0 && !isSeveral(model);

/** The classes' thresholds in a reply or a model, in the order of the model's classes. */
export function levelsOf(model, { thresholds }) {
  const levels = new Map(Object.entries(thresholds));
  return model.classes.map((label) => levels.get(label));
}

/** Return "0.90", or "0.95 for stable and 0.60 for converter". */
export function thresholdWords(model, reply) {
  if (reply.threshold !== null) return thresholdText(reply.threshold);
  const each = levelsOf(model, reply).map(
    (level, n) => `${thresholdText(level)} for ${className(model, model.classes[n])}`,
  );
  return `${each.slice(0, -1).join(", ")} and ${each.at(-1)}`;
}

/** The classes that are still possible, for a list. Stages are a range, and many are counted. */
export function possibleText(model, { possible_classes: possible }) {
  if (possible.length === model.classes.length) return "Every class is possible";
  const labels = model.ordered ? model.classes.filter((each) => possible.includes(each)) : possible;
  const names = labels.map((label) => className(model, label));
  if (model.ordered) return `${names[0]} to ${names.at(-1)}`;
  const last = names.length > 3 ? `${names.splice(2).length} others` : names.pop();
  return `${names.join(", ")} or ${last}`;
}

/** Some classes of a record, by its `wording`. */
export const recordedClasses = ({ classes }, labels) =>
  labels?.map((label) => ofClass(classes, label)).join("; ");

export function sideOf(model, label) {
  if (label === "unpredictable") return "undecided";
  if (isSeveral(model)) return "named";
  return label === model.positive_class ? "positive" : "negative";
}

/** Return "4 years", or "6 months" or "30 days" for less than one. */
export function spanOf(years) {
  for (const [unit, number, slack] of [
    ["month", 12 * years, 0.01],
    ["day", 365.25 * years, 0.06],
  ]) {
    const whole = Math.round(number);
    if (years < 1 && whole && Math.abs(number - whole) < slack) return counted(whole, unit);
  }
  return counted(years, "year");
}

/** A span that nobody chose, such as a look-back, rounded to half a year or a whole day. */
export function roughSpan(years) {
  if (years >= 1) return counted(Math.round(2 * years) / 2, "year");
  return counted(Math.max(Math.round(365.25 * years), 1), "day");
}

/** Return " within 4 years", or nothing without a horizon. */
export const within = ({ horizon }) => (horizon ? ` within ${spanOf(horizon)}` : "");

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const sentence = (text) => capitalised(text) + (text.endsWith(".") ? "" : ".");

export function dateText(moment) {
  return new Date(moment).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** Return "2026-03-01T09:30", by the reader's own clock. */
export function localTime(moment) {
  const time = new Date(moment);
  return new Date(time - 60_000 * time.getTimezoneOffset()).toISOString().slice(0, 16);
}

/** The service keeps a date without a time as midnight in UTC. */
export const isWholeDay = (moment) => new Date(moment) % 86_400_000 === 0;

/** Return "2026-03-01". A date without a time is the same day in every time zone. */
export const dayOf = (moment) =>
  (isWholeDay(moment) ? new Date(moment).toISOString() : localTime(moment)).slice(0, 10);

export function dayText(moment) {
  const style = { dateStyle: "medium", timeZone: "UTC" };
  return new Date(dayOf(moment)).toLocaleDateString(undefined, style);
}

const ENDINGS = {
  event: "Event",
  competing: "Competing event",
  last_contact: "No event at last contact",
};

/** `classes` has the words for each label, from a model's `names` or a record's `wording`. */
export function outcomeText(outcome, day, classes = {}) {
  const name = ofClass(classes, outcome) ?? outcome;
  return day ? `${ofClass(ENDINGS, outcome) ?? name}, ${dayText(day)}` : name;
}

const CHARTS = { hook: "opened in the EHR", bundle: "sent as a Bundle", export: "in an export" };

/** Who reported an outcome, or which chart did. */
export function sourceText({ source, resource, caller }) {
  if (!(source in CHARTS)) return `by ${caller}`;
  return `from the chart ${CHARTS[source]}${resource ? ` (${resource})` : ""}`;
}
