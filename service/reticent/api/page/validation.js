// How often the model answered in validation, and how often it was right.

import { h, table, terms } from "./dom.js";
import { accuracyText, count, percent } from "./numbers.js";
import { className, thresholdWords } from "./words.js";

/** The figures at the highest validated threshold that is not above this one. */
export const figuresAt = (model, threshold) =>
  model.curve.findLast((figures) => figures.threshold <= threshold);

const ofClass = (byClass, label) => new Map(Object.entries(byClass)).get(label);

/** One class's answers, where each class has its own threshold. As `Metadata.answers_at`. */
export function answersAt(model, label, threshold) {
  const onTheRisk = model.rule === "blend" && threshold < 0.5;
  const level = (figures) => ofClass(figures.thresholds, label);
  const nearest = [...model.byClass, ...(onTheRisk ? [] : model.curve)]
    .filter((figures) => level(figures) <= threshold)
    .reduce((best, figures) => (level(figures) > level(best) ? figures : best));
  return ofClass(nearest.classes, label);
}

const interval = ({ low, high }) => `90% interval ${percent(low)} to ${percent(high)}`;

/** Under censoring a share is weighted, so only its whole is a count. */
const shareOf = (share, hits, whole, weighted) => [
  h("strong", accuracyText(share)),
  weighted ? ` (estimated, of ${count(whole)})` : ` (${count(hits)} of ${count(whole)})`,
];

function tallyCell(tally, weighted) {
  if (!tally.answered) return h("span.hint", "No answers");
  if (tally.accuracy === null) return h("span.hint", "No outcome known");
  const right = shareOf(tally.accuracy, tally.correct, tally.answered, weighted);
  return [...right, h("p.hint", interval(tally))];
}

/** A row for each threshold, from validation or from monitoring. */
export function accuracyTable(model, rows, weighted) {
  const labels = model.classes.toReversed();
  const headings = labels.map((label) => `${className(model, label)} answers right`);
  return table(
    ["Threshold", "Answered", "All answers right", ...headings],
    rows.map((row) => [
      `At ${thresholdWords(model, row)}`,
      percent(row.overall.share),
      tallyCell(row.overall, weighted),
      ...labels.map((label) => tallyCell(row.classes[label], weighted)),
    ]),
  );
}

function rateCell(rate, weighted) {
  if (!rate.total) return h("span.hint", "Nobody");
  if (rate.value === null) return h("span.hint", "No outcome known");
  return [...shareOf(rate.value, rate.count, rate.total, weighted), h("p.hint", interval(rate))];
}

/** The three zones at the model's own thresholds, from validation or from monitoring. */
export function zoneParts(model, zones, weighted, promised) {
  if (!zones) return null;
  const [negative, positive] = model.classes.map((label) => className(model, label));
  const named = [
    [`Rule-out (${negative})`, zones.rule_out],
    ["Between (unpredictable)", zones.between],
    [`Rule-in (${positive})`, zones.rule_in],
  ];
  const target = (name) => promised && ` (held to ${accuracyText(promised[name])})`;
  return [
    h("h3", "At the model's own thresholds"),
    table(
      ["Zone", "Share", `Were ${positive}`],
      named.map(([name, zone]) => [name, percent(zone.share), rateCell(zone.events, weighted)]),
    ),
    terms([
      [["Sensitivity", target("sensitivity")], rateCell(zones.sensitivity, weighted)],
      [["Specificity", target("specificity")], rateCell(zones.specificity, weighted)],
    ]),
    h(
      "p.hint",
      `Sensitivity is the share of ${positive} not ruled out, and specificity the share of ${negative} not ruled in.`,
    ),
  ];
}
