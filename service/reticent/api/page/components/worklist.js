// An uploaded table's patients, to sort, filter and open.

import { failureNote } from "../lib/api.js";
import { button, csvFile, download, fill, h, section, table, warnings } from "../lib/dom.js";
import {
  accuracyText,
  answerName,
  capitalised,
  className,
  count,
  counted,
  dateText,
  dayText,
  isSeveral,
  listedClasses,
  possibleText,
  reasonName,
  sentence,
  sideOf,
  within,
} from "../lib/format.js";
import { guaranteeNote } from "./answer.js";
import { choices, field, textInput } from "./fields.js";
import { timeOf } from "./repeats.js";
import { opener, reviewPane } from "./result.js";
import { tallies } from "./validation.js";
import { hearing } from "./withdrawal.js";

const ROWS_AT_ONCE = 50;

// Whoever has no risk comes last either way, and never among the lowest.
const ORDERS = {
  "Highest risk first": (a, b) => (b.risk ?? -1) - (a.risk ?? -1),
  "Lowest risk first": (a, b) => (a.risk ?? 2) - (b.risk ?? 2),
  "As in the file": () => 0,
};

const ORDERS_OF_SEVERAL = {
  "As in the file": () => 0,
  "Surest first": (a, b) => (b.probability ?? -1) - (a.probability ?? -1),
  "Least sure first": (a, b) => (a.probability ?? -1) - (b.probability ?? -1),
};

/** Without chances, nothing has made any class less likely. */
const mayHave = ({ possible_classes: possible, reason }, label) =>
  !possible || reason === "class_withheld" || possible.includes(label);

/** The risk, or the likeliest class's chance unless validation refuted it. */
const figureOf = ({ risk_words: risk, probability, reason }) =>
  risk ?? (probability && reason !== "class_withheld" && accuracyText(probability));

const visitOf = ({ as_of: assessed, prediction_id: made, visits_used: used }) =>
  dayText(assessed ?? timeOf(made)) + (used ? `, ${counted(used, "visit")} used` : "");

/** Or nothing would say why one patient is unpredictable at a risk that rules another out. */
function groupNote({ reason, cutoffs }) {
  const groups = new Set([cutoffs?.rule_out_group, cutoffs?.rule_in_group].filter(Boolean));
  if (reason !== "below_threshold" || !groups.size) return null;
  return h("p.hint", `Stricter cut-offs, because ${[...groups].join(" and ")}`);
}

/** A cell of a row, which gives way to `instead` while the row's id is among the `withdrawn`. */
function whileCounted({ prediction_id: id }, withdrawn, content, instead) {
  const update = () => fill(cell, withdrawn.has(id) ? instead : content);
  const cell = h("div", hearing(update));
  return update();
}

function patients(model, reply, open, withdrawn) {
  const several = isSeveral(model);
  const orders = several ? ORDERS_OF_SEVERAL : ORDERS;
  const labels = [...listedClasses(model), "unpredictable"];
  const answers = labels.map((label) => [label, answerName(reply, label)]);
  const filter = field("Show", choices([["", "All answers"], ...answers]));
  const classes = model.classes.map((label) => [label, className(reply, label)]);
  const possible = field("Still possible", choices([["", "Any class"], ...classes]));
  const order = field("Order", choices(Object.keys(orders).map((name) => [name, name])));
  const search = field("Id contains", textInput({ oninput: () => show() }));
  for (const { control } of [filter, possible, order])
    control.addEventListener("change", () => show());
  const list = h("div.stack");
  const earlier = new Set(reply.reused.length < reply.patients ? reply.reused : []);

  const cells = (row) => [
    [
      opener(row.id, () => open(row.prediction_id)),
      h("p.hint", visitOf(row)),
      earlier.has(row.prediction_id) &&
        h("p.hint", `Recorded before, on ${dateText(timeOf(row.prediction_id))}`),
    ],
    [
      h(`span.pill.${sideOf(model, row.predicted_class)}`, answerName(reply, row.predicted_class)),
      row.reason && h("span.hint", ` ${reasonName(reply, row.reason)}`),
      row.warnings > 0 && h("span.tag", counted(row.warnings, "warning")),
      row.reason === "below_threshold" && several && h("p", possibleText(model, row)),
      groupNote(row),
    ],
    h(row.reason || !figureOf(row) ? "span.hint" : "strong", figureOf(row) || "None"),
  ];

  function current(row) {
    const [patient, answer, figure] = cells(row);
    return [
      patient,
      whileCounted(row, withdrawn, answer, h("span.tag", "Withdrawn")),
      whileCounted(row, withdrawn, figure),
    ];
  }

  function show(most = ROWS_AT_ONCE) {
    const [wanted, part] = [filter.read().value, search.read().value.trim().toLowerCase()];
    const kept = possible.read().value;
    const rows = reply.rows
      .filter((row) => !kept || mayHave(row, kept))
      .filter((row) => !wanted || row.predicted_class === wanted)
      .filter((row) => row.id.toLowerCase().includes(part))
      .sort(orders[order.read().value]);
    function more() {
      show(4 * most);
      list.querySelectorAll("button")[most].focus();
    }
    fill(
      list,
      rows.length
        ? table(["Patient", "Answer", several ? "Highest chance" : "Risk"], rows.slice(0, most).map(current))
        : h("p", "No patient matches."),
      rows.length > most &&
        h(
          "div.heading",
          h("p", `These are the first ${count(most)} of ${count(rows.length)}.`),
          button("Show more", more),
        ),
    );
  }

  show();
  return section(
    "Patients",
    h("div.fields.filters", filter.element, several && possible.element, order.element, search.element),
    list,
  );
}

