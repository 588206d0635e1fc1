// Withdrawing a prediction that was made in error, and undoing that.

import { call, failureNote, isMe, may } from "../lib/api.js";
import { ask, button, disclosure, fill, h, section, terms } from "../lib/dom.js";
import { dateText, dayText } from "../lib/format.js";
import { allValid, field, submitButton, textInput } from "./fields.js";

/** Attributes for an element that hears of each withdrawal or undoing in this tab, by its receipt. */
export const hearing = (listener) => ({
  "data-hears": true,
  onwithdrawal: ({ detail }) => listener(detail),
});

function announce(receipt) {
  for (const element of document.querySelectorAll("[data-hears]"))
    element.dispatchEvent(new CustomEvent("withdrawal", { detail: receipt }));
}

/** A fresh answer names no caller, and is the viewer's own. */
const mayWithdraw = ({ caller }) => may("outcomes") || (may("predict") && (!caller || isMe(caller)));

const line = ({ time, caller, reason, undone, undone_by: by }) =>
  h(
    "li",
    `Withdrawn by ${caller}, ${dateText(time)}: `,
    h("strong", reason),
    undone && h("p.hint", `Undone by ${by}, ${dateText(undone)}.`),
  );

const history = (withdrawals) =>
  withdrawals.length > 0 && h("ol.tests", { "aria-label": "Withdrawals" }, withdrawals.map(line));

/**
 * Show a prediction's `parts` while it counts. Once it is withdrawn, a notice takes their place,
 * with its `sheet` folded away. `changed` hears of what is done here.
 */
export function withdrawable(record, sheet, parts, changed) {
  const { prediction_id: id, patient } = record;
  const whose = patient ? ` for patient ${patient}` : "";
  const element = h(
    "div.stack.withdrawable",
    { tabindex: -1, ...hearing((receipt) => receipt.prediction_id === id && show(receipt)) },
  );
  const trouble = h("div");

  async function send(action, json) {
    try {
      announce(await call(`predictions/${id}/${action}`, { json }));
      changed?.();
      element.focus({ preventScroll: true });
      element.firstElementChild.scrollIntoView({ block: "nearest" });
    } catch (failure) {
      fill(
        trouble,
        failureNote(failure, () => send(action, json)),
      );
    }
  }

  function withdrawalForm(withdrawals) {
    const reason = field("What was wrong", textInput({ maxlength: 1000 }), {
      hint: "Such as the wrong patient, or a mistyped value. It is kept with the record.",
      parse: (text) => (text.trim() ? { value: text.trim() } : { error: "Give a reason." }),
    });
    async function submit(event) {
      event.preventDefault();
      const question = {
        title: `Withdraw the prediction${whose}?`,
        text: "It stays in the records with your name and reason, and no longer counts anywhere. A printout or a copy in the notes is not changed.",
        yes: "Withdraw it",
        no: "Keep it",
      };
      if (allValid([reason]) && (await ask(question)))
        send("withdraw", { reason: reason.read().value });
    }
    return disclosure(
      "Made in error? Withdraw this prediction",
      history(withdrawals),
      h(
        "form.stack",
        { novalidate: true, "aria-label": "Withdrawal", onsubmit: submit },
        reason.element,
        h("div.buttons", submitButton("Withdraw")),
        trouble,
      ),
    );
  }

  async function undo() {
    const question = {
      title: "Undo the withdrawal?",
      text: `The prediction${whose} will count again.`,
      yes: "Undo it",
      no: "Keep it withdrawn",
    };
    if (await ask(question)) send("reinstate", {});
  }

  function notice(withdrawals) {
    const card = section(
      "This prediction is withdrawn",
      h("p", "It was made in error, and counts nowhere. Do not act on it."),
      history(withdrawals),
      terms([
        ["Patient", patient],
        ["Assessed", dayText(record.as_of)],
        ["Prediction id", h("code", id)],
      ]),
      mayWithdraw(record) && h("div.buttons", button("Undo the withdrawal", undo)),
      trouble,
    );
    card.classList.add("withdrawn");
    return card;
  }

  function show({ withdrawn, withdrawals = [] }) {
    fill(trouble);
    if (withdrawn) fill(element, notice(withdrawals), disclosure("What it said", sheet));
    else if (record.example) fill(element, parts);
    else if (mayWithdraw(record)) fill(element, parts, withdrawalForm(withdrawals));
    else fill(element, parts, withdrawals.length > 0 && disclosure("Withdrawals", history(withdrawals)));
  }

  show(record);
  return element;
}
