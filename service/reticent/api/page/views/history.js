// Finding a patient's earlier predictions, and how their risk has moved.

import { allValid, field, submitButton, textInput } from "../components/fields.js";
import { patientOutcomeCard } from "../components/outcome-form.js";
import { loadModel, opener, reviewPane } from "../components/result.js";
import { call, failureNote, lacking, may } from "../lib/api.js";
import { fill, h, section, svg, table } from "../lib/dom.js";
import {
  counted,
  dateText,
  dayText,
  isSeveral,
  isWholeDay,
  outcomeText,
  recordedClasses,
  sideOf,
  within,
} from "../lib/format.js";
import { asPercent, chanceAbove, plot, pointRange } from "../lib/plot.js";
import { allRecords } from "../lib/visits.js";

async function recordsOf(patient) {
  const records = await allRecords({ patient, words: true });
  return records.sort((a, b) => Date.parse(a.as_of) - Date.parse(b.as_of));
}

/** A risk at another horizon is another question, so each is read at the one that is shown. */
function riskAt({ result, wording, horizon }, shown) {
  if (horizon === shown) return result.risk && { ...result.risk, words: wording.risk };
  const risks = result.risks?.map((risk, n) => ({ ...risk, words: wording.risks[n] }));
  return risks?.find((each) => each.horizon === shown);
}

function movement(records, horizon) {
  const all = records
    .map((record) => ({ at: Date.parse(record.as_of), risk: riskAt(record, horizon), record }))
    .filter(({ risk }) => risk);
  // Only a day's last counts, so that a corrected typing error does not look like a change.
  const points = [...new Map(all.map((point) => [dayText(point.at), point])).values()];
  if (points.length < 2) return null;
  const [first, last] = [points[0], points.at(-1)];
  const across = {
    from: first.at,
    to: last.at,
    ticks: [...new Set([first.at, last.at])],
    label: dayText,
  };
  const up = {
    to: chanceAbove(Math.max(...points.map(({ risk }) => risk.high))),
    label: asPercent,
  };
  const marks = (x, y) => [
    svg("polyline.event", {
      points: points.map(({ at, risk }) => `${x(at)},${y(risk.probability)}`).join(" "),
    }),
    points.map(({ at, risk }) => pointRange(x, y, at, { ...risk, value: risk.probability })),
  ];
  const told = ({ at, risk }) => `${risk.words} on ${dayText(at)}`;
  const versions = new Set(points.map(({ record }) => record.version));
  return [
    h("p", `The risk was ${told(first)}, and ${told(last)}.`),
    plot(across, up, marks),
    versions.size > 1 &&
      h("p.hint", "The model changed in between, which can move a risk by itself."),
  ];
}

function stillPossible({ result: { possible_classes: possible, reason }, wording }) {
  const narrowed = possible && reason !== "class_withheld";
  return narrowed ? recordedClasses(wording, possible) : h("span.hint", "Any class");
}

function modelCard(records, open) {
  const several = isSeveral(records.at(-1));
  const { model, horizon, wording } = records.at(-1);
  const days = records.map((record) => dayText(record.as_of));
  const when = ({ as_of: at, time }) => {
    if (days.indexOf(dayText(at)) === days.lastIndexOf(dayText(at))) return dayText(at);
    return isWholeDay(at) ? `${dayText(at)} (made ${dateText(time)})` : dateText(at);
  };
  const row = (record) => {
    const [risk, { predicted_class: answer, reason }] = [riskAt(record, horizon), record.result];
    return [
      opener(when(record), () => open(record.prediction_id)),
      [
        h(`span.pill.${sideOf(record, answer)}`, record.wording.answer),
        record.horizon !== horizon && h("span.hint", within(record)),
      ],
      isSeveral(record)
        ? stillPossible(record)
        : h(reason || !risk ? "span.hint" : "strong", risk?.words ?? "None"),
      record.outcome
        ? [
            outcomeText(record.outcome, record.outcome_date, record.wording.classes),
            record.outcome_source !== "person" && h("span.hint", " (from the chart)"),
          ]
        : h("span.hint", "Not reported"),
    ];
  };
  return section(
    `${model}: ${several ? wording.event || "class" : `risk of ${wording.event}`}${within({ horizon })}`,
    movement(records, horizon),
    table(
      ["Assessed", "Answer", several ? "Still possible" : "Risk", "Outcome"],
      records.toReversed().map(row),
    ),
  );
}

export function historyView() {
  const found = h("div.stack", { "aria-live": "polite" });
  const id = field("Id to look up", textInput({ maxlength: 256 }), {
    hint: "The patient's id, exactly as it was entered. Every look-up is logged.",
    parse: (text) => (text.trim() ? { value: text.trim() } : { error: "Enter an id." }),
  });
  let [turn, listed] = [0, null];
  const review = reviewPane(
    "Choose a prediction to see it in full, or to record its outcome.",
    () => listed && list(listed),
  );

  /** The forms of a patient's outcomes are `kept` when one of them has caused the change. */
  async function list(patient, kept) {
    const mine = ++turn;
    listed = patient;
    try {
      const [records, { outcomes }] = await Promise.all([
        recordsOf(patient),
        call("outcomes", { query: { patient } }),
      ]);
      const names = [...new Set([...records, ...outcomes].map(({ model }) => model))];
      const slots = kept ?? (await slotsFor(names, patient, outcomes));
      if (mine !== turn) return;
      for (const { name, place } of slots) {
        const own = records.filter(({ model }) => model === name);
        fill(place, own.length > 0 && modelCard(own, review.open));
      }
      if (kept) return;
      const cards = slots.map(({ place, form }) => [place, form]);
      fill(found, h("p.note", `${counted(records.length, "prediction")} for ${patient}.`), cards);
    } catch (failure) {
      if (mine === turn)
        fill(
          found,
          failureNote(failure, () => list(patient)),
        );
    }
  }

  async function slotsFor(names, patient, outcomes) {
    const saved = () => {
      review.close();
      list(patient, slots);
    };
    const slot = async (name) => {
      const model = may("outcomes") && (await loadModel(name).catch(() => null)); // it may be gone
      const reported = outcomes.find((each) => each.model === name);
      const form = patientOutcomeCard(model, name, patient, reported, saved);
      return { name, form, place: h("div") };
    };
    const slots = await Promise.all(names.map(slot));
    return slots;
  }

  function submit(event) {
    event.preventDefault();
    if (!allValid([id])) return;
    review.close();
    history.replaceState(null, "", "#history"); // a link that led here was to another patient
    fill(found, h("p.hint", "Searching…"));
    list(id.read().value);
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
    async opened(prediction) {
      if (!prediction) return;
      [turn, listed] = [turn + 1, null];
      fill(found);
      id.set(null);
      const record = await review.open(prediction);
      if (!record?.patient || !may("records")) return;
      id.set(record.patient);
      list(record.patient);
    },
  };
}
