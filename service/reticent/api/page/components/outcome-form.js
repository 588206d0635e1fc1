// Recording, correcting or withdrawing what happened to one prediction's patient.

import { call, failureNote, may } from "../lib/api.js";
import { button, disclosure, fill, h } from "../lib/dom.js";
import {
  capitalised,
  className,
  dateText,
  hasDatedOutcomes,
  listedClasses,
  outcomeText,
  sentence,
} from "../lib/format.js";
import { allValid, choices, field, submitButton } from "./fields.js";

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

function history(reports) {
  const line = ({ outcome, date, time, caller }) =>
    h(
      "li",
      outcome === null ? "Withdrawn" : outcomeText(outcome, date),
      h("span.hint", ` by ${caller}, ${dateText(time)}`),
    );
  return (
    reports.length > 0 && h("ol.tests", { "aria-label": "Outcomes reported" }, reports.map(line))
  );
}

/** Only someone who can see the `record`'s outcome may replace it. `saved` hears of each change. */
export function outcomeCard(model, record, saved = () => {}) {
  const { prediction_id: id, outcome_history: reports } = record;
  const sees = Boolean(reports) && may("records");
  if (!may("outcomes"))
    return sees && reports.length > 0 && disclosure("Outcome", history(reports));
  const needed = (message) => (value) => (value ? { value } : { error: message });
  const kind = field("What happened", choices([["", "Choose"], ...kinds(model)]), {
    parse: needed("Choose one."),
  });
  const day = field("Date", h("input", { type: "date" }), { parse: needed("Enter the day.") });
  const fields = hasDatedOutcomes(model) ? [kind, day] : [kind];
  const [title, past, said] = [h("span"), h("div"), h("div", { "aria-live": "polite" })];
  const withdraw = button("Withdraw the outcome", () => send({ outcome: null }));

  function showHistory({ outcome, outcome_date: date, outcome_history: all = [] }) {
    const whose = record.patient ? ` for patient ${record.patient}` : "";
    fill(
      title,
      outcome ? `Outcome${whose}: ${outcomeText(outcome, date)}` : `Record the outcome${whose}`,
    );
    fill(past, history(all));
    withdraw.hidden = !outcome;
  }

  async function send(report) {
    try {
      const outcomes = [{ prediction_id: id, correction: sees, ...report }];
      const [{ status }] = (await call("outcomes", { json: { outcomes } })).outcomes;
      if (sees) showHistory(await call(`predictions/${id}`));
      fill(said, h("p.note", report.outcome === null ? "The outcome is withdrawn." : SAID[status]));
      saved();
    } catch (failure) {
      const [problem] = failure.problems ?? [];
      if (problem?.field === "date") day.complain(sentence(problem.message));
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

  showHistory(record);
  const form = h(
    "form.stack",
    { novalidate: true, "aria-label": "Outcome", onsubmit: submit },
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
