// Saying that a reply shows earlier records, with the way to record a second assessment.

import { ask, button, h } from "../lib/dom.js";
import { count, counted, dateText } from "../lib/format.js";

/** A prediction's id starts with its time, in milliseconds. */
export const timeOf = (id) => parseInt(id.replace("-", "").slice(0, 12), 16);

const note = (text, offer) => h("div.note.heading.repeat", h("p", text), offer);

export function repeatedPatient({ reused: [earlier] }, recordAgain) {
  if (!earlier) return null;
  return note(
    `This is the record of ${dateText(timeOf(earlier))}, which has the same values. Nothing new was recorded.`,
    button("Record as another assessment", () => recordAgain()),
  );
}

export function repeatedRows({ reused, patients }, recordAgain) {
  if (!reused.length) return null;
  if (reused.length < patients) {
    return note(
      `Recorded before: ${count(reused.length)} of the ${counted(patients, "row")}. Only the rest were recorded now.`,
    );
  }
  async function offer() {
    const agreed = await ask({
      title: "Record every row again?",
      text: "Do so only if these are other assessments, which happen to have the same values.",
      yes: "Record them again",
      no: "Keep the earlier records",
    });
    if (agreed) recordAgain();
  }
  const last = reused.reduce((a, b) => (a > b ? a : b));
  return note(
    `Every row was recorded before, the last on ${dateText(timeOf(last))}. These are those records, and nothing new was recorded.`,
    button("Record as other assessments", offer),
  );
}
