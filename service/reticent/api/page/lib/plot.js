// The frame of a small plot. Its figures also stand in a table, so screen readers skip it.

import { svg } from "./dom.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [48, 34, 12, 26];

export const asPercent = (chance) => `${+(100 * chance).toFixed(1)}%`;

/** A round top for an axis of chances. */
export const chanceAbove = (highest) =>
  [0.1, 0.2, 0.4, 0.6, 0.8, 1].find((each) => each >= highest);

/**
 * `across` and `up` are `{from, to, ticks, label}`. `marks(x, y)` draws in their units.
 * `across.inset` keeps the marks clear of the labels at the side.
 */
export function plot(across, up, marks, height = 190, width = 460) {
  const share = ({ from = 0, to }, value) => (to === from ? 0.5 : (value - from) / (to - from));
  const start = LEFT + (across.inset ?? 0);
  const x = (value) => start + share(across, value) * (width - start - RIGHT);
  const y = (value) => height - BOTTOM - share(up, value) * (height - TOP - BOTTOM);
  return svg(
    "svg.plot",
    { viewBox: `0 0 ${width} ${height}`, "aria-hidden": "true" },
    (up.ticks ?? [0, up.to / 2, up.to]).map((value) => [
      svg("line.grid", { x1: LEFT, x2: width - RIGHT, y1: y(value), y2: y(value) }),
      svg("text.up", { x: LEFT - 6, y: y(value) + 4 }, up.label(value)),
    ]),
    across.ticks.map((value) =>
      svg("text.across", { x: x(value), y: height - 8 }, across.label(value)),
    ),
    marks(x, y),
  );
}

/** A point with its range. */
export const pointRange = (x, y, at, { value, low, high }, kind = "event") => [
  svg(`line.whisker.${kind}`, { x1: x(at), x2: x(at), y1: y(low), y2: y(high) }),
  svg(`circle.${kind}`, { cx: x(at), cy: y(value), r: 4 }),
];
