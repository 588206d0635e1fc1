// One model's predictions for one patient: the list, and how the risk has moved.

import { h, section, svg, table } from "../lib/dom.js";
import {
  dateText,
  dayText,
  isSeveral,
  isWholeDay,
  outcomeText,
  recordedClasses,
  sideOf,
  spanOf,
  within,
} from "../lib/format.js";
import { asPercent, chanceAbove, plot, pointRange } from "../lib/plot.js";
import { counts } from "../lib/visits.js";
import { opener } from "./result.js";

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

/** A withdrawn prediction shows no answer here, where it could be taken for the patient's. */
function findings(record) {
  const { result, wording } = record;
  if (record.withdrawn) return [h("span.tag", "Withdrawn"), null, null];
  return [
    h(`span.pill.${sideOf(record, result.predicted_class)}`, wording.answer),
    isSeveral(record)
      ? stillPossible(record)
      : h(result.reason || !wording.risk ? "span.hint" : "strong", wording.risk ?? "None"),
    record.outcome
      ? [
          outcomeText(record.outcome, record.outcome_date, wording.classes),
          record.outcome_source !== "person" && h("span.hint", " (from the chart)"),
        ]
      : h("span.hint", "Not reported"),
  ];
}

function when({ as_of: at, time }, listed) {
  if (listed.filter((each) => dayText(each.as_of) === dayText(at)).length === 1) return dayText(at);
  return isWholeDay(at) ? `${dayText(at)} (made ${dateText(time)})` : dateText(at);
}

/**
 * `records` are in order of assessment. Those for another horizon than the `chosen` one are listed
 * apart, so each row has the answer and the risk that were given together.
 */
export function predictionsCard(records, chosen, { open, opened }) {
  const last = records.findLast(counts) ?? records.at(-1);
  const { model, wording } = last;
  const several = isSeveral(last);
  const horizon = (records.some((record) => record.horizon) && chosen) || last.horizon;
  const asked = records.filter((record) => record.horizon === horizon).toReversed();
  const others = records.filter((record) => record.horizon !== horizon).toReversed();
  const headings = ["Answer", several ? "Still possible" : "Risk", "Outcome"];
  function link(record, listed) {
    const element = opener(when(record, listed), () => open(record.prediction_id));
    element.ariaCurrent = record.prediction_id === opened ? "true" : null;
    return element;
  }
  const span = ({ horizon: years }) => (years ? spanOf(years) : "Not recorded");
  return section(
    `${model}: ${several ? wording.event || "class" : `risk of ${wording.event}`}${within({ horizon })}`,
    movement(records.filter(counts), horizon),
    asked.length
      ? table(
          ["Assessed", ...headings],
          asked.map((record) => [link(record, asked), ...findings(record)]),
        )
      : h("p", `No prediction was made for ${spanOf(horizon)}.`),
    others.length > 0 && [
      h("h3", "Predictions for other horizons"),
      table(
        ["Assessed", "Within", ...headings],
        others.map((record) => {
          const alike = others.filter((each) => each.horizon === record.horizon);
          return [link(record, alike), span(record), ...findings(record)];
        }),
      ),
    ],
  );
}
