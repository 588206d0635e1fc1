// The risk and its range across pairs. It is kept apart from the estimates, which are no risks.

import { h, section } from "./dom.js";
import { along, riskPercent } from "./numbers.js";
import { outcomeName } from "./words.js";

export function riskCard(model, { risk, reason }) {
  const title = `Risk of ${outcomeName(model)}`;
  if (!risk) return section(title, h("p.hint", "This model gives no risk as a percentage."));
  const [low, high] = [riskPercent(risk.low), riskPercent(risk.high)];
  const positions = {
    "--at": along(risk.probability),
    "--from": along(risk.low),
    "--to": along(risk.high),
  };
  return section(
    title,
    h(
      "div.risk",
      h("p.figure", riskPercent(risk.probability)),
      h(
        "div",
        { "aria-hidden": "true" },
        h("div.scale", positions, h("span.range"), h("span.needle")),
        h("div.ends", h("span", "Unlikely"), h("span", "Even"), h("span", "Likely")),
      ),
    ),
    h(
      "p.hint",
      `Range across pairs: ${low === high ? low : `${low} to ${high}`}.`,
      reason && " The model makes no prediction from this risk.",
    ),
  );
}
