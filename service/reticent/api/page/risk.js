// The risk and its range, and under a blend the zones that the thresholds make of it.

import { h, section, stressed } from "./dom.js";
import { along } from "./numbers.js";
import { levelsOf } from "./words.js";

function zones(model, reply) {
  if (model.rule !== "blend") return null;
  const [negative, positive] = levelsOf(model, reply);
  const [out, into] = negative + positive < 1 - 1e-9 ? [0.5, 0.5] : [1 - negative, positive];
  return h("div.zones", { "--out": along(out), "--in": along(into) });
}

export function riskCard(model, reply, { risk, wording }) {
  const note = h("p.hint", wording.risk_note);
  if (!risk) return section(wording.risk_title, note);
  const positions = {
    "--at": along(risk.probability),
    "--from": along(risk.low),
    "--to": along(risk.high),
  };
  return section(
    wording.risk_title,
    h(
      "div.risk",
      h("p.figure", wording.risk),
      h(
        "div",
        { "aria-hidden": "true" },
        h("div.scale", positions, h("span.range"), h("span.needle")),
        zones(model, reply),
        h("div.ends", h("span", "0%"), h("span", "50%"), h("span", "100%")),
      ),
    ),
    wording.competing && h("p", stressed(wording.competing)),
    note,
  );
}
