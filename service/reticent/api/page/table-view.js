// A table of patients: upload it, read a summary, download the predictions.

import { guaranteeNote } from "./answer.js";
import { call, failureNote } from "./api.js";
import { button, h, section, table, warnings } from "./dom.js";
import { allValid, field, textInput, thresholdField } from "./fields.js";
import { count, counted, thresholdText } from "./numbers.js";
import { resultPane } from "./result.js";
import { tallies } from "./tallies.js";
import { capitalised, sentence } from "./words.js";

const PATIENCE_MS = 30 * 60_000; // a transductive model refits for every row

function download(name, text) {
  const address = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  h("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

function emptyTable(model) {
  const names = model.features
    .map(({ name }) => name)
    .filter((name) => !model.unused.includes(name));
  const cells = [...new Set(["id", ...names])].map((name) => `"${name.replaceAll('"', '""')}"`);
  download("patients.csv", `\ufeff${cells.join(",")}\n`);
}

function summary(model, reply) {
  const messages = reply.warnings.map(({ message }) => message);
  if (reply.warned) {
    messages.push(
      `Rows with warnings of their own: ${count(reply.warned)}. Read the warnings column.`,
    );
  }
  const save = () => download("predictions.csv", reply.csv);
  return section(
    `Predictions for ${counted(reply.patients, "row")}`,
    tallies(model, reply),
    h(
      "p",
      "Unpredictable means that the model cannot tell. ",
      h("strong", "It does not mean low risk."),
    ),
    guaranteeNote(reply.guarantee),
    warnings(messages),
    h(
      "div.buttons",
      h("button.primary", { type: "button", onclick: save }, "Download predictions"),
    ),
    h(
      "p.hint",
      `Model ${reply.model}, version ${reply.version}, at threshold ${thresholdText(reply.threshold)}. `,
      "In the file, risk is a chance from 0 to 1, and a higher uncertainty_estimate is surer.",
    ),
  );
}

function refusal({ message, problems }) {
  const rows = problems.map((problem) => [
    capitalised(problem.location),
    sentence(problem.message),
  ]);
  return h(
    "div.note.failure",
    { role: "alert" },
    h("p", h("strong", "The table was not accepted, and nothing was recorded.")),
    rows.length ? table(["Where", "Problem"], rows) : h("p", message),
    h("p", "Correct the file and choose it again."),
  );
}

export function tableView(model) {
  const pane = resultPane("Predictions", "Choose a table with a row for each patient.");
  const file = field("Table of patients", h("input", { type: "file" }), {
    hint: "CSV, TSV, Excel (xlsx), Parquet, ARFF or LIBSVM, with or without gzip.",
    parse: (name) => (name ? { value: name } : { error: "Choose a file." }),
  });
  const threshold = thresholdField(model);
  const marks = [
    ["", "Work it out"],
    [".", "Point (1.5)"],
    [",", "Comma (1,5)"],
  ];
  const options = {
    id: field("Id column", textInput(), { hint: "If it is not the model's own, or id." }),
    sheet: field("Sheet", textInput(), { hint: "If a workbook has several that fit." }),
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
    if (pane.isBusy() || !allValid([file, threshold])) return;
    const wanted = pane.begin("Reading the table…");
    const [chosen] = file.control.files;
    const query = {
      model: model.name,
      threshold: threshold.read().value,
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
      threshold.element,
      Object.values(options).map((each) => each.element),
    ),
    h("div.actions", h("button.primary", "Predict for all rows")),
  );
  return { element: h("div.columns", form, pane.element) };
}
