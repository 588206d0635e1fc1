// The risk over time, with that of a competing event: a curve, and its figures beneath it.

import { h, section, svg, table } from "./dom.js";
import { riskPercent } from "./numbers.js";
import { asPercent, chanceAbove, plot } from "./plot.js";
import { spanOf } from "./words.js";

function curve(risks, chosen) {
  const top = chanceAbove(
    Math.max(...risks.flatMap(({ high, competing }) => [high, competing ?? 0])),
  );
  const ticks = [0, ...risks.map(({ horizon }) => horizon)];
  const label = (years) => (years ? `${+years.toPrecision(3)} y` : "Now");
  return plot({ to: ticks.at(-1), ticks, label }, { to: top, label: asPercent }, (x, y) => {
    const points = (key) => risks.map((risk) => `${x(risk.horizon)},${y(risk[key])}`);
    const fromZero = (key) => [`${x(0)},${y(0)}`, ...points(key)];
    const line = (kind, key) => [
      svg(`polyline.${kind}`, { points: fromZero(key).join(" ") }),
      risks.map(({ horizon, [key]: chance }) =>
        svg(`circle.${kind}`, { cx: x(horizon), cy: y(chance), r: horizon === chosen ? 5 : 3 }),
      ),
    ];
    return [
      svg("polygon", { points: [...fromZero("high"), ...points("low").toReversed()].join(" ") }),
      risks[0].competing !== null && line("competing", "competing"),
      line("event", "probability"),
    ];
  });
}

export function courseCard({ risks, horizon }) {
  if (!risks || risks.length < 2) return null;
  const competes = risks[0].competing !== null;
  const headings = ["Within", h("span.key.event", "Risk"), "Range"];
  if (competes) headings.push(h("span.key.competing", "Competing event first"));
  const rows = risks.map((risk) =>
    [
      spanOf(risk.horizon),
      riskPercent(risk.probability),
      [...new Set([risk.low, risk.high].map(riskPercent))].join(" to "),
      ...(competes ? [riskPercent(risk.competing)] : []),
    ].map((text) => h(risk.horizon === horizon ? "strong" : "span", text)),
  );
  return section(
    "Risk over time",
    curve(risks, horizon),
    table(headings, rows, { narrow: true }),
    h("p.hint", `The answer above is for ${spanOf(horizon)}. The lines only join the points.`),
  );
}
