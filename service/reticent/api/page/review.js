// A recorded prediction, opened again as its own version explains it.

import { answerSheet } from "./answer.js";
import { call, failureNote, modelPath } from "./api.js";
import { h, section, terms } from "./dom.js";
import { riskPercent } from "./numbers.js";
import { outcomeCard } from "./outcome-form.js";
import { resultPane } from "./result.js";
import { dateText, within } from "./words.js";

export const loadModel = (name, query) => call(modelPath(name), { query });

function bareRecord({
  patient,
  time,
  model,
  version,
  result,
  positive_class: positive,
  ...record
}) {
  return section(
    "As it was recorded",
    h("p", "The version that made this prediction cannot be loaded, so it cannot be explained."),
    terms([
      ["Patient", patient],
      ["Made", dateText(time)],
      ["Answer", result.predicted_class + (result.reason ? ", which does not mean low risk" : "")],
      [
        `Risk of ${positive}${within(record)}`,
        !result.reason && result.risk && riskPercent(result.risk.probability),
      ],
      ["Model", `${model}, version ${version}`],
    ]),
  );
}

/** Return a pane, and what opens a prediction in it. `saved` hears of a change to an outcome. */
export function reviewPane(invitation, saved) {
  const pane = resultPane("Prediction", invitation);

  async function open(id, { toRecord = false } = {}) {
    const wanted = pane.begin("Opening the prediction…");
    try {
      const { record, reply } = await call(`predictions/${encodeURIComponent(id)}/review`);
      const query = reply ? { version: record.version, horizon: record.horizon } : {};
      const model = await loadModel(record.model, query).catch((failure) => {
        if (reply) throw failure;
      });
      if (!wanted()) return;
      const sheet = reply ? answerSheet(model, reply, record) : bareRecord(record);
      const outcome = model && !record.example && outcomeCard(model, record, saved);
      if (outcome && toRecord) outcome.open = true;
      const chosen = document.getElementById("models").value;
      const other =
        record.model !== chosen &&
        h("p.note", `This prediction is by the model ${record.model}, not ${chosen}.`);
      pane.show(other, toRecord ? [outcome, sheet] : [sheet, outcome]);
      return record;
    } catch (failure) {
      if (wanted()) pane.show(failureNote(failure, () => open(id, { toRecord })));
    }
  }

  return { element: pane.element, open, close: () => pane.outdate(invitation) };
}

/** The button in a list that opens one row's prediction, and marks that row. */
export function opener(label, open) {
  function onclick({ currentTarget: own }) {
    for (const other of own.closest("table").querySelectorAll("[aria-current]"))
      other.ariaCurrent = null;
    own.ariaCurrent = "true";
    open();
  }
  return h("button.link", { type: "button", onclick }, label);
}
