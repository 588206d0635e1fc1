// What lies behind an answer: the features that moved it, and each pair's part in it.

import { h, section, table } from "../lib/dom.js";
import { along, levelsOf, sideOf, thresholdText } from "../lib/format.js";

const ROOMY_PAIRS = 8;

const heading = (kind, ...children) => h(`th${kind}`, { scope: "col" }, children);

export function factorsCard({ explanation, wording }) {
  if (!explanation) return null;
  const { title, lead, headings, rows, note } = wording.factors;
  const effects = [...explanation.factors.map(({ effect }) => effect), explanation.others];
  const largest = Math.max(...effects.map(Math.abs));
  const row = ({ cells: [label, values, size] }, n) =>
    h(
      `tr.${effects[n] > 0 ? "positive" : "negative"}`,
      h("th", { scope: "row" }, label, values && h("p.hint", values)),
      h("td.sides", h("span.push", { "--size": along(Math.abs(effects[n]) / largest / 2) })),
      h("td.number", size),
    );
  const [feature, left, right, unit] = headings;
  const sides = h("div.ends", h("span", `← ${left}`), h("span", `${right} →`));
  const head = h("tr", heading("", feature), heading(".axis", sides), heading(".number", unit));
  return section(
    title,
    h("p", lead),
    rows.length > 0 && h("table.chart.factors", h("thead", head), h("tbody", rows.map(row))),
    h("p.hint.method", note),
  );
}

function weightsTable(headings, votes) {
  const rows = votes
    .toSorted((a, b) => b.weight - a.weight)
    .map(({ isSource, cells: [name, ...rest] }) => [isSource ? h("strong", name) : name, ...rest]);
  return table(headings, rows);
}

function estimateRow(model, vote, place, threshold) {
  const [name, says, estimate] = vote.cells;
  const classes = [
    sideOf(model, vote.predicted_class),
    vote.reaches_threshold && "reached",
    vote.isSource && "source",
  ];
  return h(
    ["tr", ...classes.filter(Boolean)].join("."),
    { "--threshold": place(threshold) },
    h("th", { scope: "row" }, name),
    h("td.vote", says),
    h(
      "td.track",
      h("span.mark", { "--at": place(vote.uncertainty_estimate) }),
      h(
        "span.unseen",
        vote.reaches_threshold ? "Counts" : "Does not count",
        vote.isSource && ", and gave the answer",
      ),
    ),
    h("td.number", estimate),
  );
}

/** Each pair's estimate, drawn against the threshold. */
function estimatesChart(model, reply, [pair, says, estimate], unsorted) {
  const levels = levelsOf(model, reply);
  const levelOf = (vote) => levels[model.classes.indexOf(vote.predicted_class)];
  const votes = unsorted.toSorted((a, b) => b.uncertainty_estimate - a.uncertainty_estimate);
  const lowest = Math.min(...levels, votes.at(-1).uncertainty_estimate);
  const start = lowest < 0.5 || model.estimate === "distance" ? 0 : 0.5;
  const place = (value) => along((value - start) / (1 - start));
  const flag = `Threshold ${reply.threshold === null ? "by class" : thresholdText(reply.threshold)}`;
  const axis = heading(".axis", h("span.flag", flag));
  const ends = h("div.ends", h("span", String(start)), h("span", "surer →"), h("span", "1"));
  return [
    h(
      `table.chart.pairs${votes.length > ROOMY_PAIRS ? ".dense" : ""}`,
      { "--threshold": place(Math.max(...levels)) },
      h("thead", h("tr", heading("", pair), heading("", says), axis, heading(".number", estimate))),
      h(
        "tbody",
        votes.map((vote) => estimateRow(model, vote, place, levelOf(vote))),
      ),
      h(
        "tfoot",
        { "aria-hidden": "true" },
        h("tr", h("td", { colspan: 2 }), h("td.axis", ends), h("td")),
      ),
    ),
    h("p.hint", "A filled mark counts."),
  ];
}

export function pairsCard(model, reply, { details, source, wording }) {
  const { title, lead, headings, rows, note } = wording.pairs;
  const votes = details.map((vote, n) => ({
    ...vote,
    cells: rows[n].cells,
    isSource: vote.classifier === source?.classifier && vote.method === source?.method,
  }));
  return section(
    title,
    lead && h("p", lead),
    votes[0].weight === null
      ? estimatesChart(model, reply, headings, votes)
      : weightsTable(headings, votes),
    h("p.hint", note),
  );
}
