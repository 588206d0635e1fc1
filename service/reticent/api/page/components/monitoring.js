// How the model is doing in service, with its alarms in words.

import { h, warnings } from "../lib/dom.js";
import { callName, count, counted, isSeveral, labelOf, within } from "../lib/format.js";
import { accuracyTable, setParts, tallies, zoneParts } from "./validation.js";

function alarmBox(state, title, ...texts) {
  return h(
    `div.alarm.${state}`,
    h("h3", title),
    texts.map((text) => h("p", text)),
  );
}

function drift(model, { raised, observations, raised_at: at, leading }) {
  if (!raised) {
    return alarmBox(
      "quiet",
      "No drift alarm",
      observations
        ? `After ${counted(observations, "patient")}, there is no clear sign that the patients have changed.`
        : "There are no patients to judge by yet.",
    );
  }
  const features = leading.map((name) => labelOf(model, name)).join("; ");
  return alarmBox(
    "raised",
    "Alarm: the patients have changed",
    `Raised after ${counted(at, "patient")}. They differ from earlier ones or from the training cohort, ` +
      `so the validation figures may no longer hold. Look first at: ${features}.`,
  );
}

function whatFailed(model, { leading, groups }, promised) {
  if (groups.some(({ title }) => leading.includes(title))) {
    return [
      `${groups.length > 1 ? "some groups are" : "a group is"} served badly`,
      "The figures for all patients together may hide this.",
    ];
  }
  const classes = leading.map((label) => callName(model, label)).join(" and ");
  if (isSeveral(model)) {
    return [
      "answers or possible classes are wrong too often",
      `They held the true class less often than they should.${classes && ` Look first at ${classes}.`}`,
    ];
  }
  if (promised) {
    return [
      `${leading.join(" and ")} too low`,
      "More were wrongly ruled out or in than the cut-offs allow.",
    ];
  }
  return [
    "answers are wrong too often",
    `They were right less often than they should be.${classes && ` Look first at ${classes} answers.`}`,
  ];
}

/** An alarm needs strong evidence, so its silence must not be worded as if the figures were good. */
function accuracy(model, { alarms: { accuracy: alarm, shortfalls }, promised }) {
  const unit = promised || isSeveral(model) ? "patient" : "answer";
  const judged = counted(alarm.observations, unit);
  const figures = shortfalls.map(({ message }) => message);
  if (alarm.raised) {
    const [title, meaning] = whatFailed(model, alarm, promised);
    const when = `Raised after ${counted(alarm.raised_at, unit)} with an outcome.`;
    const groups = alarm.groups.map(({ message }) => message);
    return alarmBox("raised", `Alarm: ${title}`, `${when} ${meaning}`, ...groups, ...figures);
  }
  if (figures.length) {
    const clear = shortfalls.some(({ code }) => code === "clearly_below_promise");
    const why =
      "No alarm is raised yet. An alarm needs more evidence than this, because it allows for looking again and again.";
    return alarmBox(
      "short",
      clear ? "Results fall short of the promise" : "Results may fall short of the promise",
      ...figures,
      why,
    );
  }
  if (!alarm.observations) {
    return alarmBox(
      "quiet",
      "No accuracy alarm",
      "No answer has an outcome that counts yet, so accuracy in service is unknown.",
    );
  }
  const said = model.estimate === "distance"
    ? "there is no clear sign that accuracy is below that in validation"
    : "no figure below is under its promise";
  return alarmBox(
    "quiet",
    "No accuracy alarm",
    `After ${judged} whose outcome at the horizon is known, ${said}.`,
  );
}

export function monitoringParts(model, report) {
  const { counted: known, waiting, missing, censored, early } = report.outcomes;
  return [
    h("div.alarms", drift(model, report.alarms.drift), accuracy(model, report)),
    h(
      "p.hint",
      "An alarm is a reason to investigate, and changes no prediction. Silence does not prove that answers are right.",
      model.horizons.length > 1 &&
        ` The alarms are of every horizon. All the figures below count only the predictions${within(report)}.`,
    ),
    report.patients > 0 && [
      h(
        "h3",
        `${counted(report.predictions, "prediction")} for ${counted(report.patients, "patient")} with this version${within(report)}`,
      ),
      tallies(model, report),
      h(
        "p",
        `Outcomes: ${count(known)} counted${censored ? ` (${count(censored)} censored)` : ""}, ${count(waiting)} not yet due, ${count(missing)} due and not reported.`,
        early > 0 &&
          ` Of those not yet due, ${count(early)} ${early === 1 ? "has" : "have"} been reported already. Such outcomes wait until they are due, since events arrive sooner than news of staying well.`,
      ),
    ],
    censored > 0 &&
      h("p.hint", "The tables count censored patients too, so their rates are estimates."),
    [...new Set(report.accuracy.map(({ horizon }) => horizon))].map((horizon) => [
      horizon && h("h3", `Answers${within({ horizon })}`),
      accuracyTable(
        model,
        report.accuracy.filter((row) => row.horizon === horizon),
        censored > 0,
      ),
      horizon === report.horizon && zoneParts(model, report.zones, censored > 0, report.promised),
    ]),
    setParts(model, report),
    warnings(report.warnings.map(({ message }) => message)),
  ];
}
