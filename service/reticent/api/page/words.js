// Plain words for the service's codes and a model's names.

import { counted, thresholdText } from "./numbers.js";

const CLASSIFIERS = {
  nb: "Naive Bayes",
  dt: "Decision tree",
  lr: "Logistic regression",
  ridge: "Ridge (logistic)",
  svm_poly: "Polynomial SVM",
  svm_rbf: "Gaussian SVM",
  nn: "Neural network",
  forest: "Extra trees",
  lasso: "Lasso (logistic)",
  splines: "Splines (logistic)",
  boosting: "Gradient boosting",
  cox: "Cox regression",
  score: "Existing score",
  equation: "Published equation",
  estimator: "The site's own model",
};

const METHODS = {
  dpe: "direct",
  platt: "Platt",
  isotonic: "isotonic",
  venn_abers: "Venn-ABERS",
  cp_fp: "conformal FP",
  cp_pr: "conformal PR",
  cp_region: "conformal region",
  dcp: "distance",
};

const REASONS = {
  below_threshold: "not sure enough",
  conflict: "conflicting evidence",
  class_withheld: "such answers failed validation",
  missing_data: "too little data",
  atypical_patient: "unlike the training patients",
};

const SAYS_NOTHING_ALONE = /^([-+]?[\d.]+|yes|no|y|n|true|false|positive|negative)$/i;

export const pairName = ({ classifier, method }) =>
  `${CLASSIFIERS[classifier] ?? classifier}, ${METHODS[method] ?? method}`;

export const reasonName = (reason) => REASONS[reason] ?? reason;

export const isDistance = (pair) => pair.method === "dcp";

/** A label such as 1 or "yes" is given with the outcome that it is a value of. */
export function className(model, label) {
  return model.target && SAYS_NOTHING_ALONE.test(label) ? `${model.target} = ${label}` : label;
}

/** The classes' thresholds in a reply or a model: the negative's, then the positive's. */
export function levelsOf(model, { thresholds }) {
  const levels = new Map(Object.entries(thresholds));
  return model.classes.map((label) => levels.get(label));
}

/** Whether a class can be answered though it is not the likelier, so that "likely" is untrue. */
export const againstTheOdds = (model, reply) =>
  reply.threshold === null && Math.min(...levelsOf(model, reply)) <= 0.5;

export const zoneName = (model, label) =>
  label === model.positive_class ? "Higher risk" : "Lower risk";

/** Return "0.90", or "0.95 for stable and 0.60 for converter". */
export function thresholdWords(model, reply) {
  if (reply.threshold !== null) return thresholdText(reply.threshold);
  return levelsOf(model, reply)
    .map((level, n) => `${thresholdText(level)} for ${className(model, model.classes[n])}`)
    .join(" and ");
}

export function sideOf(model, label) {
  if (label === "unpredictable") return "undecided";
  return label === model.positive_class ? "positive" : "negative";
}

/** Return "4 years", or "6 months" or "30 days" for less than one. As `answers.span_of`. */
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

/** Return " within 4 years", or nothing without a horizon. */
export const within = ({ horizon }) => (horizon ? ` within ${spanOf(horizon)}` : "");

// Never capitalised, which would spoil pH and eGFR.
export const featureLabel = (feature) => feature.description || feature.name.replaceAll("_", " ");

export function labelOf(model, name) {
  const feature = model.features.find((candidate) => candidate.name === name);
  return feature ? featureLabel(feature) : name;
}

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const sentence = (text) => capitalised(text) + (text.endsWith(".") ? "" : ".");

export function dateText(moment) {
  return new Date(moment).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** A day such as "2026-03-01" is the same day in every time zone. */
export function dayText(day) {
  const zone = /^\d{4}-\d\d-\d\d$/.test(day) ? { timeZone: "UTC" } : {};
  return new Date(day).toLocaleDateString(undefined, { dateStyle: "medium", ...zone });
}

/** Return "1 point" for the unit "points". As `text.with_unit`. */
export function withUnit(value, unit) {
  if (value === 1 && /^[a-z]{2,}[a-hj-rtv-z]s$/.test(unit ?? "")) return `1 ${unit.slice(0, -1)}`;
  return unit ? `${value} ${unit}` : String(value);
}

export const outcomeName = (model) => model.outcome ?? className(model, model.positive_class);

/** What a class is called as an answer, where there is room for only a few words. */
export function answerName(model, levels, label) {
  if (!model.classes.includes(label)) return "Unpredictable";
  const name = className(model, label);
  return againstTheOdds(model, levels) ? `${zoneName(model, label)} (${name})` : name;
}

const ENDINGS = {
  event: "Event",
  competing: "Competing event",
  last_contact: "No event at last contact",
};

export const outcomeText = (outcome, day) =>
  day ? `${ENDINGS[outcome]}, ${dayText(day)}` : outcome;

/** For these reasons the risk and the pairs' votes mean nothing, so they are never shown. */
export const isGuarded = (reason) => ["missing_data", "atypical_patient"].includes(reason);
