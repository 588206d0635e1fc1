// Recording, correcting or withdrawing what happened to a patient, or after one prediction.

import { call, failureNote, may } from "../lib/api.js";
import { ask, button, disclosure, fill, h } from "../lib/dom.js";
import {
  capitalised,
  className,
  counted,
  dateText,
  dayText,
  hasDatedOutcomes,
  listedClasses,
  outcomeText,
  sentence,
  sourceText,
} from "../lib/format.js";
import { DAYS } from "../lib/visits.js";
import { dateField } from "./date-fields.js";
import { allValid, choices, field, submitButton } from "./fields.js";

const ENDED = ["event", "competing"];
const SAID = {
  recorded: "The outcome is recorded.",
  corrected: "The outcome is corrected. The earlier one stays in the history.",
  unchanged: "That outcome was recorded already.",
  superseded: "An earlier report stands. To replace it, open this prediction under Look up.",
};

/** With a horizon an outcome needs its date, which then serves every horizon. */
function kinds(model) {
  if (!hasDatedOutcomes(model))
    return listedClasses(model).map((label) => [label, className(model, label)]);
  return [
    ["event", capitalised(model.names.event)],
    ["competing", "A competing event, such as death, came first"],
    ["last_contact", "Neither, at the last contact"],
  ];
}

export const saidText = (model, { outcome, date }) =>
  outcome === null ? "No outcome" : outcomeText(outcome, date, model?.names.classes);

/** What a report says, who made it, and when. */
export const reportLine = (model, report) => [
  report.outcome === null ? "Withdrawn" : saidText(model, report),
  h("span.hint", ` ${sourceText(report)}, ${dateText(report.time)}`),
];

/** Ask about the reports that stand. Without the right, `standing` is empty. */
function mayReplace(model, { standing, ...said }) {
  const line = (text) => h("span.line", text);
  const theirs = standing.map((report) => line(["On record: ", reportLine(model, report)]));
  return ask({
    title: "Replace the report that stands?",
    text: [
      theirs.length ? theirs : line("An outcome has been reported already. You may not see it."),
      line(`Yours: ${saidText(model, said)}`),
    ],
    yes: "Replace it with mine",
    no: "Keep it",
  });
}

function history(model, reports) {
  const line = (report) =>
    h(
      "li",
      reportLine(model, report),
      report.waiting && h("span.hint", ". Monitoring counts it after the next whole export."),
      report.censored_on &&
        h("span.hint", `. Monitoring counts only up to ${dayText(report.censored_on)}.`),
    );
  return (
    reports.length > 0 && h("ol.tests", { "aria-label": "Outcomes reported" }, reports.map(line))
  );
}

/**
 * `titled` words the heading, and `about` says what a report is about. `reload` gives the outcome
 * and its reports anew, and `told` words a receipt, given what would send it as a correction.
 */
