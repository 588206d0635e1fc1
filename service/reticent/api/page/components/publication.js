// What a paper prints of a model: each feature's effect, and a regression's equation.

import { call, fetched, modelPath } from "../lib/api.js";
import { disclosure, fill, h, svg, table } from "../lib/dom.js";
import { className, isSeveral, labelOf, percent, within } from "../lib/format.js";
import { asPercent, chanceAbove, plot, pointRange } from "../lib/plot.js";
import { classField } from "./fields.js";

const MOST_DRAWN = 12;
const MOST_CATEGORIES = 4;

const short = (value) => (typeof value === "number" ? String(+value.toPrecision(3)) : value);

function curve(effect, up) {
  const { points } = effect;
  const [from, to] = [points[0].value, points.at(-1).value];
  const ticks = [from, points[points.length >> 1].value, to];
  return plot({ from, to, ticks, label: short }, up, (x, y) => {
    const line = (own, part) => own.map((point) => `${x(point.value)},${y(point[part])}`).join(" ");
    const band = () => `${line(points, "low")} ${line(points.toReversed(), "high")}`;
    return [
      points[0].low !== null && svg("polygon", { points: band() }),
      svg("polyline.event", { points: line(points, "risk") }),
    ];
  });
}

function dots({ points }, up) {
  const label = (place) => points[place].value.slice(0, 12);
  const across = { from: -0.5, to: points.length - 0.5, ticks: [...points.keys()], label };
  return plot(across, up, (x, y) =>
    points.map(({ risk, low, high }, place) =>
      pointRange(x, y, place, { value: risk, low: low ?? risk, high: high ?? risk }),
    ),
  );
}

function effectFigure(model, effect, up) {
  const named = typeof effect.typical === "string";
  const told = named ? effect.points : [effect.points[0], effect.points.at(-1)];
  const words = told.map(({ value, risk }) => `${percent(risk)} at ${short(value)}`);
  return h(
    "figure",
    h("h3", labelOf(model, effect.feature), effect.unit && ` (${effect.unit})`),
    named ? effect.points.length <= MOST_CATEGORIES && dots(effect, up) : curve(effect, up),
    h("figcaption.hint", words.join(", ")),
  );
}

function effectsOf(model, what, effects) {
  if (effects[0].scale !== "risk") return h("p", "This model gives no risk to draw.");
  const drawn = effects.slice(0, MOST_DRAWN);
  const highest = Math.max(...drawn.flatMap(({ points }) => points.map((p) => p.high ?? p.risk)));
  const up = { to: chanceAbove(highest), label: asPercent };
  return [
    h(
      "p",
      `The ${what}${within(model)} for a typical ` +
        "patient, as one feature changes. These are associations, not causes." +
        (effects.length > MOST_DRAWN ? ` The ${MOST_DRAWN} largest are shown.` : ""),
    ),
    h(
      "div.plots",
      drawn.map((effect) => effectFigure(model, effect, up)),
    ),
  ];
}

function sizeOf({ points }) {
  const risks = points.map(({ risk }) => risk);
  return Math.max(...risks) - Math.min(...risks);
}

function effectParts(model, { effects }) {
  if (!isSeveral(model))
    return effectsOf(model, `risk of ${className(model, model.positive_class)}`, effects);
  const [chosen, shown] = [classField(model, "Class", draw), h("div.stack")];
  function draw() {
    const { value } = chosen.read();
    const own = effects
      .filter(({ of_class: label }) => label === value)
      .sort((a, b) => sizeOf(b) - sizeOf(a));
    return fill(shown, effectsOf(model, `chance of ${className(model, value)}`, own));
  }
  return [h("div.heading", chosen.element), draw()];
}

function equationParts(model, equation) {
  const change = ({ category, typical, step, unit }) =>
    category === null ? `+${step} ${unit ?? ""}` : `${category} against ${typical}`;
  const area = equation.comparisons.find(({ measure }) => measure === "auc");
  return [
    h(
      "p",
      "A logistic regression of the same cohort, for publishing. It does not make the answers." +
        (equation.classifier === "lr" ? "" : " Its penalty draws odds ratios toward 1.") +
        (area
          ? ` Its AUC is ${area.equation.toFixed(3)}, and the model's ${area.model.toFixed(3)}.`
          : ""),
    ),
    table(
      ["Feature", "Change", "Odds ratio", "95% interval"],
      equation.terms.map((term) => [
        labelOf(model, term.feature),
        change(term),
        short(term.odds_ratio),
        `${short(term.low)} to ${short(term.high)}`,
      ]),
    ),
  ];
}

/** Fetched when it is first opened. */
function onDemand(title, model, path, parts) {
  const query = { version: model.version, horizon: model.horizon };
  const { element, load } = fetched(async () =>
    parts(model, await call(modelPath(model.name, path), { query })),
  );
  const whole = disclosure(title, element);
  whole.addEventListener("toggle", load, { once: true });
  return whole;
}

export const publication = (model) => [
  onDemand("Each feature's effect", model, "/effects", effectParts),
  !isSeveral(model) && onDemand("Odds ratios", model, "/equation", equationParts),
];
