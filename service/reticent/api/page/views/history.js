// Finding a patient's earlier predictions, by their id or by a prediction's, and keeping up with them.

import { allValid, field, submitButton, textInput } from "../components/fields.js";
import { openedPrediction } from "../components/opened-prediction.js";
import { patientOutcomeCard } from "../components/outcome-form.js";
import { predictionsCard } from "../components/patient-predictions.js";
import { loadModel } from "../components/result.js";
import { call, failureNote, lacking, may } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { allRecords } from "../lib/visits.js";

const LONGEST_ID = 256;

/** A prediction's id among other words, however it was typed from paper or broken across lines. */
function predictionIdIn(text) {
  const plain = text.toLowerCase().replaceAll("o", "0").replace(/[il]/g, "1");
  const digit = "[\\s\\p{Pd}]*[0-9a-f]";
  const [found] = plain.match(RegExp(`(${digit}){12}[\\s\\p{Pd}]*7(${digit}){19}(?!\\w)`, "u")) ?? [];
  return found?.replace(/[^0-9a-f]/g, "");
}

function readId(typed) {
  const text = typed.trim();
  if (!text) return { error: "Enter an id." };
  if (text.length > LONGEST_ID && !predictionIdIn(text)) return { error: "This is too long for an id." };
  return { value: text };
}

/** Unlike the records, it can be asked for again and again without an entry in the access log. */
const revisionOf = async (patient) => (await call("revision", { query: { patient } })).revision;

async function lookUp(patient) {
  const revision = await revisionOf(patient); // first, so that no later change is missed
  const [records, { outcomes }] = await Promise.all([
    allRecords({ patient, words: true }),
    call("outcomes", { query: { patient } }),
  ]);
  records.sort((a, b) => Date.parse(a.as_of) - Date.parse(b.as_of));
  return { patient, revision, records, outcomes };
}

function tally({ patient, records }) {
  const withdrawn = records.filter((record) => record.withdrawn).length;
  const more = withdrawn ? `, and ${withdrawn} withdrawn` : "";
  return `${counted(records.length - withdrawn, "prediction")} for ${patient}${more}.`;
}

/** A model's place in the list, with the form for the patient's outcome under it. */
async function modelPart(name, patient, saved) {
  const model = may("outcomes") && (await loadModel(name).catch(() => null)); // it may be gone
  let [known, typing, own] = [null, false, false];
  const [list, outcome] = [h("div"), h("div", { oninput: () => (typing = true) })];
  function ownSaved() {
    [typing, own] = [false, true];
    saved();
  }
  /** The form stays if it made the change itself, or is being filled in. */
  function report(reported) {
    if (typing) return;
    const state = JSON.stringify([reported]);
    if (state !== known && !own)
      fill(outcome, patientOutcomeCard(model, name, patient, reported, ownSaved));
    [known, own] = [state, false];
  }
  return { list, outcome, report };
}

export function historyView() {
  const [found, note] = [h("div.stack", { "aria-live": "polite" }), h("p.note")];
  const id = field("Id to look up", textInput(), {
    hint: "The patient's id, exactly as it was entered, or a prediction's id from a printout or a note. Every look-up is logged.",
    parse: readId,
  });
  let [turn, listed, chosen] = [0, null, null];
  let parts = new Map();
  const relist = () => listed && list(listed.patient);
  const review = openedPrediction(relist);

  function outcomeSaved() {
    review.close();
    relist();
  }

  function draw() {
    if (!listed) return;
    fill(note, tally(listed));
    for (const [name, part] of parts) {
      const own = listed.records.filter(({ model }) => model === name);
      const horizon = name === chosen.name ? chosen.horizon : null;
      const opening = { open: review.open, opened: review.id() };
      fill(part.list, own.length > 0 && predictionsCard(own, horizon, opening));
      part.report(listed.outcomes.find(({ model }) => model === name));
    }
    // To put a form back in its own place would take the focus from it.
    const wanted = [note, ...[...parts.values()].flatMap((part) => [part.list, part.outcome])];
    if (wanted.some((element) => element.parentNode !== found)) fill(found, wanted);
  }

  /** If nothing is recorded under the patient's id, `otherwise` may take over. */
  async function list(patient, otherwise) {
    const [mine, own] = [++turn, parts];
    try {
      const now = await lookUp(patient);
      const names = new Set([...now.records, ...now.outcomes].map(({ model }) => model));
      for (const name of names)
        if (!own.has(name)) own.set(name, await modelPart(name, patient, outcomeSaved));
      if (mine !== turn) return;
      if (!names.size && otherwise) return otherwise();
      listed = now;
      review.follow(now.records);
      draw();
    } catch (failure) {
      if (mine === turn)
        fill(
          found,
          failureNote(failure, () => list(patient, otherwise)),
        );
    }
  }

  async function refresh() {
    const before = listed;
    const revision = before && (await revisionOf(before.patient).catch(() => null));
    if (!revision || listed !== before || revision === before.revision) return;
    before.revision = revision; // so that two checks at once make one look-up
    relist();
  }

  function clear(...message) {
    [listed, parts] = [null, new Map()];
    fill(found, message);
    return ++turn;
  }

  async function findPrediction(prediction) {
    const mine = clear();
    const record = await review.open(prediction);
    if (mine !== turn || !record?.patient || !may("records")) return;
    id.set(record.patient);
    list(record.patient);
  }

  function submit(event) {
    event.preventDefault();
    if (!allValid([id])) return;
    review.close();
    history.replaceState(null, "", "#history"); // a link that led here was to another patient
    clear(h("p.hint", "Searching…"));
    const text = id.read().value;
    const prediction = predictionIdIn(text);
    // A patient's id can have the form of a prediction's.
    if (text.length > LONGEST_ID) findPrediction(prediction);
    else list(text, prediction && (() => findPrediction(prediction)));
  }

  const form = h(
    "form.card",
    { novalidate: true, "aria-label": "Look up", onsubmit: submit },
    h("h2", "Look up a patient"),
    may("records")
      ? [id.element, h("div.buttons", submitButton("Find"))]
      : lacking("Looking up patients", "records"),
  );
  return {
    element: h("div.columns.browse", h("div.stack", form, found), review.element),
    refresh,
    /** The view outlives a change of horizon or version, so it is told the `model` each time. */
    opened(prediction, model) {
      chosen = model;
      if (prediction) {
        id.set(null);
        return findPrediction(prediction);
      }
      draw();
      review.renewUnnamed();
      refresh();
    },
  };
}
