// How often the model answered, in validation or in service, and how often it was right.

import { h, table, terms } from "../lib/dom.js";
import {
  accuracyText,
  along,
  answerName,
  callName,
  className,
  count,
  isSeveral,
  listedClasses,
  ofClass,
  percent,
  reasonName,
  sideOf,
  thresholdWords,
} from "../lib/format.js";

/** The figures at the highest validated threshold that is not above this one. */
export const figuresAt = (model, threshold) =>
  model.curve.findLast((figures) => figures.threshold <= threshold);

/** Patients without outcomes can move the risks, but cannot validate them. */
export const isUnvalidated = (model) => model.prevalence?.basis === "site";

export const earlierNote = (model) =>
  isUnvalidated(model) &&
  h(
    "p.note.caution",
    "These figures are from before the risks were adjusted to this site's prevalence. No outcome " +
      "from this site has checked them.",
  );

/** Whether validation refuted a class at this threshold or below, so that none is answered. */
export const isWithheld = (model, label, threshold) =>
  threshold >= (ofClass(model.withheld_from, label) ?? Infinity);

/** One class's answers, where each class has its own threshold. */
export function answersAt(model, label, threshold) {
  const onTheRisk = model.cutoffs && threshold < 0.5;
  const level = (figures) => ofClass(figures.thresholds, label);
  const nearest = [...model.byClass, ...(onTheRisk ? [] : model.curve)]
    .filter((figures) => level(figures) <= threshold)
    .reduce((best, figures) => (level(figures) > level(best) ? figures : best));
  return ofClass(nearest.classes, label);
}

const interval = ({ low, high }) => `90% interval ${percent(low)} to ${percent(high)}`;

/** Under censoring or sampling weights a share is an estimate, so only its whole is a count. */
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

/** Several classes are too many for columns, so each has a row. */
function accuracyByClass(model, rows, weighted) {
  const given = rows.filter(({ overall }) => overall.answered);
  return (
    given.length > 0 &&
    table(
      ["Answer", ...given.map((row) => `Right at ${thresholdWords(model, row)}`)],
      model.classes.map((label) => [
        className(model, label),
        ...given.map((row) => tallyCell(row.classes[label], weighted)),
      ]),
    )
  );
}

/** A row for each threshold, from validation or from monitoring. */
export function accuracyTable(model, rows, weighted) {
  const labels = isSeveral(model) ? [] : listedClasses(model);
  const headings = labels.map((label) => `${callName(model, label)} answers right`);
  const byThreshold = table(
    ["Threshold", "Answered", "All answers right", ...headings],
    rows.map((row) => [
      `At ${thresholdWords(model, row)}`,
      percent(row.overall.share),
      tallyCell(row.overall, weighted),
      ...labels.map((label) => tallyCell(row.classes[label], weighted)),
    ]),
  );
  return [byThreshold, isSeveral(model) && accuracyByClass(model, rows, weighted)];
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
      ["Zone", "Share", `Outcome was ${positive}`],
      named.map(([name, zone]) => [name, percent(zone.share), rateCell(zone.events, weighted)]),
    ),
    terms([
      [["Sensitivity", target("sensitivity")], rateCell(zones.sensitivity, weighted)],
      [["Specificity", target("specificity")], rateCell(zones.specificity, weighted)],
    ]),
    h(
      "p.hint",
      `Sensitivity is the share of patients with the outcome ${positive} who were not ruled out, and specificity the share of the others who were not ruled in.`,
    ),
  ];
}

/** How the possible classes fared at the model's own thresholds, in validation or in service. */
export function setParts(model, { sets, sensitivity }, weighted) {
  if (!sets?.coverage.total) return null;
  const target = sensitivity ? ` (held to ${accuracyText(sensitivity)})` : "";
  return [
    h("h3", "The possible classes, at the model's own threshold"),
    terms([
      ["Held the true class", rateCell(sets.coverage, weighted)],
      ["Classes for a patient", `${sets.size.toFixed(1)} of ${model.classes.length}, on average`],
    ]),
    table(
      ["True class", `Stayed possible${target}`],
      model.classes.map((label) => [
        className(model, label),
        rateCell(sets.classes[label], weighted),
      ]),
    ),
  ];
}

/** Patients by answer, for an uploaded table or for the model's time in service. */
export function tallies(model, { patients, answered, unanswered }, named = model) {
  const rows = [
    ...listedClasses(model).map((label) => [
      sideOf(model, label),
      answerName(named, label),
      answered[label] ?? 0,
    ]),
    ...Object.entries(unanswered)
      .filter(([, number]) => number)
      .map(([why, number]) => ["undecided", `Unpredictable: ${reasonName(named, why)}`, number]),
  ];
  return h(
    "table.chart.tallies",
    { "aria-label": "Patients by answer" },
    h(
      "tbody",
      rows.map(([kind, name, number]) =>
        h(
          `tr.${kind}`,
          h("th", { scope: "row" }, name),
          h("td.amount", h("span", { "--size": along(number / patients) })),
          h("td.number", h("strong", count(number)), ` (${percent(number / patients)})`),
        ),
      ),
    ),
  );
}
