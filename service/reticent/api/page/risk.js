// A risk as a picture: among 100 people, and on the scale that the thresholds cut into zones.

import { h, svg } from "./dom.js";
import { along } from "./numbers.js";
import { answerName, levelsOf } from "./words.js";

const [COLUMNS, WIDE, HIGH] = [20, 14, 22];

function person(place, kind) {
  const [x, y] = [WIDE * Math.floor(place / (100 / COLUMNS)), HIGH * (place % (100 / COLUMNS))];
  return svg(`path.${kind}`, {
    d: `M${x + 7} ${y + 1}a3 3 0 1 0 .01 0M${x + 2} ${y + 20}v-7a5 5 0 0 1 10 0v7z`,
  });
}

export function people({ risk, risks, horizon, wording }) {
  const competing = risks?.find((each) => each.horizon === horizon)?.competing ?? null;
  // As the words do, it never shows a certainty.
  const events = Math.min(Math.round(100 * risk.probability), 99);
  const ended = Math.min(events + Math.round(100 * competing), 100);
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
      h("p", wording.frequency),
      h(
        "p.hint.keys",
        key("event", "This outcome"),
        competing !== null && key("competing", "Competing event first"),
        key("free", competing === null ? "Not this outcome" : "Neither"),
      ),
    ),
  );
}

export function riskScale(model, reply, risk) {
  const marks = {
    "--at": along(risk.probability),
    "--from": along(risk.low),
    "--to": along(risk.high),
  };
  const [negative, positive] = levelsOf(model, reply);
  const [out, into] = negative + positive < 1 - 1e-9 ? [0.5, 0.5] : [1 - negative, positive];
  const zoned = model.rule === "blend";
  const cut = (chance) => `${+(100 * chance).toPrecision(3)}%`;
  const [low, high] = model.classes.map((label) => answerName(model, reply, label));
  return h(
    "div.risk",
    h(
      zoned ? "div.scale.zoned" : "div.scale",
      { ...marks, "--out": along(out), "--in": along(into), "aria-hidden": "true" },
      h("span.range"),
      h("span.needle"),
    ),
    zoned
      ? h(
          "div.ends",
          h("span.negative", `${low}: up to ${cut(out)}`),
          out < into && h("span", "Between: unpredictable"),
          h("span.positive", `${high}: from ${cut(into)}`),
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
