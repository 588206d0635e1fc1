// The pane that shows a result, and a recorded prediction opened again in it.

import { call, failureNote, modelPath } from "../lib/api.js";
import { button, fill, h, section, terms } from "../lib/dom.js";
import { dateText, dayText, isSeveral, recordedClasses, within } from "../lib/format.js";
import { answerSheet } from "./answer.js";
import { outcomeCard } from "./outcome-form.js";
import { withdrawable } from "./withdrawal.js";

export const loadModel = (name, query) => call(modelPath(name), { query });

function bareRecord({ patient, time, model, version, result, wording, ...record }) {
  const caveat = result.reason && !isSeveral(record) ? ", which does not mean low risk" : "";
  return section(
    "As it was recorded",
    h("p", "The version that made this prediction cannot be loaded, so it cannot be explained."),
    terms([
      ["Patient", patient],
      ["Assessed", dayText(record.as_of)],
      ["Recorded", dateText(time)],
      ["Answer", wording.answer + caveat],
      ["Still possible", result.reason === "below_threshold" && recordedClasses(wording, result.possible_classes)],
      [`Risk of ${wording.event}${within(record)}`, !result.reason && wording.risk],
      ["Cut-offs", wording.cutoffs],
      ["Model", `${model}, version ${version}`],
    ]),
  );
}

/** Return a pane, and what opens a prediction in it. `saved` hears of an outcome or a withdrawal. */
export function reviewPane(invitation, saved) {
  const pane = resultPane("Prediction", invitation);
  const back = h("div.back", button("Back to the list", toList));

  /** A narrow screen has the pane under its list, which may be long. */
  function toList() {
    const list = pane.element.previousElementSibling;
    const row = list.querySelector("[aria-current]") ?? list.querySelector("button.link, input");
    pane.outdate(invitation);
    row?.focus({ preventScroll: true });
    (row ?? list).scrollIntoView({ block: "center" });
  }

  async function open(id, { toRecord = false, quietly = false } = {}) {
    if (quietly && !pane.isShown()) return;
    const wanted = pane.begin("Opening the prediction…", quietly);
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
      const parts = toRecord ? [outcome, sheet] : [sheet, outcome];
      (quietly ? pane.update : pane.show)(other, withdrawable(record, sheet, parts, saved), back);
      return record;
    } catch (failure) {
      if (wanted()) pane.show(failureNote(failure, () => open(id, { toRecord })), back);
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

/** The place for a result, which is emptied as soon as what it answers has changed. */
export function resultPane(label, invitation) {
  const element = h("section.result", { "aria-label": label, tabindex: -1 });
  let turn = 0;
  let state = "empty";

  function say(next, text) {
    state = next;
    fill(element, h("p.placeholder", text));
  }

  say("empty", invitation);
  return {
    element,
    isShown: () => state === "shown",
    isBusy: () => state === "busy",
    /** Take the result away, and disown a reply that is still on its way. */
    outdate(text) {
      turn += 1;
      if (state !== "empty") say("empty", text);
    },
    /** Start waiting. The function returned says whether the reply is still wanted. */
    begin(text, quietly) {
      const mine = ++turn;
      if (!quietly) say("busy", text);
      return () => mine === turn;
    },
    /** Replace what is shown, and leave the focus and the scrolling be. */
    update: (...children) => fill(element, children),
    show(...children) {
      state = "shown";
      fill(element, children).focus({ preventScroll: true });
      element.scrollTop = 0;
      const { top } = element.getBoundingClientRect();
      const header = document.querySelector("header").getBoundingClientRect().bottom;
      if (top < header || top > innerHeight / 2) element.scrollIntoView();
    },
  };
}
