// A risk as a picture: among 100 people, on the scale that thresholds cut into zones, and over time.

import { h, section, svg, table } from "../lib/dom.js";
import { along } from "../lib/format.js";
import { asPercent, chanceAbove, plot } from "../lib/plot.js";

const [COLUMNS, WIDE, HIGH] = [20, 14, 22];

function person(place, kind) {
  const [x, y] = [WIDE * Math.floor(place / (100 / COLUMNS)), HIGH * (place % (100 / COLUMNS))];
  return svg(`path.${kind}`, {
    d: `M${x + 7} ${y + 1}a3 3 0 1 0 .01 0M${x + 2} ${y + 20}v-7a5 5 0 0 1 10 0v7z`,
  });
}

export function people({ people: [events, competing = null], frequency }) {
  const ended = events + (competing ?? 0);
  const kind = (place) => (place < events ? "event" : place < ended ? "competing" : "free");
  const key = (name, text) => h(`span.swatch.${name}`, text);
  return h(
    "figure.people",
    svg(
      "svg",
      { viewBox: `0 0 ${COLUMNS * WIDE} ${(100 / COLUMNS) * HIGH}`, "aria-hidden": "true" },
      Array.from({ length: 100 }, (_, place) => person(place, kind(place))),
    ),
    h(
      "figcaption",
      h("p", frequency),
      h(
        "p.hint.keys",
        key("event", "This outcome"),
        competing !== null && key("competing", "Competing event first"),
        key("free", competing === null ? "Not this outcome" : "Neither"),
      ),
    ),
  );
}

export function riskScale(risk, { cutoffs, zones }) {
  const marks = {
    "--at": along(risk.probability),
    "--from": along(risk.low),
    "--to": along(risk.high),
  };
  const [out, into] = cutoffs ?? [0, 1];
  return h(
    "div.risk",
    h(
      zones ? "div.scale.zoned" : "div.scale",
      { ...marks, "--out": along(out), "--in": along(into), "aria-hidden": "true" },
      h("span.range"),
      h("span.needle"),
    ),
    zones
      ? h(
          "div.ends",
          h("span.negative", zones[0]),
          out < into && h("span", "Between: unpredictable"),
          h("span.positive", zones[1]),
        )
      : h(
          "div.ends",
          { "aria-hidden": "true" },
          h("span", "0%"),
          h("span", "50%"),
          h("span", "100%"),
        ),
  );
}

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

export function overTimeCard({ risks, horizon, wording }) {
  if (!risks || risks.length < 2) return null;
  const { title, headings, rows, note } = wording.over_time;
  const keys = [null, "event", null, "competing"];
  return section(
    title,
    curve(risks, horizon),
    table(
      headings.map((text, n) => (keys[n] ? h(`span.key.${keys[n]}`, text) : text)),
      rows.map(({ cells }, n) =>
        cells.map((text) => h(risks[n].horizon === horizon ? "strong" : "span", text)),
      ),
      { narrow: true },
    ),
    h("p.hint", `${note} The lines only join the points.`),
  );
}
