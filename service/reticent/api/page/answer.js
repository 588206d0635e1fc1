// One patient's answer: in words first, then what lies behind it.

import { courseCard } from "./course.js";
import { h, section, stressed, terms, warnings } from "./dom.js";
import { factorsCard } from "./factors.js";
import { pairsCard } from "./pairs.js";
import { riskCard } from "./risk.js";
import { dateText, pairName, sideOf } from "./words.js";

// For these the pairs' votes mean nothing, so they are not drawn.
const GUARDED = ["missing_data", "atypical_patient"];


const qualifier = (text) => text && h("span.qualifier", text);

function nextTestsCard({ next_tests: tests, next_tests_note: note }) {
  if (!tests.length) return note && section("Next test", h("p", note));
  const items = tests.map((test) => h("li", stressed(test)));
  return section("Next test", h("ol.tests", items), h("p.hint", note));
}

export function guaranteeNote(guarantee) {
  return guarantee && h("p.note", h("strong", "Guarantee. "), guarantee.statement);
}

/** `patient` says whom the answer is about, if that is known. */
export function answerParts(model, reply, patient) {
  const [prediction] = reply.predictions;
  const { reason, source, wording } = prediction;
  const { before, text, after } = wording.headline;
  const verdict = h(
    `div.card.verdict.${reason ? "undecided" : sideOf(model, prediction.predicted_class)}`,
    h(
      "p.about",
      patient && h("span", patient),
      reply.simulated && h("span.tag", "Simulated model"),
    ),
    h("h2", qualifier(before), text, qualifier(after)),
    wording.reasons.map((each) => h(each.text ? "p.lead" : "p", stressed(each))),
    h(
      "p.record",
      stressed(wording.record),
      wording.record_interval && h("span.hint.aside", wording.record_interval),
    ),
    guaranteeNote(reply.guarantee),
    warnings(wording.warnings),
  );
  const provenance = terms([
    ["Model", `${reply.model}, version ${reply.version}`],
    ["Source pair", source && pairName(source)],
    ["Prediction id", h("code", prediction.prediction_id)],
    ["Answered", dateText(Date.now())],
  ]);
  return [
    verdict,
    nextTestsCard(wording),
    !GUARDED.includes(reason) && [
      riskCard(model, reply, prediction),
      courseCard(prediction),
      pairsCard(model, reply, prediction),
      factorsCard(model, prediction.explanation),
    ],
    h(
      "div.provenance",
      provenance,
      reply.warnings.map((warning) => h("p", warning)),
    ),
  ];
}
