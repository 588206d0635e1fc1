// How often the model answered in validation, and how often it was right.

import { h, table } from "./dom.js";
import { accuracyText, count, counted, percent, sum, thresholdText } from "./numbers.js";
import { className } from "./words.js";

/** The figures at the highest validated threshold that is not above this one. */
export const figuresAt = (model, threshold) =>
  model.curve.findLast((figures) => figures.threshold <= threshold);

const interval = ({ low, high }) => `90% interval ${percent(low)} to ${percent(high)}`;

/** One sentence on answers like this one. */
export function trackRecord(model, prediction, threshold) {
  const figures = figuresAt(model, threshold);
  const where =
    figures.threshold === threshold
      ? "In validation at this threshold"
      : `In validation at ${thresholdText(figures.threshold)}, the nearest threshold below`;
  if (prediction.reason) {
    const unanswered = sum(Object.values(figures.unanswered));
    const cases = unanswered + figures.overall.answered;
    const share = h("strong", `${percent(unanswered / cases)} were unpredictable`);
    return h(
      "p.record",
      `${where}, `,
      share,
      ` (${count(unanswered)} of ${counted(cases, "case")}).`,
    );
  }
  const tally = new Map(Object.entries(figures.classes)).get(prediction.predicted_class);
  const name = className(model, prediction.predicted_class);
  if (!tally.answered) {
    return h("p.record", `${where}, no ${name} answer was given, so none could be checked.`);
  }
  return h(
    "p.record",
    `${where}, ${name} answers were `,
    h("strong", `right ${counted(tally.correct, "time")} in ${count(tally.answered)}`),
    ` (${accuracyText(tally.accuracy)}). `,
    h("span.hint.aside", interval(tally)),
  );
}

function tallyCell(tally) {
  if (!tally.answered) return h("span.hint", "No answers");
  const right = `${count(tally.correct)} of ${count(tally.answered)}`;
  return [h("strong", accuracyText(tally.accuracy)), ` (${right})`, h("p.hint", interval(tally))];
}

/** A row for each threshold, from validation or from monitoring. */
export function accuracyTable(model, rows) {
  const labels = model.classes.toReversed();
  const headings = labels.map((label) => `${className(model, label)} answers right`);
  return table(
    ["Threshold", "Answered", "All answers right", ...headings],
    rows.map(({ threshold, overall, classes }) => [
      thresholdText(threshold),
      percent(overall.share),
      tallyCell(overall),
      ...labels.map((label) => tallyCell(classes[label])),
    ]),
  );
}
