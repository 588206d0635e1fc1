// How the model does in each group of patients, in validation or in service.

import { h, section, table } from "../lib/dom.js";
import {
  accuracyText,
  className,
  counted,
  isSeveral,
  labelOf,
  listedClasses,
  ofClass,
  within,
} from "../lib/format.js";
import { earlierNote } from "./validation.js";

const cutoffText = (risk) => `${+(100 * risk).toPrecision(3)}%`;

/** With its interval and never a count of hits, which weights would make an estimate. */
function figure(given, text = accuracyText) {
  if (given?.value == null) return h("span.hint", "too few to tell");
  const ends = h("span.hint.span", `(${text(given.low)} to ${text(given.high)})`);
  return [h("strong", text(given.value)), " ", ends];
}

const ratio = (given) => figure(given, (value) => value.toFixed(2));

/** A line for each class. Of several, those without a figure are left out. */
function byClass(model, figures, show = figure) {
  const lines = listedClasses(model)
    .filter((label) => !isSeveral(model) || ofClass(figures, label) != null)
    .map((label) => h("p", `${className(model, label)}: `, show(ofClass(figures, label))));
  return lines.length ? lines : figure(null);
}

/** Of two classes, only the positive one has such a figure. */
const ofOutcome = (model, figures, show = figure) =>
  isSeveral(model) ? byClass(model, figures, show) : show(ofClass(figures, model.positive_class));

/** A measure that only a model with risks has, or nothing if no group has it. */
const ofRisks = (model, groups, heading, key) =>
  groups.some((group) => Object.keys(group[key]).length) && [
    heading,
    (group) => ofOutcome(model, group[key], ratio),
  ];

/** A table for each column. A measure is a heading, with what makes a group's cell. */
function tables(model, groups, title, ...given) {
  const measures = given.filter(Boolean);
  return [...new Set(groups.map(({ column }) => column))].map((column) => {
    const made = table(
      ["Group", ...measures.map(([heading]) => heading)],
      groups
        .filter((group) => group.column === column)
        .map((group) => [title(group), ...measures.map(([, cell]) => cell(group))]),
    );
    made.classList.add("groups");
    return [h("h3", `By ${labelOf(model, column)}`), made];
  });
}

const legend = (model, hasRisks) =>
  h(
    "p.hint",
    "In brackets are 90% intervals.",
    hasRisks &&
      ` Observed ÷ expected is over 1 where the ${isSeveral(model) ? "chances" : "risks"} were too low.`,
    isSeveral(model) && " A class with too few patients to tell is left out.",
  );

export function groupsInValidation(model) {
  const { groups } = model;
  if (!groups.length) return null;
  const observed = ofRisks(model, groups, "Observed ÷ expected", "observed_over_expected");
  const sensitivity = isSeveral(model) ? "Stayed possible" : "Sensitivity";
  return section(
    `By group${within(model)}`,
    h("p", "The same cross-validation, at the model's own thresholds."),
    earlierNote(model),
    tables(
      model,
      groups,
      ({ name, rows }) => [name, h("p.hint", counted(rows, "row"))],
      ["Answered", (group) => figure(group.share)],
      ["Answers right", (group) => byClass(model, group.accuracy)],
      [sensitivity, (group) => ofOutcome(model, group.sensitivity)],
      ["Specificity", (group) => ofOutcome(model, group.specificity)],
      observed,
      ofRisks(model, groups, "Calibration slope", "slope"),
    ),
    legend(model, observed),
  );
}

export function groupCutoffs(model) {
  if (!model.group_cutoffs.length) return null;
  function title({ name, too_few: few }) {
    const classes = few.map((label) => className(model, label)).join(" or ");
    return [name, classes && h("p.hint", `Too few patients of the class ${classes} for a cut-off of its own`)];
  }
  const ruledOut = ({ rule_out: chances }) => ofOutcome(model, chances, cutoffText);
  const measures = isSeveral(model)
    ? [["A class stays possible above a chance of", ruledOut]]
    : [
        ["Ruled out up to", ruledOut],
        ["Ruled in from", (group) => cutoffText(group.rule_in)],
      ];
  return section(
    `Cut-offs by group${within(model)}`,
    h(
      "p",
      "A patient gets the strictest cut-offs of their groups, and one whose group is unknown gets " +
        "the strictest of all.",
      isSeveral(model)
        ? " They only keep more classes possible."
        : " They do not apply to a class whose threshold you lower.",
    ),
    tables(model, model.group_cutoffs, title, ...measures),
  );
}

export function groupsInService(model, { groups, horizon }) {
  if (!groups.length) return null;
  const title = ({ name, patients, outcomes, state }) => [
    name,
    h("p.hint", `${counted(patients, "patient")}, ${counted(outcomes, "outcome")}`),
    state === "failed" && h("p", h("span.badge", "Alarm")),
    state === "too_few" && h("p.hint", "Too few outcomes to judge"),
  ];
  const promises = isSeveral(model)
    ? [["Stayed possible", (group) => byClass(model, group.stayed_possible)]]
    : [
        ["Sensitivity", (group) => figure(group.sensitivity)],
        ["Specificity", (group) => figure(group.specificity)],
      ];
  const observed = ofRisks(model, groups, "Observed ÷ expected", "observed_over_expected");
  return section(
    `By group, in service${horizon ? "," : ""}${within({ horizon })}`,
    tables(
      model,
      groups,
      title,
      ["Answered", (group) => figure(group.share_answered)],
      ["Answers right", (group) => byClass(model, group.accuracy)],
      ...promises,
      observed,
    ),
    legend(model, observed),
  );
}
