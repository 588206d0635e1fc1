// One patient: the form, and its answer beside it.

import { answerSheet } from "../components/answer.js";
import { outcomeCard } from "../components/outcome-form.js";
import { patientForm } from "../components/patient-form.js";
import { repeatedPatient, timeOf } from "../components/repeats.js";
import { resultPane } from "../components/result.js";
import { withdrawable } from "../components/withdrawal.js";
import { call, failureNote, onceOnly } from "../lib/api.js";
import { h } from "../lib/dom.js";

const occasions = new Map(); // on which each prediction without an id was shown

/** The service records only what is new, unless `again` holds the headers of a second assessment. */
async function send(json, occasion, again) {
  const record = again ? "all" : "new";
  const reply = await call("predict", { json: { ...json, record }, headers: again });
  const [{ prediction_id: made }] = reply.predictions;
  if (json.patients[0].id) return reply;
  // Without an id, only this page can know that the form was cleared for another patient.
  if ((occasions.get(made) ?? occasion) !== occasion) return send(json, occasion, onceOnly());
  occasions.set(made, occasion);
  return reply;
}

/** `renew` reloads the model if the service has moved to another version. */
export function patientView(model, renew) {
  const pane = resultPane("Answer", "Enter what is known of the patient, then choose Predict.");
  const changed = () => pane.outdate("The inputs have changed. Choose Predict for a new answer.");
  const form = patientForm(model, { changed, submitted });

  async function submitted(again) {
    if (pane.isBusy()) return;
    const wanted = pane.begin("Asking the model…");
    const extras = { details: true, explain: true, words: true, suggest: model.blends };
    const json = { ...form.request(), ...extras };
    try {
      const reply = await send(json, form.occasion(), again);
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
      pane.show(
        !sent.example && repeatedPatient(reply, () => submitted(onceOnly())),
        withdrawable(record, sheet, [sheet, !sent.example && outcomeCard(model, record)]),
      );
    } catch (failure) {
      if (!wanted()) return;
      if (form.complain(failure.problems ?? [])) pane.outdate("Correct the marked values.");
      else pane.show(failureNote(failure, () => submitted(again)));
      if (failure.status === 422) renew();
    }
  }

  return { element: h("div.columns.entry", form.element, pane.element), form };
}
