// The predictions whose outcomes are due, and uploading a table of outcomes.

import { uploadForm } from "../components/outcome-upload.js";
import { opener, reviewPane } from "../components/result.js";
import { call, failureNote, fetched, lacking, may } from "../lib/api.js";
import { button, download, fill, h, section, table } from "../lib/dom.js";
import { counted, dayText, sideOf, within } from "../lib/format.js";

const LISTED = 100;

function dueList(model, { predictions: due, next }, open) {
  if (!due.length) return h("p", "No outcome is due and missing.");
  const trouble = h("div");
  const save = () =>
    call("outcomes/sheet", { query: { model: model.name }, file: true }).then(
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
