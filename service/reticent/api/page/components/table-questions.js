// What the service could not tell about a table, as questions for whoever uploaded it.

import { h } from "../lib/dom.js";
import { allValid, choices, field } from "./fields.js";

const ORDERS = {
  dmy: "Day first: 01/02 is 1 February",
  mdy: "Month first: 01/02 is 2 January",
  ymd: "Year first: 24/01/02 is in 2024",
};

const columnOr = (option, names, none) => [
  ...names.map((name) => [name, { [option]: name }]),
  [none, { [`no_${option}`]: true }],
];

/** For each of the upload's options: the question, and each answer with the query that gives it. */
const QUESTIONS = {
  id: ({ choices: names }) => [
    "Which column names the patients?",
    columnOr("id", names, "None: record without ids"),
  ],
  date: ({ choices: names }) => [
    "Which column dates the assessments?",
    columnOr("date", names, "None: all were made today"),
  ],
  date_order: ({ choices: orders, location }) => [
    `How are the dates written, as in ${location}?`,
    orders.map((order) => [ORDERS[order], { date_order: order }]),
  ],
};

function question(problem) {
  const [label, answers] = QUESTIONS[problem.option](problem);
  const control = choices([["", "Choose…"], ...answers.map(([text], n) => [String(n), text])]);
  const parse = (n) => (n ? { value: answers[n][1] } : { error: "Choose an answer." });
  return field(label, control, { parse });
}

/** `answers` gives the options that were chosen, or null after marking an open question. */
export function tableQuestions(problems) {
  const fields = problems.filter(({ option }) => option).map(question);
  return {
    element:
      fields.length > 0 &&
      h(
        "div.note.caution.stack.questions",
        { role: "group", "aria-label": "Questions about the table" },
        h("p", h("strong", "Nothing has been recorded yet."), " Answer, and then predict again."),
        h(
          "div.fields.upload",
          fields.map((each) => each.element),
        ),
      ),
    focus: () => fields[0]?.control.focus(),
    answers: () =>
      allValid(fields) ? Object.assign({}, ...fields.map((each) => each.read().value)) : null,
  };
}