/** It names its own version, so it stays true when the model changes. */
export function worklist(model, reply, fetchWorkbook, repeated) {
  const review = reviewPane("Choose a patient to see their full result.");
  const trouble = h("div");
  const withdrawn = new Set();
  const downloads = h(
    "div.buttons",
    button("Download for Excel", saveWorkbook),
    button("Download as CSV", () => download("predictions.csv", csvFile(reply.csv))),
  );
  const outdated = h(
    "p.note.caution",
    { hidden: true },
    "These counts include a prediction that is withdrawn. For a list to download, correct the table and choose it again.",
  );
  function heard({ prediction_id: id, withdrawn: now }) {
    if (now && reply.rows.some((row) => row.prediction_id === id)) withdrawn.add(id);
    else withdrawn.delete(id);
    [downloads.hidden, outdated.hidden] = [withdrawn.size > 0, withdrawn.size === 0];
  }
  async function saveWorkbook() {
    fill(trouble);
    await fetchWorkbook().then(
      (file) => download("predictions.xlsx", file),
      (failure) => fill(trouble, failureNote(failure, saveWorkbook)),
    );
  }
  const summary = section(
    `Predictions for ${counted(reply.patients, "row")}${within(reply)}`,
    repeated,
    !reply.rows[0].as_of && h("p", "The table gives no dates, so its rows count as today's."),
    tallies(model, reply, reply),
    h(
      "p",
      "Unpredictable means that the model cannot tell. ",
      h(
        "strong",
        isSeveral(model)
          ? "A class that is not listed as possible is less likely, but not impossible."
          : "It does not mean low risk.",
      ),
    ),
    guaranteeNote(reply.guarantee),
    warnings(reply.warnings.map(({ message }) => message)),
    downloads,
    outdated,
    trouble,
    h(
      "p.hint",
      `Model ${reply.model}, version ${reply.version}, at threshold ${reply.names.thresholds}`,
      reply.rows.some(({ cutoffs }) => cutoffs?.rule_out_group || cutoffs?.rule_in_group)
        ? ", or higher in some groups. "
        : ". ",
      `In the files, ${isSeveral(model) ? "each chance is" : "risk is a chance"} from 0 to 1.`,
    ),
  );
  return h(
    "div.columns.browse",
    hearing(heard),
    h("div.stack", summary, patients(model, reply, review.open, withdrawn)),
    review.element,
  );
}

/** The service lists only so many problems, and its message ends with how many there are. */
function moreCells(message) {
  const [said] = /These are \S+ of \S+ bad cells\.$/.exec(message) ?? [];
  return said && h("p", said);
}

export function refusal({ message, problems }) {
  const rows = problems.map((problem) => [
    capitalised(problem.location),
    sentence(problem.message),
  ]);
  return h(
    "div.note.failure",
    { role: "alert" },
    h("p", h("strong", "The table was not accepted, and nothing was recorded.")),
    rows.length
      ? table(["Where", "Problem"], rows)
      : message.split("\n").map((line) => h("p", line)),
    problems.length > 0 && moreCells(message),
    h("p", "Correct the file, or the options for reading it, and choose it again."),
  );
}
