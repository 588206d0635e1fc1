// A patient's scores over the visits that an answer used: a small plot for each that matters most.

import { h, section, svg, terms } from "../lib/dom.js";
import { labelOf } from "../lib/format.js";
import { plot } from "../lib/plot.js";
import { clockOfRecord, visitsOf } from "../lib/visits.js";

const [MOST_PLOTS, WIDTH, HEIGHT, LABEL_ROOM] = [4, 280, 130, 30];

const shown = (value) => (typeof value === "number" ? `${+value.toPrecision(6)}` : value);

/** Round ends, far enough apart that a trifling change does not fill the plot. */
function axisFor({ min, max, whole }, values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const least = (min != null && max != null ? max - min : Math.max(-low, high)) / 5 || 1;
  const spare = Math.max(least - (high - low), 0) / 2;
  const half = Math.max((high - low) / 2 + spare, whole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(half));
  const step = power * [1, 2, 5, 10].find((each) => each * power >= half);
  const first = Math.floor(Math.max(low - spare, min ?? (low < 0 ? -Infinity : 0)) / step);
  const last = Math.max(Math.ceil(Math.min(high + spare, max ?? Infinity) / step), first + 1);
  const ticks = Array.from({ length: last - first + 1 }, (_, n) => (first + n) * step);
  return { from: ticks[0], to: ticks.at(-1), ticks, label: shown };
}

/** Every plot spans all of the visits, so that they can be read together. */
function scorePlot(feature, points, visits, clock) {
  const at = ({ when }) => Date.parse(when);
  const ends = new Map([visits[0], visits.at(-1)].map((end) => [at(end), clock.text(end.when)]));
  const across = {
    from: at(visits[0]),
    to: at(visits.at(-1)),
    ticks: [...ends.keys()],
    label: (tick) => ends.get(tick),
    inset: 16,
  };
  const marks = (x, y) => {
    const places = points.map((point) => [x(at(point)), y(point.value)]);
    let labelled = Infinity;
    const mark = ([cx, cy], n) => {
      const hasRoom = labelled - cx >= LABEL_ROOM;
      if (hasRoom) labelled = cx;
      const { value, when } = points.at(-1 - n);
      const kind = when === visits.at(-1).when ? "circle.score" : "circle.score.earlier";
      return [
        svg(kind, { cx, cy, r: 3.5 }),
        hasRoom && svg("text.value", { x: cx, y: cy - 8 }, shown(value)),
      ];
    };
    return [svg("polyline.score", { points: places.join(" ") }), places.toReversed().map(mark)];
  };
  const values = points.map(({ value }) => value);
  return plot(across, axisFor(feature, values), marks, HEIGHT, WIDTH);
}

/** The same figures as text, for every feature whose history counts. */
function allValues(model, visits, clock) {
  const told = (features) =>
    [...features].map(([name, value]) => `${labelOf(model, name)}: ${shown(value)}`).join("; ");
  return h(
    "details",
    h("summary", "The values at each visit"),
    terms(visits.map(({ when, features }) => [clock.text(when), told(features) || "None"])),
  );
}

export function scoresCard(model, { visits_used: used, explanation, wording }, record) {
  if (!model.history || !(used > 1)) return null;
  const clock = clockOfRecord(model, record);
  const visits = visitsOf(model, record, clock).slice(-used);
  // The factors come largest first, and so do the plots.
  const trends = new Map(
    (explanation?.factors ?? [])
      .map(({ feature, trend }, n) => trend && [feature, wording.factors.rows[n].cells[0]])
      .filter(Boolean),
  );
  const figure = (name) => {
    const feature = model.features.find((each) => each.name === name);
    const points = visits
      .map(({ when, features }) => ({ when, value: features.get(name) }))
      .filter(({ value }) => typeof value === "number");
    if (!points.length || points[0].when === visits.at(-1).when) return null;
    const title = labelOf(model, name) + (feature.unit ? ` (${feature.unit})` : "");
    const told = points.map(({ when, value }) => `${shown(value)} on ${clock.text(when)}`);
    return h(
      "figure",
      h("figcaption", trends.get(name) ?? title),
      h(
        "div",
        { role: "img", "aria-label": `${title}: ${told.join("; ")}` },
        scorePlot(feature, points, visits, clock),
      ),
    );
  };
  const names = new Set([...trends.keys(), ...model.history.features]);
  const figures = [...names].map(figure).filter(Boolean).slice(0, MOST_PLOTS);
  const card = section(
    "Scores over time",
    figures.length > 0 && h("div.multiples", figures),
    allValues(model, visits, clock),
  );
  card.classList.add("scores");
  return card;
}
