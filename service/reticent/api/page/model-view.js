// The model: its facts, validation, monitoring, versions and features.

import { guaranteeNote } from "./answer.js";
import { call, failureNote, modelPath } from "./api.js";
import { fill, h, section, table, terms, warnings } from "./dom.js";
import { field } from "./fields.js";
import { monitoringParts } from "./monitoring.js";
import { count, counted, percent, rangeOf } from "./numbers.js";
import { accuracyTable, zoneParts } from "./validation.js";
import { className, dateText, isDistance, pairName, thresholdWords, within } from "./words.js";

const PAIRS_NAMED = 6;

function incidence(model) {
  const { event, competing } = model.incidence;
  const other = competing === null ? "" : `, and ${percent(competing)} of a competing event first`;
  return `${percent(event)}${within(model)}${other}`;
}

function facts(model) {
  const [negative, positive] = model.classes.map((label) => className(model, label));
  const rows = model.classes
    .toReversed()
    .map((label) => `${count(model.rows[label])} ${className(model, label)}`);
  if (model.incidence?.censored) rows.push(`${count(model.incidence.censored)} censored`);
  const pairs = model.pairs.map((pair) => h("p", pairName(pair)));
  const kind = model.simulated ? "simulated patient" : "patient";
  return section(
    "Facts",
    terms([
      ["Predicts", `${positive}${within(model)}, or else ${negative}`],
      ["Population", model.population ?? "Not stated"],
      ["Intended use", model.intended_use ?? "Not stated"],
      ["Trained on", `${counted(model.patients, kind)} (rows: ${rows.join(", ")})`],
      ["Risk in that cohort", model.incidence && incidence(model)],
      ["Version", `${model.version}, made ${dateText(model.created)}`],
      ["Refreshed from", model.lineage && `${model.lineage.parent}. ${model.lineage.check}`],
      ["Rule", `${model.rule}, in the ${model.framework} framework`],
      [
        "Usual threshold",
        thresholdWords(model, model) +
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
    `Validation${within(model)}`,
    h(
      "p",
      "Cross-validated by patient on the training cohort. Results on your own patients may differ.",
    ),
    accuracyTable(model, model.validation),
    zoneParts(model, model.zones),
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
function fetched(parts) {
  const element = h("div.stack");
  let turn = 0;
  async function load() {
    const mine = ++turn;
    fill(element, h("p.hint", "Loading…"));
    const loaded = await parts().catch((failure) => failureNote(failure, load));
    if (mine === turn) fill(element, loaded);
  }
  return { element, load };
}

export function modelView(model) {
  // Outcomes may fall due long after a version was replaced, so each can be looked at.
  const watched = field("Version", h("select", h("option", model.version)));
  watched.element.hidden = true;
  const monitoring = fetched(async () => {
    const query = { version: watched.read().value };
    return monitoringParts(model, await call(modelPath(model.name, "/monitoring"), { query }));
  });
  const versions = fetched(async () => {
    const list = await call(modelPath(model.name, "/versions"));
    const { value } = watched.read();
    fill(
      watched.control,
      list.versions.toReversed().map(({ version }) => h("option", version)),
    );
    watched.set(value);
    watched.element.hidden = list.versions.length < 2;
    return versionTable(list);
  });
  watched.control.addEventListener("change", monitoring.load);
  return {
    element: h(
      "div.stack",
      h(
        "div.columns.even",
        facts(model),
        section("Monitoring", watched.element, monitoring.element),
      ),
      validation(model),
      section("Versions", versions.element),
      features(model),
    ),
    opened: () => [monitoring, versions].forEach((part) => part.load()),
  };
}
