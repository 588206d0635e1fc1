// One patient's answer: in words first, then what lies behind it.

import { h, section, terms, warnings } from "./dom.js";
import { factorsCard } from "./factors.js";
import { estimateText, riskPercent, thresholdText } from "./numbers.js";
import { pairsCard } from "./pairs.js";
import { riskCard } from "./risk.js";
import { trackRecord } from "./validation.js";
import {
  againstTheOdds,
  className,
  dateText,
  isDistance,
  labelOf,
  levelsOf,
  outcomeName,
  pairName,
  reasonName,
  sideOf,
  thresholdWords,
  warningText,
  within,
  zoneName,
} from "./words.js";

// For these the pairs' votes mean nothing, so they are not drawn.
const GUARDED = ["missing_data", "atypical_patient"];

const TESTS_SHOWN = 3;

function whyNot(model, { reason }, reply) {
  const level = `${reply.guarantee ? "the cut-off proved for " : ""}the threshold of ${thresholdWords(model, reply)}`;
  return {
    below_threshold: `${model.blends ? "Neither outcome's chance" : "No estimate"} reaches ${level}.`,
    conflict: `An estimate reaches ${level}, but other evidence points the opposite way.`,
    missing_data: "Too much is missing. Add values if you have them.",
    atypical_patient:
      "The model has not seen patients like this. Check the values and their units.",
  }[reason];
}

function unpredictable(model, reply, prediction) {
  return [
    h("h2", "Unpredictable", h("span.qualifier", `: ${reasonName(prediction.reason)}`)),
    h(
      "p.lead",
      `The model cannot tell whether this patient's outcome is ${outcomeName(model)}. `,
      h("strong", "This does not mean low risk."),
    ),
    h(
      "p",
      whyNot(model, prediction, reply),
      " The model is built to say so and not to guess: rely on your own assessment.",
    ),
  ];
}

function howSure(model, { predicted_class: label, uncertainty_estimate: estimate, source }, reply) {
  const threshold = levelsOf(model, reply)[model.classes.indexOf(label)];
  if (reply.guarantee)
    return `This patient meets the certified threshold of ${thresholdText(estimate)}; higher is surer.`;
  if (model.blends) {
    return `The chance of ${className(model, label)} is ${estimateText(estimate)}, which reaches its threshold of ${thresholdText(threshold)}.`;
  }
  const kind = isDistance(source) ? "It is a distance, not a chance; higher" : "Higher";
  return `The surest estimate, ${estimateText(estimate)}, reaches the threshold of ${thresholdText(threshold)}. ${kind} is surer.`;
}

/** The paper's rules answer though the evidence is divided, which the reader should know. */
function dissent(model, { predicted_class: label, reason, risk, details }) {
  if (reason || model.blends) return [];
  const opposed = details.some((vote) => vote.reaches_threshold && vote.predicted_class !== label);
  const lean = risk ? (risk.probability - 0.5) * (label === model.positive_class ? 1 : -1) : 0;
  return [
    opposed && "Some pairs reach the threshold for the other class.",
    lean < 0 && "The risk below favours the other class.",
  ].filter(Boolean);
}

function answered(model, reply, prediction) {
  const label = prediction.predicted_class;
  const name = className(model, label);
  const words = againstTheOdds(model, reply)
    ? zoneName(model, label) + (model.outcome ? ` of ${outcomeName(model)}` : within(model))
    : new Map(Object.entries(model.wording)).get(label);
  const rest = label === model.positive_class ? within(model) : `, not ${outcomeName(model)}`;
  const headline = words
    ? [words, h("span.qualifier", ` (${name})`)]
    : [h("span.qualifier", "Predicted: "), name, h("span.qualifier", rest)];
  return [h("h2", headline), h("p", howSure(model, prediction, reply))];
}

function nextTestsCard(model, tests) {
  if (!tests?.length) return null;
  const first = tests.slice(0, TESTS_SHOWN);
  const useful = first.filter((test) => test.chance_of_answer > 0);
  if (!useful.length) {
    const names = first.map(({ feature }) => labelOf(model, feature)).join("; ");
    return section(
      "Next test",
      h("p", `No one missing value is likely to settle this. Those that matter most: ${names}.`),
    );
  }
  return section(
    "Next test",
    h(
      "ol.tests",
      useful.map(({ feature, chance_of_answer: chance }) =>
        h("li", h("strong", labelOf(model, feature)), `: ${riskPercent(chance)} chance of an answer`),
      ),
    ),
    h("p.hint", "Each chance is for that test alone, and takes no account of its cost or harm."),
  );
}

export function guaranteeNote(guarantee) {
  return guarantee && h("p.note", h("strong", "Guarantee. "), guarantee.statement);
}

/** `patient` says whom the answer is about, if that is known. */
export function answerParts(model, reply, patient) {
  const [prediction] = reply.predictions;
  const { reason, source } = prediction;
  const verdict = h(
    `div.card.verdict.${reason ? "undecided" : sideOf(model, prediction.predicted_class)}`,
    h(
      "p.about",
      patient && h("span", patient),
      reply.simulated && h("span.tag", "Simulated model"),
    ),
    (reason ? unpredictable : answered)(model, reply, prediction),
    trackRecord(model, prediction, reply),
    guaranteeNote(reply.guarantee),
    warnings([
      ...dissent(model, prediction),
      ...prediction.warnings.map((warning) => warningText(model, warning)),
    ]),
  );
  const provenance = terms([
    ["Model", `${reply.model}, version ${reply.version}`],
    ["Source pair", source && pairName(source)],
    ["Prediction id", h("code", prediction.prediction_id)],
    ["Answered", dateText(Date.now())],
  ]);
  return [
    verdict,
    nextTestsCard(model, prediction.next_tests),
    !GUARDED.includes(reason) && [
      riskCard(model, reply, prediction),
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
