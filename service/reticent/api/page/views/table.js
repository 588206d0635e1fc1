// A table of patients: choosing the file and its options, and sending it.

import {
  allValid,
  choices,
  field,
  fileField,
  readFile,
  submitButton,
  textInput,
  thresholdFields,
} from "../components/fields.js";
import { refusal, worklist } from "../components/worklist.js";
import { failureNote, sender } from "../lib/api.js";
import { button, csvFile, download, fill, h } from "../lib/dom.js";

const PATIENCE_MS = 30 * 60_000; // a transductive model refits for every row
const WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";

function emptyTable(model, isDated) {
  const names = model.features
    .map(({ name }) => name)
    .filter((name) => !model.unused.includes(name));
  const keys = isDated ? ["id", "as_of"] : ["id"];
  const cells = [...new Set([...keys, ...names])].map((name) => `"${name.replaceAll('"', '""')}"`);
  download("patients.csv", csvFile(`${cells.join(",")}\r\n`));
}

/** Only to tell one file from another. The service compares them in full. */
const checksum = (body) =>
  new Uint8Array(body).reduce((sum, byte) => Math.imul(sum ^ byte, 16777619), 1);

/** `list` outlasts a version or a horizon, so that an upload that is under way still arrives. */
export function tableView(model, list = h("div", { tabindex: -1 })) {
  const said = h("div", { "aria-live": "polite" });
  const file = fileField(
    "Table of patients",
    "CSV, Excel, OpenDocument, SPSS, Stata, SAS, Parquet, ARFF or LIBSVM.",
  );
  const thresholds = thresholdFields(model);
  const history =
    model.history &&
    field(
      "History of earlier visits",
      choices([
        ["", "Not known: each row stands alone"],
        ["true", "The table holds each patient's visits"],
      ]),
      { hint: "Each visit needs an id and a date, and a patient's earliest counts as their first." },
    );
  const options = {
    id: field("Id column", textInput(), { hint: "Only if it has an unusual name." }),
    sheet: field("Sheet", textInput(), { hint: "Only if a workbook has several that fit." }),
    encoding: field("Encoding", textInput(), { hint: "Only if asked for, such as cp1251." }),
    decimal: field(
      "Decimal mark",
      choices([
        ["", "Work it out"],
        [".", "Point (1.5)"],
        [",", "Comma (1,5)"],
      ]),
    ),
  };
  const more = h(
    "details",
    h("summary", "Options for reading the file"),
    h(
      "div.fields",
      Object.values(options).map((each) => each.element),
    ),
  );
  let busy = false;

  async function upload() {
    const { body, filename } = (await readFile(file)) ?? {};
    if (!body) return;
    const reading = Object.entries(options).map(([name, each]) => [name, each.read().value.trim()]);
    const query = {
      model: model.name,
      threshold: thresholds.query(),
      horizon: model.horizon,
      filename,
      history: history?.read().value,
      ...Object.fromEntries(reading),
    };
    const once = sender([model.version, query, body.byteLength, checksum(body)]);
    const send = (more) =>
      once("predict/table", {
        method: "POST",
        query,
        body,
        signal: AbortSignal.timeout(PATIENCE_MS),
        ...more,
      });
    const reply = await send();
    fill(
      list,
      worklist(model, reply, () => send({ file: true, headers: { Accept: WORKBOOK } })),
    ).focus();
  }

  async function submit(event) {
    event?.preventDefault();
    if (busy || !allValid([file, ...thresholds.fields])) return;
    busy = true;
    fill(list);
    fill(said, h("p.note", "Reading the table…"));
    try {
      await upload();
      fill(said);
    } catch (failure) {
      more.open ||= failure.code === "invalid_table";
      fill(
        said,
        failure.code === "invalid_table" ? refusal(failure) : failureNote(failure, submit),
      );
    } finally {
      busy = false;
    }
  }

  const form = h(
    "form.card",
    { novalidate: true, "aria-label": "Table", onsubmit: submit },
    h(
      "div.heading",
      h("h2", "Table"),
      button("Download an empty table", () => emptyTable(model, history?.read().value)),
    ),
    h(
      "p",
      "The header names the model's features. An empty cell is a missing value. Every row's prediction is recorded.",
    ),
    h(
      "div.fields.upload",
      file.element,
      history?.element,
      thresholds.fields.map((each) => each.element),
    ),
    more,
    h("div.buttons", submitButton("Predict for all rows")),
    said,
  );
  return { element: h("div.stack", form, list), list };
}
