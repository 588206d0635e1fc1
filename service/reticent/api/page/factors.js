// The features that moved this patient furthest from a typical one.

import { h, section } from "./dom.js";
import { along, brief, riskPercent } from "./numbers.js";
import { className, featureLabel, sentence, withUnit } from "./words.js";

const NOT_DONE = "not done";

function effectText(effect, scale) {
  const [size, least, digits] =
    scale === "risk" ? [100 * Math.abs(effect), 0.1, 1] : [Math.abs(effect), 0.01, 2];
  return size < least / 2 ? `<${least}` : `${effect > 0 ? "+" : "−"}${size.toFixed(digits)}`;
}

function row(name, detail, effect, { scale, largest }) {
  return h(
    `tr.${effect > 0 ? "positive" : "negative"}`,
    h("th", { scope: "row" }, name, detail && h("p.hint", detail)),
    h("td.sides", h("span.push", { "--size": along(Math.abs(effect) / largest / 2) })),
    h("td.number", effectText(effect, scale)),
  );
}

export function factorsCard(model, explanation) {
  if (!explanation) return null;
  const { scale, factors, others, typical, method, limits } = explanation;
  const small = h("p.hint.method", `Method: ${sentence(method)} ${limits}`);
  if (!factors.length) {
    return section(
      "Main factors",
      h("p", "No value moves this patient away from a typical one."),
      small,
    );
  }
  const sizes = { scale, largest: Math.max(Math.abs(others), Math.abs(factors[0].effect)) };
  const rows = factors.map((factor) => {
    const feature = model.features.find(({ name }) => name === factor.feature);
    const value = withUnit(brief(factor.value), factor.value === NOT_DONE ? null : feature.unit);
    return row(
      featureLabel(feature),
      `${value}; typical ${brief(factor.typical)}`,
      factor.effect,
      sizes,
    );
  });
  const [negative, positive] = model.classes.map((label) => className(model, label));
  const [lead, left, right, unit] =
    scale === "risk"
      ? [
          `Against a typical patient's risk of ${riskPercent(typical)}, in percentage points.`,
          "lowers",
          "raises",
          "Effect",
        ]
      : [
          "Against a typical patient, on the pairs' mean vote from −1 to 1. These are not risks.",
          negative,
          positive,
          "Vote",
        ];
  return section(
    "Main factors",
    h("p", lead),
    h(
      "table.chart.factors",
      h(
        "thead",
        h(
          "tr",
          h("th", { scope: "col" }, "Feature"),
          h(
            "th.axis",
            { scope: "col" },
            h("div.ends", h("span", `← ${left}`), h("span", `${right} →`)),
          ),
          h("th.number", { scope: "col" }, unit),
        ),
      ),
      h("tbody", rows, others !== 0 && row("All other features", null, others, sizes)),
    ),
    small,
  );
}
