// The predictions whose outcomes are due, and uploading a table of outcomes.

import {
  allValid,
  field,
  fileField,
  readFile,
  submitButton,
  textInput,
} from "../components/fields.js";
import { opener, reviewPane } from "../components/result.js";
import { refusal } from "../components/worklist.js";
import { call, failureNote, fetched, lacking, may } from "../lib/api.js";
import { button, download, fill, h, section, table, warnings } from "../lib/dom.js";
import { count, counted, dayText, hasDatedOutcomes, sideOf, within } from "../lib/format.js";

const LISTED = 100;

function dueList(model, { predictions: due, next }, open) {
  if (!due.length) return h("p", "No outcome is due and missing.");
  const trouble = h("div");
  const save = () =>
    call("predictions.xlsx", { query: { model: model.name, due: true }, file: true }).then(
      (file) => download("outcomes-due.xlsx", file),
      (failure) => fill(trouble, failureNote(failure, save)),
    );
  const row = ({ prediction_id: id, patient, as_of: assessed, result, wording, ...record }) => [
    opener(patient ?? "No id", () => open(id, { toRecord: true })),
    dayText(assessed),
    [
      h(`span.pill.${sideOf(model, result.predicted_class)}`, wording.answer),
      h("span.hint", within(record)),
    ],
  ];
  return [
    h(
      "div.heading",
      h(
        "p",
        next
          ? `These are the oldest ${LISTED}.`
          : `${counted(due.length, "prediction")} to follow up.`,
      ),
      button("Download the list", save),
    ),
    trouble,
    table(["Patient", "Assessed", "Answer"], due.map(row)),
  ];
}

function receipt({
  statuses: { recorded, corrected, unchanged, superseded },
  empty,
  warnings: notices,
}) {
  const stale = `${counted(superseded, "outcome")} did not replace an earlier report. To replace one, open it under Look up.`;
  return [
    h(
      "p.note",
      `${count(recorded)} recorded, ${count(corrected)} corrected, ${count(unchanged)} unchanged, ${count(empty)} without an outcome.`,
    ),
    warnings([...(superseded ? [stale] : []), ...notices.map(({ message }) => message)]),
  ];
}

function uploadForm(model, saved) {
  const said = h("div.stack", { "aria-live": "polite" });
  const file = fileField(
    "Table of outcomes",
    "Rows without an outcome are skipped. Repeats are harmless.",
  );
  const format = field("Date format", textInput(), {
    hint: "Only if asked for, such as %d/%m/%Y.",
  });

  async function submit(event) {
    event?.preventDefault();
    const { body, filename } = (allValid([file]) && (await readFile(file))) || {};
    if (!body) return;
    fill(said, h("p.note", "Reading the table…"));
    try {
      const query = { filename, model: model.name, date_format: format.read().value.trim() };
      fill(said, receipt(await call("outcomes/table", { method: "POST", query, body })));
      saved();
    } catch (failure) {
      fill(
        said,
        failure.code === "invalid_table" ? refusal(failure) : failureNote(failure, submit),
      );
    }
  }

  const isDated = hasDatedOutcomes(model);
  const words = isDated ? ["event", "competing", "last_contact"] : model.classes;
  return h(
    "form.card",
    { novalidate: true, "aria-label": "Upload outcomes", onsubmit: submit },
    h("h2", "Upload outcomes"),
    may("outcomes")
      ? [
          h(
            "p",
            "Download the list, and write in its column ",
            h("code", "outcome"),
            ` one of: ${words.join(", ")}.`,
            isDated && [" Put the day in ", h("code", "outcome_date"), "."],
            " A table of your own may have a column ",
            h("code", "patient"),
            " in place of ",
            h("code", "prediction_id"),
            ".",
          ),
          file.element,
          isDated && format.element,
          h("div.buttons", submitButton("Upload the outcomes")),
          said,
        ]
      : lacking("Reporting outcomes", "outcomes"),
  );
}

export function outcomesView(model) {
  const review = reviewPane("Choose a patient to record what happened.", () => due.load());
  const due = fetched(async (isNew) => {
    if (!may("records")) return lacking("Listing predictions", "records");
    const page = await call("predictions", {
      query: { model: model.name, due: true, words: true, limit: LISTED },
    });
    return isNew(page) && dueList(model, page, review.open);
  });
  const lead =
    "An outcome is due once the prediction's horizon has passed, with time for reporting.";
  const list = section(
    "Outcomes that are due",
    model.horizons.length > 0 && h("p.hint", lead),
    due.element,
  );
  return {
    element: h(
      "div.columns.browse",
      h("div.stack", list, uploadForm(model, due.load)),
      review.element,
    ),
    opened: due.load,
  };
}
