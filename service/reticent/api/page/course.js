// The risk over time, with that of a competing event: a curve, and its figures beneath it.

import { h, section, svg, table } from "./dom.js";
import { riskPercent } from "./numbers.js";
import { spanOf } from "./words.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [460, 190, 48, 18, 12, 26];

function curve(risks, chosen) {
  const highest = Math.max(...risks.flatMap(({ high, competing }) => [high, competing ?? 0]));
  const top = [0.1, 0.2, 0.4, 0.6, 0.8, 1].find((each) => each >= highest);
  const x = (years) => LEFT + (years / risks.at(-1).horizon) * (WIDTH - LEFT - RIGHT);
  const y = (chance) => HEIGHT - BOTTOM - (chance / top) * (HEIGHT - TOP - BOTTOM);
  const points = (key) => risks.map((risk) => `${x(risk.horizon)},${y(risk[key])}`);
  const fromZero = (key) => [`${x(0)},${y(0)}`, ...points(key)];
  const line = (kind, key) => [
    svg(`polyline.${kind}`, { points: fromZero(key).join(" ") }),
    risks.map(({ horizon, [key]: chance }) =>
      svg(`circle.${kind}`, { cx: x(horizon), cy: y(chance), r: horizon === chosen ? 5 : 3 }),
    ),
  ];
  return svg(
    "svg.course",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, "aria-hidden": "true" },
    [0, top / 2, top].map((chance) => [
      svg("line.grid", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(chance), y2: y(chance) }),
      svg("text.up", { x: LEFT - 6, y: y(chance) + 4 }, `${Math.round(100 * chance)}%`),
    ]),
    [0, ...risks.map(({ horizon }) => horizon)].map((years) =>
      svg("text", { x: x(years), y: HEIGHT - 8 }, years ? `${+years.toPrecision(3)} y` : "Now"),
    ),
    svg("polygon", { points: [...fromZero("high"), ...points("low").toReversed()].join(" ") }),
    risks[0].competing !== null && line("competing", "competing"),
    line("event", "probability"),
  );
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
    table(headings, rows),
    h("p.hint", `The answer above is for ${spanOf(horizon)}. The lines only join the points.`),
  );
}
