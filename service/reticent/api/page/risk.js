// The risk and its range, and under a blend the zones that the thresholds make of it.

import { h, section } from "./dom.js";
import { along, riskPercent } from "./numbers.js";
import { againstTheOdds, className, levelsOf, outcomeName } from "./words.js";

const cutoffText = (risk) => `${+(100 * risk).toPrecision(3)}%`;

function zones(model, reply) {
  if (model.rule !== "blend") return null;
  const [negative, positive] = levelsOf(model, reply);
  const [out, into] = negative + positive < 1 - 1e-9 ? [0.5, 0.5] : [1 - negative, positive];
  const [low, high] = againstTheOdds(model, reply)
    ? ["lower risk", "higher risk"]
    : model.classes.map((label) => className(model, label));
  return {
    bar: h("div.zones", { "--out": along(out), "--in": along(into) }),
    words: `The answer is ${low} up to ${cutoffText(out)}, and ${high} from ${cutoffText(into)}. `,
  };
}

export function riskCard(model, reply, { risk, reason }) {
  const title = `Risk of ${outcomeName(model)}`;
  if (!risk) return section(title, h("p.hint", "This model gives no risk as a percentage."));
  const [low, high] = [riskPercent(risk.low), riskPercent(risk.high)];
  const span = low === high ? low : `${low} to ${high}`;
  const positions = {
    "--at": along(risk.probability),
    "--from": along(risk.low),
    "--to": along(risk.high),
  };
  const marked = zones(model, reply);
  return section(
    title,
    h(
      "div.risk",
      h("p.figure", riskPercent(risk.probability)),
      h(
        "div",
        { "aria-hidden": "true" },
        h("div.scale", positions, h("span.range"), h("span.needle")),
        marked?.bar,
        h("div.ends", h("span", "0%"), h("span", "50%"), h("span", "100%")),
      ),
    ),
    h(
      "p.hint",
      marked?.words,
      model.blends
        ? `With another cohort, or with missing values known, it could be ${span} (90% range).`
        : `Range across pairs: ${span}.`,
      reason && " The model makes no prediction from this risk.",
    ),
  );
}
