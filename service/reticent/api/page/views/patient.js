// One patient: the form, and its answer beside it.

import { answerSheet } from "../components/answer.js";
import { outcomeCard } from "../components/outcome-form.js";
import { patientForm } from "../components/patient-form.js";
import { resultPane } from "../components/result.js";
import { withdrawable } from "../components/withdrawal.js";
import { failureNote, sender } from "../lib/api.js";
import { h } from "../lib/dom.js";

/** `renew` reloads the model if the service has moved to another version. */
export function patientView(model, renew) {
  const pane = resultPane("Answer", "Enter what is known of the patient, then choose Predict.");
  const changed = () => pane.outdate("The inputs have changed. Choose Predict for a new answer.");
  const form = patientForm(model, { changed, submitted });

  async function submitted() {
    if (pane.isBusy()) return;
    const wanted = pane.begin("Asking the model…");
    const extras = { details: true, explain: true, words: true, suggest: model.blends };
    const json = { ...form.request(), ...extras };
    try {
      const reply = await sender([model.version, form.occasion(), json])("predict", { json });
      if (!wanted()) return;
      // This form's units and figures are those of its own version.
      if (reply.version !== model.version) {
        pane.outdate("The model has changed. Choose Predict for a new answer.");
        return renew();
      }
      const [{ id, ...sent }] = json.patients;
      const [{ prediction_id: made }] = reply.predictions;
      const record = { ...sent, prediction_id: made, patient: id, time: timeOf(made) };
      const sheet = answerSheet(model, reply, record);
      pane.show(withdrawable(record, sheet, [sheet, !sent.example && outcomeCard(model, record)]));
    } catch (failure) {
      if (!wanted()) return;
      if (form.complain(failure.problems ?? [])) pane.outdate("Correct the marked values.");
      else pane.show(failureNote(failure, submitted));
      if (failure.status === 422) renew();
    }
  }

  return { element: h("div.columns.entry", form.element, pane.element), form };
}

/** A prediction's id starts with its time, in milliseconds. */
const timeOf = (id) => parseInt(id.replace("-", "").slice(0, 12), 16);
