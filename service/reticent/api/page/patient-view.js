// One patient: the form, and its answer beside it.

import { answerParts } from "./answer.js";
import { call, failureNote } from "./api.js";
import { h } from "./dom.js";
import { patientForm } from "./form.js";
import { resultPane } from "./result.js";

const newToken = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** `renew` reloads the model if the service has moved to another version. */
export function patientView(model, renew) {
  const pane = resultPane("Answer", "Enter what is known of the patient, then choose Predict.");
  const form = patientForm(model, { changed, submitted });
  let token = null;

  function changed() {
    token = null;
    pane.outdate("The inputs have changed. Choose Predict for a new answer.");
  }

  async function submitted() {
    if (pane.isBusy()) return;
    const wanted = pane.begin("Asking the model…");
    const extras = { details: true, explain: true, words: true, suggest: model.blends };
    const request = { ...form.request(), ...extras };
    token ??= newToken(); // kept over a failure, so that trying again is recorded once
    try {
      const reply = await call("predict", {
        method: "POST",
        headers: { "Content-Type": "application/json", "Idempotency-Key": token },
        body: JSON.stringify(request),
      });
      if (!wanted()) return;
      token = null;
      // This form's units and figures are those of its own version.
      if (reply.version !== model.version) {
        pane.outdate("The model has changed. Choose Predict for a new answer.");
        return renew();
      }
      const patient = form.isExample() ? "Made-up example" : request.patients[0].id;
      pane.show(answerParts(model, reply, patient));
    } catch (failure) {
      if (!wanted()) return;
      if (failure.status === 409) token = null;
      if (form.complain(failure.problems ?? [])) pane.outdate("Correct the marked values.");
      else pane.show(failureNote(failure, submitted));
      if (failure.status === 422) renew();
    }
  }

  return { element: h("div.columns", form.element, pane.element), form };
}
