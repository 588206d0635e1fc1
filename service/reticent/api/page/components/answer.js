// One patient's answer, to read, print or copy: the finding first, then what lies behind it.

import { button, disclosure, fill, h, section, stressed, terms, warnings } from "../lib/dom.js";
import { dateText, dayText, isSeveral, sideOf } from "../lib/format.js";
import { assessedText } from "../lib/visits.js";
import { chanceBars } from "./chances.js";
import { factorsCard, pairsCard } from "./explanation.js";
import { overTimeCard, people, riskScale } from "./risk.js";
import { scoresCard } from "./scores.js";

const qualifier = (text) => text && h("span.qualifier", text);
const headline = ({ before, text, after }) => [qualifier(before), text, qualifier(after)];

export function guaranteeNote(guarantee) {
  return guarantee && h("p.note", h("strong", "Guarantee. "), guarantee.statement);
}

/** Exactly equal classes make it a caution. */
function prevalenceNote(model, text) {
  return text && h(model.prevalence?.equal_classes ? "p.note.caution" : "p.hint", text);
}

function answered({ wording, risk }) {
  if (!wording.finding) return [h("h2", headline(wording.headline)), h("p", wording.risk_note)];
  return [
    h("h2", h("span.figure", wording.finding.text), qualifier(wording.finding.after)),
    h("p.lead.call", headline(wording.headline)),
    people(wording),
    riskScale(risk, wording),
    h("p.hint", wording.risk_note),
    wording.competing && h("p", stressed(wording.competing)),
  ];
}

function nextSteps({ advice, next_tests: tests, next_tests_note: note }) {
  return h(
    "div.next",
    h("h3", "What to do next"),
    h("p", advice),
    tests.length > 0 &&
      h(
        "ol.tests",
        tests.map((test) => h("li", stressed(test))),
      ),
    note && h("p.hint", note),
  );
}

/** No figure stands out here, since a small one would read as an answer of low risk. */
function unanswered({ wording, risk }) {
  const [lead, why] = wording.reasons;
  const shown = wording.unanswered_risk;
  return [
    h("h2", headline(wording.headline)),
    h("p.lead", stressed(lead)),
    nextSteps(wording),
    shown && riskScale(risk, wording),
    h("p.hint", why.before, shown && ` ${shown} ${wording.risk_note}`),
  ];
}

function amongSeveral(model, prediction) {
  const { reason, wording } = prediction;
  const [lead, why] = wording.reasons;
  return [
    h("h2", headline(wording.headline)),
    reason && h("p.lead", stressed(lead)),
    chanceBars(model, prediction),
    h("p.hint", reason && `${why.before} `, wording.chances && wording.risk_note),
    reason && nextSteps(wording),
  ];
}

function valuesCard({ title, rows }) {
  const item = ({ cells: [label, value] }) => h("li", h("span", label), h("strong", value));
  const card = section(title, h("ul.values", rows.map(item)));
  card.classList.add("used");
  return card;
}

/** A horizon counts from the assessment, which may be long before the prediction. */
const assessedEarlier = ({ as_of: assessed, time }) => dayText(assessed) !== dayText(time);

function noteText(reply, record) {
  const [{ wording, prediction_id: id }] = reply.predictions;
  const who = record.example ? "a made-up example" : record.patient && `patient ${record.patient}`;
  return [
    `Decision support${who ? ` for ${who}` : ""}, ${dayText(record.time)}.`,
    assessedEarlier(record)
      ? `It rests on the assessment of ${dayText(record.as_of)}. ${wording.note}`
      : wording.note,
    ...(reply.guarantee ? [reply.guarantee.statement] : []),
    ...reply.warnings,
    `This supports clinical judgement and does not replace it.`,
    `(Reticent, model ${reply.model}, version ${reply.version}, prediction ${id}.)`,
  ].join(" ");
}

function actions(reply, record) {
  const said = h("div.hint", { "aria-live": "polite" });
  async function copy() {
    const text = noteText(reply, record);
    try {
      await navigator.clipboard.writeText(text);
      fill(said, "Copied.");
    } catch {
      // A browser lends its clipboard only to a page that is served over TLS or from loopback.
      const box = h("textarea", { readonly: true, rows: 6, "aria-label": "For the notes" }, text);
      fill(said, "Copy this text:", box);
      box.select();
    }
  }
  return h(
    "div.tools",
    h(
      "div.buttons",
      button("Print", () => print()),
      button("Copy for the notes", copy),
    ),
    said,
  );
}

/** `record` says whom the answer is about, when they were assessed and when it was made. */
export function answerSheet(model, reply, record) {
  const [prediction] = reply.predictions;
  const { reason, wording } = prediction;
  const verdict = h(
    `div.card.verdict.${sideOf(model, prediction.predicted_class)}`,
    h(
      "p.about",
      record.example
        ? h("span.tag", "Made-up example")
        : record.patient && h("strong", `Patient ${record.patient}`),
      h("strong", `Assessed ${assessedText(model, record)}`),
      h("span", `Recorded ${dateText(record.time)}`),
      reply.simulated && h("span.tag", "Simulated model"),
    ),
    isSeveral(model)
      ? amongSeveral(model, prediction)
      : (reason ? unanswered : answered)(prediction),
    prevalenceNote(model, wording.prevalence),
    wording.history && !wording.warnings.includes(wording.history) && h("p", wording.history),
    warnings(wording.warnings),
    h(
      "p.record",
      stressed(wording.record),
      wording.record_interval && h("span.hint", wording.record_interval),
    ),
    guaranteeNote(reply.guarantee),
    actions(reply, record),
  );
  const provenance = terms([
    ["Model", `${reply.model}, version ${reply.version}`],
    ["Threshold", wording.thresholds],
    ["Prediction id", h("code", prediction.prediction_id)],
  ]);
  const behind = [
    !reason && wording.reasons.map((each) => h("p", stressed(each))),
    wording.source && h("p", wording.source),
    wording.pairs && pairsCard(model, reply, prediction),
  ];
  const figures = wording.pairs && [overTimeCard(prediction), factorsCard(prediction)];
  return h(
    "article.answer",
    verdict,
    scoresCard(model, prediction, record),
    reason && figures ? disclosure("The figures behind this", figures, behind) : figures,
    valuesCard(wording.values),
    !reason && disclosure("How this was worked out", behind),
    h(
      "div.provenance",
      provenance,
      reply.warnings.map((warning) => h("p", warning)),
    ),
  );
}
