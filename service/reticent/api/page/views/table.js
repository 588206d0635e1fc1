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
import { repeatedRows } from "../components/repeats.js";
import { tableQuestions } from "../components/table-questions.js";
import { refusal, worklist } from "../components/worklist.js";
import { call, failureNote, onceOnly } from "../lib/api.js";
import { button, csvFile, download, fill, h } from "../lib/dom.js";

const PATIENCE_MS = 30 * 60_000; // a transductive model refits for every row
const WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";

function emptyTable(model) {
  const names = model.features
    .map(({ name }) => name)
    .filter((name) => !model.unused.includes(name));
  const header = new Set(["id", "as_of", ...names]);
  const cells = [...header].map((name) => `"${name.replaceAll('"', '""')}"`);
  download("patients.csv", csvFile(`${cells.join(",")}\r\n`));
}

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
    date: field("Date column", textInput(), { hint: "Only if it has an unusual name." }),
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
  // They are about one file, and would misread the next.
  let [questions, answers] = [tableQuestions([]), {}];
  file.control.addEventListener("change", () => {
    [questions, answers] = [tableQuestions([]), {}];
    fill(said);
  });

  /** The service records only new rows, unless `again` holds the headers of a second assessment. */
  async function upload(table, again) {
    const send = (query, more) =>
      call("predict/table", {
        method: "POST",
        query: { ...table.query, ...query },
        body: table.body,
        signal: AbortSignal.timeout(PATIENCE_MS),
        ...more,
      });
    const reply = await send({ record: again ? "all" : "new" }, { headers: again });
    const workbook = () =>
      send(
        { version: reply.version, record: "none" },
        { file: true, headers: { Accept: WORKBOOK } },
      );
    const repeated = repeatedRows(reply, () => attempt(table, onceOnly()));
    fill(list, worklist(model, reply, workbook, repeated)).focus();
  }

  async function attempt(table, again) {
    if (busy) return;
    busy = true;
    fill(list);
    fill(said, h("p.note", "Reading the table…"));
    try {
      await upload(table, again);
      questions = tableQuestions([]);
      fill(said);
    } catch (failure) {
      if (failure.code === "invalid_table") showRefusal(failure);
      else fill(said, failureNote(failure, again ? () => attempt(table, again) : submit));
    } finally {
      busy = false;
    }
  }

  function showRefusal({ message, problems }) {
    const faults = problems.filter(({ option }) => !option);
    questions = tableQuestions(problems);
    const isFaulty = faults.length > 0 || !questions.element;
    more.open ||= isFaulty;
    fill(said, isFaulty && refusal({ message, problems: faults }), questions.element);
    if (!isFaulty) questions.focus();
  }

  async function submit(event) {
    event?.preventDefault();
    const given = allValid([file, ...thresholds.fields]) && questions.answers();
    const { body, filename } = (given && (await readFile(file))) || {};
    if (!body) return;
    Object.assign(answers, given);
    const typed = Object.entries(options).map(([name, each]) => [name, each.read().value.trim()]);
    const query = {
      model: model.name,
      threshold: thresholds.query(),
      horizon: model.horizon,
      filename,
      history: history?.read().value,
      ...answers,
      ...Object.fromEntries(typed.filter(([, text]) => text)),
    };
    await attempt({ query, body });
  }

  const form = h(
    "form.card",
    { novalidate: true, "aria-label": "Table", onsubmit: submit },
    h(
      "div.heading",
      h("h2", "Table"),
      button("Download an empty table", () => emptyTable(model)),
    ),
    h(
      "p",
      "The header names the model's features, and an empty cell is a missing value. Each row is recorded once, under its id and the date in as_of. A table without dates counts as today's.",
    ),
    h(
      "div.fields.upload",
      file.element,
      history?.element,
      thresholds.fields.map((each) => each.element),
    ),
    more,
    said,
    h("div.buttons", submitButton("Predict for all rows")),
  );
  return { element: h("div.stack", form, list), list };
}
