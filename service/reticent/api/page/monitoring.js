// How the model is doing in service, with its alarms in words.

import { h, warnings } from "./dom.js";
import { count, counted } from "./numbers.js";
import { tallies } from "./tallies.js";
import { accuracyTable, zoneParts } from "./validation.js";
import { className, labelOf, within } from "./words.js";

function alarmBox(raised, title, text) {
  return h(`div.alarm${raised ? ".raised" : ""}`, h("h3", title), h("p", text));
}

function drift(model, { raised, observations, raised_at: at, leading }) {
  if (!raised) {
    return alarmBox(
      false,
      "No drift alarm",
      observations
        ? `After ${counted(observations, "patient")}, there is no clear sign that the patients have changed.`
        : "There are no patients to judge by yet.",
    );
  }
  const features = leading.map((name) => labelOf(model, name)).join("; ");
  return alarmBox(
    true,
    "Alarm: the patients have changed",
    `Raised after ${counted(at, "patient")}. They differ from earlier ones or from the training cohort, ` +
      `so the validation figures may no longer hold. Look first at: ${features}.`,
  );
}

function accuracy(model, { raised, observations, raised_at: at, leading }) {
  if (!raised) {
    return alarmBox(
      false,
      "No accuracy alarm",
      observations
        ? `After ${counted(observations, "answer")} with an outcome, there is no clear sign that accuracy falls short.`
        : "No answer has an outcome that counts yet, so accuracy in service is unknown.",
    );
  }
  const classes = leading.map((label) => className(model, label)).join(" and ");
  return alarmBox(
    true,
    "Alarm: answers are wrong too often",
    `Raised after ${counted(at, "answer")} with an outcome. They were right less often than they should be.` +
      (classes && ` Look first at ${classes} answers.`),
  );
}

function targets({ raised, observations, raised_at: at, leading }) {
  if (raised) {
    return alarmBox(
      true,
      `Alarm: ${leading.join(" and ")} too low`,
      `Raised after ${counted(at, "patient")} with an outcome. More were wrongly ruled out or in than the cut-offs allow.`,
    );
  }
  return alarmBox(
    false,
    "No alarm for sensitivity or specificity",
    observations
      ? `After ${counted(observations, "patient")} with an outcome, there is no clear sign that either falls short.`
      : "No patient has an outcome that counts yet, so both are unknown in service.",
  );
}

export function monitoringParts(model, report) {
  const { counted: known, waiting, missing, censored } = report.outcomes;
  return [
    h(
      "div.alarms",
      drift(model, report.alarms.drift),
      report.promised ? targets(report.alarms.accuracy) : accuracy(model, report.alarms.accuracy),
    ),
    h(
      "p.hint",
      "An alarm is a reason to investigate, and changes no prediction. Silence does not prove that answers are right.",
    ),
    report.patients > 0 && [
      h(
        "h3",
        `${counted(report.predictions, "prediction")} for ${counted(report.patients, "patient")} with this version${model.horizons.length > 1 ? ", at any horizon" : ""}`,
      ),
      tallies(model, report),
      h(
        "p",
        `Outcomes: ${count(known)} counted${censored ? ` (${count(censored)} censored)` : ""}, ${count(waiting)} not yet due, ${count(missing)} due and not reported.`,
      ),
    ],
    [...new Set(report.accuracy.map(({ horizon }) => horizon))].map((horizon) => [
      horizon && h("h3", `Answers${within({ horizon })}`),
      accuracyTable(
        model,
        report.accuracy.filter((row) => row.horizon === horizon),
      ),
      horizon === report.horizon && zoneParts(model, report.zones, report.promised),
    ]),
    warnings(report.warnings.map(({ message }) => message)),
  ];
}
