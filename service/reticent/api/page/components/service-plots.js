// How a version's risks compare with what happened, and how much it has been used.

import { h, section, svg, table } from "../lib/dom.js";
import { count, counted, dayText, percent, within } from "../lib/format.js";
import { asPercent, chanceAbove, plot, pointRange } from "../lib/plot.js";

const DAY_MS = 86_400_000;
const MOST_BARS = 60;

const figures = (headings, rows) =>
  h("details", h("summary", "The figures"), table(headings, rows));

const rate = ({ value, low, high }) => `${percent(value)} (${percent(low)} to ${percent(high)})`;

/** `noun` is what was predicted: a risk, or one class's chance. */
export function calibrationCard({ calibration, horizon }, noun) {
  const title = `Calibration${within({ horizon })}`;
  const groups = calibration.filter(({ observed }) => observed.value !== null);
  if (!groups.length)
    return section(title, h("p", `Too few patients with a ${noun} have an outcome that counts.`));
  const to = chanceAbove(
    Math.max(...groups.flatMap(({ risk, observed }) => [risk, observed.high])),
  );
  const marks = (x, y) => [
    svg("line.ideal", { x1: x(0), y1: y(0), x2: x(to), y2: y(to) }),
    groups.map(({ risk, observed }) => pointRange(x, y, risk, observed)),
  ];
  return section(
    title,
    h(
      "p.hint",
      `Across: the ${noun} that a group of patients was given. Up: how many of them had the outcome, with its 90% interval. True ${noun}s lie on the dashed line.`,
    ),
    plot({ to, ticks: [0, to / 2, to], label: asPercent }, { to, label: asPercent }, marks, 240),
    figures(
      [`Mean ${noun}`, "Patients", "Had the outcome"],
      groups.map(({ risk, patients, observed }) => [
        percent(risk),
        count(patients),
        rate(observed),
      ]),
    ),
  );
}

export function periodsCard({ periods, horizon }, noun) {
  const title = `Calibration over time${horizon ? "," : ""}${within({ horizon })}`;
  const known = periods.filter(({ observed }) => observed.value !== null);
  if (!known.length)
    return section(title, h("p", "No period has enough patients with an outcome that counts."));
  const at = ({ start }) => Date.parse(start);
  const month = (time) =>
    new Date(time).toLocaleDateString(undefined, {
      year: "numeric",
      month: "short",
      timeZone: "UTC",
    });
  const [from, to] = [at(known[0]), at(known.at(-1))];
  const top = chanceAbove(
    Math.max(...known.flatMap(({ risk, observed }) => [risk, observed.high])),
  );
  const marks = (x, y) => [
    svg("polyline.competing", {
      points: known.map((each) => `${x(at(each))},${y(each.risk)}`).join(" "),
    }),
    known.map((each) => [
      pointRange(x, y, at(each), each.observed),
      svg("circle.competing", { cx: x(at(each)), cy: y(each.risk), r: 3 }),
    ]),
  ];
  return section(
    title,
    h(
      "p.hint.keys",
      "By when they were assessed:",
      h("span.swatch.competing", `Mean ${noun}`),
      h("span.swatch.event", "Had the outcome"),
    ),
    plot(
      { from, to, ticks: [...new Set([from, to])], label: month },
      { to: top, label: asPercent },
      marks,
      240,
    ),
    figures(
      ["From", `Mean ${noun}`, "Had the outcome"],
      known.map((each) => [month(at(each)), percent(each.risk), rate(each.observed)]),
    ),
  );
}

export function volumeCard({ volume, horizon }) {
  if (!volume.length)
    return section("Volume", h("p", `This version has made no prediction${within({ horizon })}.`));
  // Up to today and over two weeks at least, so that a silence shows.
  const today = Math.floor(Date.now() / DAY_MS);
  const dayOf = ({ day }) => Date.parse(day) / DAY_MS;
  const first = Math.min(dayOf(volume[0]), today - 13);
  const span = Math.max(today, dayOf(volume.at(-1))) - first + 1;
  const step = [1, 7, 28, 91].find((days) => span / days <= MOST_BARS) ?? 365;
  const bars = Array.from({ length: Math.ceil(span / step) }, () => ({
    predictions: 0,
    answered: 0,
  }));
  for (const each of volume) {
    const bar = bars[Math.floor((dayOf(each) - first) / step)];
    bar.predictions += each.predictions;
    bar.answered += each.answered;
  }
  const most = Math.max(...bars.map(({ predictions }) => predictions));
  const unit = 2 * 10 ** Math.max(Math.floor(Math.log10(most)) - 1, 0);
  const start = (place) =>
    dayText(new Date((first + Math.floor(place) * step) * DAY_MS).toISOString().slice(0, 10));
  const marks = (x, y) =>
    bars.map((bar, place) =>
      ["predictions", "answered"].map((part) =>
        svg(`rect.${part}`, {
          x: x(place + 0.1),
          width: x(0.8) - x(0),
          y: y(bar[part]),
          height: y(0) - y(bar[part]),
        }),
      ),
    );
  return section(
    "Volume",
    h(
      "p.hint.keys",
      `Predictions${within({ horizon })} ${step === 1 ? "each day" : `every ${counted(step, "day")}`}, in UTC:`,
      h("span.swatch.answered", "Answered"),
      h("span.swatch.free", "Unpredictable"),
    ),
    plot(
      { to: bars.length, ticks: [0.5, bars.length - 0.5], label: start },
      { to: unit * Math.ceil(most / unit), label: count },
      marks,
      240,
    ),
    figures(
      ["From", "Predictions", "Answered"],
      bars
        .map((bar, place) => [start(place), count(bar.predictions), count(bar.answered)])
        .toReversed(),
    ),
  );
}
