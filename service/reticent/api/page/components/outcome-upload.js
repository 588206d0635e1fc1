// Uploading a table of outcomes: first what it would change, and then just that.

import { call, failureNote, lacking, may } from "../lib/api.js";
import { ask, button, disclosure, fill, h, table, warnings } from "../lib/dom.js";
import { className, count, counted, hasDatedOutcomes } from "../lib/format.js";
import { allValid, field, fileField, readFile, submitButton, textInput } from "./fields.js";
import { reportLine, saidText } from "./outcome-form.js";
import { refusal } from "./worklist.js";

const AT_ONCE = 100;
const CORRECTS = "This file corrects earlier reports";
const GROUPS = {
  corrected: "Would replace what is on record",
  superseded: "Would be left out",
  recorded: "New",
  unchanged: "Unchanged",
};

function changeRow(model, { row, patient, standing, replaces, ...said }) {
  const unseen = replaces.length ? "Not shown to you" : "Nothing";
  return [
    [patient ?? "No id shown", h("span.hint", ` row ${row}`)],
    standing.length ? standing.map((report) => h("div", reportLine(model, report))) : unseen,
    saidText(model, said),
  ];
}

function changeList(model, changes) {
  const element = h("div.stack.changes");
  function show(most) {
    const rows = changes.slice(0, most).map((change) => changeRow(model, change));
    fill(
      element,
      table(["Patient", "On record", "In the file"], rows),
      changes.length > most &&
        h("div", button(`Show all ${count(changes.length)}`, () => show(Infinity))),
    );
  }
  show(AT_ONCE);
  return element;
}

function groups(model, changes) {
  const why = `These tell less than the report that stands, or were corrected once before. If the file is right, tick “${CORRECTS}”.`;
  return Object.entries(GROUPS).map(([status, title]) => {
    const some = changes.filter((change) => change.status === status);
    if (!some.length) return null;
    const group = disclosure(
      `${title}: ${count(some.length)}`,
      status === "superseded" && h("p.hint", why),
      changeList(model, some),
    );
    group.open = status === "corrected" || status === "superseded";
    return group;
  });
}

function summary({ statuses: { recorded, corrected, unchanged, superseded }, empty }, replaced) {
  const left = superseded ? ` ${count(superseded)} left out,` : "";
  return `${count(recorded)} new, ${count(corrected)} ${replaced},${left} ${count(unchanged)} unchanged, ${count(empty)} without an outcome.`;
}

const notices = (reply) => warnings(reply.warnings.map(({ message }) => message));

const mayReplace = (number) =>
  ask({
    title: `Replace ${counted(number, "outcome")}?`,
    text: "Monitoring will go by the file. The earlier reports stay in each patient's history.",
    yes: "Replace and save",
    no: "Go back",
  });

/** What to type for an outcome, and what that means if the model has words for it. */
function toType(model, word) {
  const meaning = className(model, word);
  return [h("code", word), meaning !== word && ` (${meaning})`];
}

function instructions(model) {
  const isDated = hasDatedOutcomes(model);
  const words = isDated ? ["event", "competing", "last_contact"] : model.classes;
  return h(
    "p",
    "Download the list, and choose in its column ",
    h("code", "outcome"),
    " one of: ",
    words.map((word, n) => [n > 0 && ", ", isDated ? h("code", word) : toType(model, word)]),
    ".",
    isDated && [" Put the day in ", h("code", "outcome_date"), "."],
    " To take a wrong outcome away, choose remove. A table of your own may have a column ",
    h("code", "patient"),
    " in place of ",
    h("code", "prediction_id"),
    ".",
  );
}

/** `saved` hears when outcomes have been stored. */
export function uploadForm(model, saved) {
  const [said, details] = [h("div.stack", { "aria-live": "polite" }), h("div.stack")];
  const file = fileField("Table of outcomes", "You will see what it changes before it is saved.");
  const format = field("Date format", textInput(), {
    hint: "Only if asked for, such as %d/%m/%Y.",
  });
  const sheet = field("Sheet", textInput(), { hint: "Only if a workbook has several that fit." });
  const encoding = field("Encoding", textInput(), { hint: "Only if asked for, such as cp1251." });
  const more = h(
    "details",
    h("summary", "Options for reading the file"),
    h("div.fields", sheet.element, encoding.element),
  );
  const corrects = h("input", { type: "checkbox", onchange: () => file.control.value && check() });
  let turn = 0;

  /** Take away what is shown. The function returned says whether nothing has done so since. */
  function begin(text) {
    const mine = ++turn;
    fill(said, text && h("p.note", text));
    fill(details);
    return () => mine === turn;
  }

  const trouble = (failure, retry) =>
    failure.code === "invalid_table" ? refusal(failure) : failureNote(failure, retry);

  async function check(event) {
    event?.preventDefault();
    const wanted = begin();
    const { body, filename } = (allValid([file]) && (await readFile(file))) || {};
    if (!body || !wanted()) return;
    const query = { filename, model: model.name, correction: corrects.checked };
    for (const [name, option] of Object.entries({ date_format: format, sheet, encoding }))
      query[name] = option.read().value.trim();
    await preview({ method: "POST", query, body });
  }

  async function preview(upload, caution) {
    const wanted = begin("Reading the table…");
    try {
      const shown = await call("outcomes/table/preview", upload);
      if (!wanted()) return;
      const changed = shown.statuses.recorded + shown.statuses.corrected;
      const lead = changed ? "Nothing is saved yet." : "This file changes nothing.";
      fill(
        said,
        caution && h("p.note.caution", caution),
        h("p.note", h("strong", lead), ` ${summary(shown, "to replace")}`),
        notices(shown),
      );
      const onclick = () => save(upload, shown);
      const label = `Save ${counted(changed, "outcome")}`;
      fill(
        details,
        groups(model, shown.changes),
        changed > 0 && h("div.buttons", h("button.primary", { type: "button", onclick }, label)),
      );
    } catch (failure) {
      more.open ||= failure.code === "invalid_table";
      if (wanted()) fill(said, trouble(failure, check));
    }
  }

  async function save(upload, { statuses, confirm }) {
    if (statuses.corrected && !(await mayReplace(statuses.corrected))) return;
    const wanted = begin("Saving…");
    try {
      const done = await call("outcomes/table", { ...upload, query: { ...upload.query, confirm } });
      saved();
      if (!wanted()) return;
      corrects.checked = false; // or next month's file would replace reports too
      file.set(null);
      file.control.focus();
      fill(said, h("p.note", h("strong", "Saved."), ` ${summary(done, "replaced")}`), notices(done));
    } catch (failure) {
      if (!wanted()) return;
      if (failure.code !== "outcome_changed") fill(said, trouble(failure, check));
      else await preview(upload, "Someone has reported an outcome meanwhile. Check the changes again.");
    }
  }

  for (const { control } of [file, format, sheet, encoding]) control.addEventListener("input", () => begin());
  return h(
    "form.card",
    { novalidate: true, "aria-label": "Upload outcomes", onsubmit: check },
    h("h2", "Upload outcomes"),
    may("outcomes")
      ? [
          instructions(model),
          file.element,
          format.element,
          more,
          h("div.kinds", h("label", corrects, CORRECTS)),
          h("div.buttons", submitButton("Check the file")),
          said,
          details,
        ]
      : lacking("Reporting outcomes", "outcomes"),
  );
}
