// Several classes as bars. One that is still possible has a solid bar, and says so in words.

import { h } from "../lib/dom.js";
import { along } from "../lib/format.js";

/** Stages stand in their order, and other classes likeliest first, as the wording has them. */
export function chanceBars(model, { probabilities, possible_classes: possible, wording }) {
  if (!wording.chances) return null;
  const chances = new Map(Object.entries(probabilities));
  const falling = model.classes.toSorted((a, b) => chances.get(b) - chances.get(a));
  function row(label) {
    const [name, chance, standing] = wording.chances.rows[falling.indexOf(label)].cells;
    return h(
      possible.includes(label) ? "tr.possible" : "tr",
      h("th", { scope: "row" }, name),
      h("td.amount", h("span", { "--size": along(chances.get(label)) })),
      h("td.number", chance),
      h("td.standing", standing),
    );
  }
  return h(
    "table.chart.chances",
    h("caption", wording.chances.title),
    h("tbody", (model.ordered ? model.classes : falling).map(row)),
  );
}