function outcomeForm(model, known, { labels, titled, about, reload, told, saved, hint }) {
  const needed = (message) => (value) => (value ? { value } : { error: message });
  const kind = field(labels.kind, choices([["", "Choose"], ...kinds(model)]), {
    parse: needed("Choose one."),
  });
  const day = dateField(labels.day, DAYS);
  const fields = hasDatedOutcomes(model) ? [kind, day] : [kind];
  const [title, past, said] = [h("span"), h("div"), h("div", { "aria-live": "polite" })];
  const withdraw = button("Withdraw the outcome", () => send({ outcome: null, correction: true }));
  let seen = [];

  function show({ outcome, date, reports }) {
    fill(title, titled(outcome && saidText(model, { outcome, date })));
    fill(past, history(model, reports));
    withdraw.hidden = !outcome;
    seen = reports;
  }

  const post = (path, report) => call(path, { json: { outcomes: [{ ...about, ...report }] } });

  /** Return the receipt, or nothing if the user leaves someone else's report standing. */
  async function store(report) {
    // A correction is sent unasked, but not one that would turn an event into a mere contact.
    const hides = ({ outcome }) =>
      about.correction && report.outcome === "last_contact" && ENDED.includes(outcome);
    const replaces = seen.filter((each) => !hides(each)).map(({ id }) => id);
    try {
      return (await post("outcomes", { replaces, ...report })).outcomes[0];
    } catch (failure) {
      if (failure.code !== "outcome_changed") throw failure;
    }
    const insisting = may("records") ? { ...report, correction: true } : report;
    const [change] = (await post("outcomes/preview", insisting)).changes;
    if (await mayReplace(model, change)) return store({ ...insisting, replaces: change.replaces });
  }

  async function send(report) {
    try {
      const receipt = await store(report);
      if (reload) show(await reload());
      const insist = () => send({ ...report, correction: true });
      if (!receipt) fill(said, h("p.note", "Yours was not saved. The other report stands."));
      else if (report.outcome === null) fill(said, h("p.note", "The outcome is withdrawn."));
      else fill(said, told(receipt, insist));
      saved();
    } catch (failure) {
      const [problem] = failure.problems ?? [];
      if (problem?.field === "date" && fields.includes(day))
        day.refuse(sentence(problem.message));
      else
        fill(
          said,
          failureNote(failure, () => send(report)),
        );
    }
  }

  function submit(event) {
    event.preventDefault();
    fill(said);
    if (allValid(fields)) send({ outcome: kind.read().value, date: day.read().value });
  }

  show(known);
  const form = h(
    "form.stack",
    { novalidate: true, "aria-label": labels.form, onsubmit: submit },
    hint && h("p.hint", hint),
    past,
    h(
      "div.fields",
      fields.map((each) => each.element),
    ),
    h("div.buttons", submitButton("Save the outcome"), withdraw),
    said,
  );
  return disclosure(title, form);
}

const ofRecord = ({ outcome, outcome_date: date, outcome_history: reports = [] }) => ({
  outcome,
  date,
  reports,
});

/** Only someone who can see the `record`'s outcome may replace it. `saved` hears of each change. */
export function outcomeCard(model, record, saved = () => {}) {
  const { prediction_id: id, outcome_history: reports } = record;
  const sees = Boolean(reports) && may("records");
  if (!may("outcomes"))
    return sees && reports.length > 0 && disclosure("Outcome", history(model, reports));
  const whose = record.patient ? ` for patient ${record.patient}` : "";
  return outcomeForm(model, ofRecord(record), {
    labels: { form: "Outcome", kind: "What happened", day: "Date" },
    titled: (text) => (text ? `Outcome${whose}: ${text}` : `Record the outcome${whose}`),
    about: { prediction_id: id, correction: sees },
    reload: sees && (async () => ofRecord(await call(`predictions/${id}`))),
    told: ({ status }) => h("p.note", SAID[status]),
    saved,
  });
}

const ofPatient = ({ standing, reports = [] } = {}) => ({ ...standing, reports });

function toldOfPatient({ status, predictions }, insist) {
  if (status === "superseded")
    return h(
      "div.stack",
      h("p.note", "An earlier report stands."),
      h("div.buttons", button("Replace it", insist)),
    );
  const reach = predictions
    ? `It is about ${counted(predictions, "prediction")}.`
    : "No prediction was assessed by that day, so check the date.";
  return h("p.note", `${SAID[status]} ${reach}`);
}

/** One outcome for all of a patient's predictions. Without a `model`, it can only be read. */
export function patientOutcomeCard(model, name, patient, reported, saved) {
  const known = ofPatient(reported);
  if (!model || !may("outcomes"))
    return known.reports.length > 0 && disclosure(`${name}: what happened`, history(model, known.reports));
  const query = { patient, model: name };
  return outcomeForm(model, known, {
    labels: { form: `All predictions by ${name}`, kind: "The patient's outcome", day: "Its date" },
    titled: (text) => `${name}: ${text ? `what happened (${text})` : "report what happened"}`,
    hint: "It applies to each of the patient's predictions up to its date.",
    about: query,
    reload: async () => ofPatient((await call("outcomes", { query })).outcomes[0]),
    told: toldOfPatient,
    saved,
  });
}
