// Patients by answer, for an uploaded table or for the model's time in service.

import { h } from "./dom.js";
import { along, count, percent } from "./numbers.js";
import { answerName, reasonName, sideOf } from "./words.js";

export function tallies(model, { patients, answered, unanswered }, levels = model) {
  const rows = [
    ...model.classes
      .toReversed()
      .map((label) => [
        sideOf(model, label),
        answerName(model, levels, label),
        answered[label] ?? 0,
      ]),
    ...Object.entries(unanswered)
      .filter(([, number]) => number)
      .map(([reason, number]) => ["undecided", `Unpredictable: ${reasonName(reason)}`, number]),
  ];
  return h(
    "table.chart.tallies",
    { "aria-label": "Patients by answer" },
    h(
      "tbody",
      rows.map(([kind, name, number]) =>
        h(
          `tr.${kind}`,
          h("th", { scope: "row" }, name),
          h("td.amount", h("span", { "--size": along(number / patients) })),
          h("td.number", h("strong", count(number)), ` (${percent(number / patients)})`),
        ),
      ),
    ),
  );
}
