// What came of an uploaded table: a summary and the download, or why it was refused.

import { guaranteeNote } from "./answer.js";
import { download, h, section, table, warnings } from "./dom.js";
import { count, counted } from "./numbers.js";
import { tallies } from "./tallies.js";
import { capitalised, sentence, thresholdWords, within } from "./words.js";

export function summary(model, reply) {
  const messages = reply.warnings.map(({ message }) => message);
  if (reply.warned) {
    messages.push(
      `Rows with warnings of their own: ${count(reply.warned)}. Read the warnings column.`,
    );
  }
  const save = () => download("predictions.csv", reply.csv);
  return section(
    `Predictions for ${counted(reply.patients, "row")}${within(reply)}`,
    tallies(model, reply, reply),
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
      `Model ${reply.model}, version ${reply.version}, at threshold ${thresholdWords(model, reply)}. `,
      "In the file, risk is a chance from 0 to 1, and a higher uncertainty_estimate is surer.",
    ),
  );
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
    rows.length ? table(["Where", "Problem"], rows) : h("p", message),
    h("p", "Correct the file, or the options for reading it, and choose it again."),
  );
}
