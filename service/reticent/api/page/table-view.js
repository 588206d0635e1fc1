// A table of patients: choosing the file and its options, and sending it.

import { call, failureNote } from "./api.js";
import { button, download, h } from "./dom.js";
import { allValid, field, submitButton, textInput, thresholdFields } from "./fields.js";
import { resultPane } from "./result.js";
import { refusal, summary } from "./table-result.js";

const PATIENCE_MS = 30 * 60_000; // a transductive model refits for every row

function emptyTable(model) {
  const names = model.features
    .map(({ name }) => name)
    .filter((name) => !model.unused.includes(name));
  const cells = [...new Set(["id", ...names])].map((name) => `"${name.replaceAll('"', '""')}"`);
  download("patients.csv", `\ufeff${cells.join(",")}\n`);
}

export function tableView(model) {
  const pane = resultPane("Predictions", "Choose a table with a row for each patient.");
  const file = field("Table of patients", h("input", { type: "file" }), {
    hint: "CSV, Excel, OpenDocument, SPSS, Stata, SAS, Parquet, ARFF or LIBSVM.",
    parse: (name) => (name ? { value: name } : { error: "Choose a file." }),
  });
  const thresholds = thresholdFields(model);
  const marks = [
    ["", "Work it out"],
    [".", "Point (1.5)"],
    [",", "Comma (1,5)"],
  ];
  const options = {
    id: field("Id column", textInput(), { hint: "Only if it has an unusual name." }),
    sheet: field("Sheet", textInput(), { hint: "Only if a workbook has several that fit." }),
    encoding: field("Encoding", textInput(), { hint: "Only if asked for, such as cp1251." }),
    decimal: field(
      "Decimal mark",
      h(
        "select",
        marks.map(([value, text]) => h("option", { value }, text)),
      ),
    ),
  };

  async function submit(event) {
    event?.preventDefault();
    if (pane.isBusy() || !allValid([file, ...thresholds.fields])) return;
    const wanted = pane.begin("Reading the table…");
    const [chosen] = file.control.files;
    const query = {
      model: model.name,
      threshold: thresholds.query(),
      horizon: model.horizon,
      // Only the ending: a file's name may hold a patient's.
      filename: `table${chosen.name.match(/(\.[a-z0-9]+)?(\.gz)?$/i)[0]}`,
      ...Object.fromEntries(
        Object.entries(options).map(([name, each]) => [name, each.read().value.trim()]),
      ),
    };
    const body = await chosen.arrayBuffer().catch(() => null);
    if (!body) {
      file.set(null);
      file.complain("The file has changed or moved. Choose it again.");
      return pane.outdate("Choose the file again.");
    }
    try {
      const signal = AbortSignal.timeout(PATIENCE_MS);
      const reply = await call("predict/table", { method: "POST", query, body, signal });
      if (wanted()) pane.show(summary(model, reply));
    } catch (failure) {
      if (wanted())
        pane.show(
          failure.code === "invalid_table" ? refusal(failure) : failureNote(failure, submit),
        );
    }
  }

  const oninput = () =>
    pane.outdate("The file or the options have changed. Choose Predict for all rows.");
  const form = h(
    "form.card",
    { novalidate: true, "aria-label": "Table", oninput, onsubmit: submit },
    h(
      "div.heading",
      h("h2", "Table"),
      button("Download an empty table", () => emptyTable(model)),
    ),
    h(
      "p",
      "The header names the model's features. An empty cell is a missing value. Every row's prediction is recorded.",
    ),
    file.element,
    h(
      "div.fields",
      thresholds.fields.map((each) => each.element),
      Object.values(options).map((each) => each.element),
    ),
    h("div.actions", submitButton("Predict for all rows")),
  );
  return { element: h("div.columns", form, pane.element) };
}
