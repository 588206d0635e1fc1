// Each pair's estimate, drawn against the threshold.

import { h, section, table } from "./dom.js";
import { along, counted, estimateText, percent, riskPercent, thresholdText } from "./numbers.js";
import { className, isDistance, levelsOf, pairName, sideOf } from "./words.js";

const ROOMY_PAIRS = 8;

function summary(model, { guarantee }, votes) {
  const bar = guarantee ? "the proved cut-off" : "the threshold";
  const reached = votes.filter((vote) => vote.reaches_threshold);
  if (!reached.length) return `No pair reaches ${bar}.`;
  const tallies = model.classes
    .map((label) => [reached.filter((vote) => vote.predicted_class === label).length, label])
    .filter(([number]) => number)
    .map(([number, label]) => [number, className(model, label)]);
  const split =
    tallies.length > 1
      ? `: ${tallies.map(([number, name]) => `${number} for ${name}`).join(" and ")}`
      : `, for ${tallies[0][1]}`;
  if (votes.length === 1) return `The model's one pair reaches ${bar}${split}.`;
  const verb = reached.length === 1 ? "reaches" : "reach";
  return `${reached.length} of ${counted(votes.length, "pair")} ${verb} ${bar}${split}.`;
}

function notes({ guarantee }, votes, levelOf) {
  const silent = votes.some(
    (vote) => !vote.reaches_threshold && vote.uncertainty_estimate >= levelOf(vote),
  );
  return [
    "A pair is a classifier with a way to measure its sureness. A filled mark counts; higher is surer. ",
    votes.some(isDistance)
      ? "A distance estimate says how far the patient is from the boundary between the classes. It is not a chance."
      : "An estimate is not the patient's risk.",
    guarantee &&
      " This rule holds each estimate to a cut-off proved for its class, which can lie on either side of the threshold.",
    !guarantee && silent && " A conformal region counts only when it holds exactly one class.",
  ];
}

const isSource = (vote, source) =>
  vote.classifier === source?.classifier && vote.method === source?.method;

function row(model, vote, source, place, threshold) {
  const classes = [
    sideOf(model, vote.predicted_class),
    vote.reaches_threshold && "reached",
    isSource(vote, source) && "source",
  ];
  return h(
    ["tr", ...classes.filter(Boolean)].join("."),
    { "--threshold": place(threshold) },
    h("th", { scope: "row" }, pairName(vote)),
    h("td.vote", vote.predicted_class),
    h(
      "td.track",
      h("span.mark", { "--at": place(vote.uncertainty_estimate) }),
      h(
        "span.unseen",
        vote.reaches_threshold ? "Counts" : "Does not count",
        isSource(vote, source) && ", and gave the answer",
      ),
    ),
    h("td.number", estimateText(vote.uncertainty_estimate)),
  );
}

/** In a blend no pair answers alone, so each shows its own risk and its weight. */
function blendCard({ details, source }) {
  const rows = details
    .toSorted((a, b) => b.weight - a.weight)
    .map((vote) => [
      isSource(vote, source) ? h("strong", pairName(vote)) : pairName(vote),
      riskPercent(vote.probability),
      percent(vote.weight),
    ]);
  return section(
    "Where the risk comes from",
    table(["Pair", "Its own risk", "Weight"], rows),
    h(
      "p.hint",
      "A pair is a classifier with a way to calibrate it. Their risks are weighted together and calibrated once more.",
      source && " The one in bold pushed hardest toward the answer.",
    ),
  );
}

export function pairsCard(model, reply, { details, source }) {
  if (model.blends) return blendCard({ details, source });
  const levels = levelsOf(model, reply);
  const levelOf = (vote) => levels[model.classes.indexOf(vote.predicted_class)];
  const votes = details.toSorted((a, b) => b.uncertainty_estimate - a.uncertainty_estimate);
  const lowest = Math.min(...levels, votes.at(-1).uncertainty_estimate);
  const start = lowest < 0.5 || votes.some(isDistance) ? 0 : 0.5;
  const place = (value) => along((value - start) / (1 - start));
  const heading = (kind, ...children) => h(`th${kind}`, { scope: "col" }, children);
  const chart = h(
    `table.chart.pairs${votes.length > ROOMY_PAIRS ? ".dense" : ""}`,
    { "--threshold": place(Math.max(...levels)) },
    h(
      "thead",
      h(
        "tr",
        heading("", "Pair"),
        heading("", "Says"),
        heading(
          ".axis",
          h(
            "span.flag",
            `Threshold ${reply.threshold === null ? "by class" : thresholdText(reply.threshold)}`,
          ),
        ),
        heading(".number", "Estimate"),
      ),
    ),
    h(
      "tbody",
      votes.map((vote) => row(model, vote, source, place, levelOf(vote))),
    ),
    h(
      "tfoot",
      { "aria-hidden": "true" },
      h(
        "tr",
        h("td", { colspan: 2 }),
        h("td.axis", h("div.ends", h("span", String(start)), h("span", "surer →"), h("span", "1"))),
        h("td"),
      ),
    ),
  );
  return section(
    "How sure the model is",
    h("p", summary(model, reply, votes)),
    chart,
    h("p.hint", notes(reply, votes, levelOf)),
  );
}
