// The prediction that is open under "Look up", kept up with what others record of it.

import { button, h } from "../lib/dom.js";
import { reviewPane } from "./result.js";

/** `changed` hears of an outcome or a withdrawal that is saved in it. */
export function openedPrediction(changed) {
  const stateOf = (record) => JSON.stringify([record.outcome_history, record.withdrawals]);
  let [record, typing, own] = [null, false, false];
  function ownChange() {
    [typing, own] = [false, true];
    changed();
  }
  const pane = reviewPane(
    "Choose a prediction to see it in full, or to record its outcome.",
    ownChange,
  );
  pane.element.addEventListener("input", () => (typing = true));
  const outdated = h(
    "div.note.caution.stack",
    { role: "alert" },
    h("p", "This prediction's record has changed since you opened it."),
    h(
      "div",
      button("Show it as it is now", () => open(record.prediction_id)),
    ),
  );

  async function open(id, options) {
    [record, typing, own] = [null, false, false];
    const found = await pane.open(id, options);
    if (found) record = found;
    return found;
  }

  function close() {
    record = null;
    outdated.remove();
    pane.close();
  }

  /** Keep up with its patient's `records`, but take away nothing that is being typed. */
  function follow(records) {
    if (!record) return;
    const now = records.find((each) => each.prediction_id === record.prediction_id);
    if (!now) close();
    else if (own) [record, own] = [now, false];
    else if (stateOf(now) === stateOf(record)) return;
    else if (typing) pane.element.prepend(outdated);
    else open(now.prediction_id, { quietly: true });
  }

  /** Without a patient's id, there is no list to follow. */
  function renewUnnamed() {
    if (record && !record.patient && !typing) open(record.prediction_id, { quietly: true });
  }

  const id = () => record?.prediction_id;
  return { element: pane.element, id, open, close, follow, renewUnnamed };
}
