// The model: its facts, validation, monitoring, versions and features.

import { guaranteeNote } from "./answer.js";
import { call, failureNote, modelPath } from "./api.js";
import { fill, h, section, table, terms, warnings } from "./dom.js";
import { monitoringParts } from "./monitoring.js";
import { count, counted, rangeOf, thresholdText } from "./numbers.js";
import { accuracyTable } from "./validation.js";
import { className, dateText, isDistance, pairName, within } from "./words.js";

const PAIRS_NAMED = 6;

function facts(model) {
  const [negative, positive] = model.classes.map((label) => className(model, label));
  const rows = model.classes
    .toReversed()
    .map((label) => `${count(model.rows[label])} ${className(model, label)}`);
  const pairs = model.pairs.map(pairName).join("; ");
  const kind = model.simulated ? "simulated patient" : "patient";
  return section(
    "Facts",
    terms([
      ["Predicts", `${positive}${within(model)}, or else ${negative}`],
      ["Population", model.population ?? "Not stated"],
      ["Intended use", model.intended_use ?? "Not stated"],
      ["Trained on", `${counted(model.patients, kind)} (rows: ${rows.join(", ")})`],
      ["Version", `${model.version}, made ${dateText(model.created)}`],
      ["Refreshed from", model.lineage && `${model.lineage.parent}. ${model.lineage.check}`],
      ["Rule", `${model.rule}, in the ${model.framework} framework`],
      [
        "Usual threshold",
        thresholdText(model.threshold) +
          (model.pairs.every(isDistance) ? " (a distance, not a chance)" : ""),
      ],
      [
        "Pairs",
        model.pairs.length > PAIRS_NAMED
          ? h("details", h("summary", `${model.pairs.length} pairs`), pairs)
          : pairs,
      ],
    ]),
  );
}

function validation(model) {
  return section(
    "Validation",
    h(
      "p",
      "Cross-validated by patient on the training cohort. Results on your own patients may differ.",
    ),
    accuracyTable(model, model.validation),
    guaranteeNote(model.guarantee),
    warnings(model.warnings.map(({ message }) => message)),
  );
}

function features(model) {
  const need = ({ name, required }) =>
    required ? "Required" : model.unused.includes(name) ? "Not used" : "Optional";
  return section(
    "Features",
    table(
      ["Column", "Meaning", "Unit", "Accepts", "Need"],
      model.features.map((feature) => [
        h("code", feature.name),
        feature.description,
        feature.unit,
        feature.categories.join(", ") || rangeOf(feature) || "Any number",
        need(feature),
      ]),
    ),
  );
}

function versionTable({ versions }) {
  return table(
    ["Version", "Made", "Rule", "Patients", "Origin"],
    versions
      .toReversed()
      .map((each) => [
        [h("code", each.version), each.current && h("span.current", " in use")],
        each.created && dateText(each.created),
        each.rule,
        each.patients && count(each.patients),
        each.problem ??
          (each.parent ? `Refreshed from ${each.parent}. ${each.check}` : "Trained afresh"),
      ]),
  );
}

/** A part that is fetched on its own, so that a key which may not see it still sees the rest. */
function fetched(path, query, render) {
  const element = h("div.stack");
  async function load() {
    fill(element, h("p.hint", "Loading…"));
    try {
      fill(element, render(await call(path, { query })));
    } catch (failure) {
      fill(element, failureNote(failure, load));
    }
  }
  return { element, load };
}

export function modelView(model) {
  const { name, version } = model;
  const monitoring = fetched(modelPath(name, "/monitoring"), { version }, (report) =>
    monitoringParts(model, report),
  );
  const versions = fetched(modelPath(name, "/versions"), {}, versionTable);
  return {
    element: h(
      "div.stack",
      h("div.columns.even", facts(model), section("Monitoring", monitoring.element)),
      validation(model),
      section("Versions", versions.element),
      features(model),
    ),
    opened: () => [monitoring, versions].forEach((part) => part.load()),
  };
}
