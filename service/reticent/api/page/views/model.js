// The model: its facts, validation, versions and features.

import { guaranteeNote } from "../components/answer.js";
import { groupCutoffs, groupsInValidation } from "../components/groups.js";
import { publication } from "../components/publication.js";
import { accuracyTable, earlierNote, setParts, zoneParts } from "../components/validation.js";
import { call, fetched, modelPath } from "../lib/api.js";
import { h, section, table, terms, warnings } from "../lib/dom.js";
import {
  callName,
  className,
  count,
  counted,
  dateText,
  isSeveral,
  labelOf,
  listedClasses,
  percent,
  rangeOf,
  roughSpan,
  within,
} from "../lib/format.js";

const PAIRS_NAMED = 6;

function incidence(model) {
  const { event, competing } = model.incidence;
  const other = competing === null ? "" : `, and ${percent(competing)} of a competing event first`;
  return `${percent(event)}${within(model)}${other}`;
}

const prevalence = ({ statement, equal_classes: equal }) =>
  equal ? h("p.note.caution", statement) : statement;

function earlierVisits(model) {
  const labels = model.history.features.map((name) => labelOf(model, name));
  const used = [...labels, "the time in follow-up"].join("; ");
  return `About ${roughSpan(model.history.look_back)} back, for ${used}`;
}

function predicts(model) {
  const names = model.classes.map((label) => className(model, label));
  if (!isSeveral(model)) return `${names[1]}${within(model)}, or else ${names[0]}`;
  const kind = model.ordered ? "stages, in this order" : "classes";
  return `One of ${names.length} ${kind}${within(model)}: ${names.join("; ")}`;
}

function facts(model) {
  const rows = listedClasses(model).map(
    (label) => `${count(model.rows[label])} ${className(model, label)}`,
  );
  if (model.incidence?.censored) rows.push(`${count(model.incidence.censored)} censored`);
  const pairs = Object.values(model.names.pairs).map((name) => h("p", name));
  const distance = model.estimate === "distance" ? " (a distance, not a chance)" : "";
  const stricter = model.group_cutoffs.length ? ", with stricter cut-offs in some groups" : "";
  const kind = model.simulated ? "simulated patient" : "patient";
  return section(
    "Facts",
    terms([
      ["Predicts", predicts(model)],
      ["Population", model.population ?? "Not stated"],
      ["Prevalence", model.prevalence && prevalence(model.prevalence)],
      ["Intended use", model.intended_use ?? "Not stated"],
      ["Trained on", `${counted(model.patients, kind)} (rows: ${rows.join(", ")})`],
      ["Risk in that cohort", model.incidence && incidence(model)],
      ["Earlier visits", model.history && earlierVisits(model)],
      ["Version", `${model.version}, made ${dateText(model.created)}`],
      [
        model.recalibration || model.prevalence?.basis === "site" ? "Recalibrated from" : "Refreshed from",
        model.lineage && `${model.lineage.parent}. ${model.lineage.check}`,
      ],
      ["Rule", `${model.rule}, in the ${model.framework} framework`],
      ["Usual threshold", model.names.thresholds + distance + stricter],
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
      model.recalibration
        ? `Cross-validated on the ${count(model.recalibration.patients)} patients whom it was recalibrated on.`
        : "Cross-validated by patient on the training cohort. Results on your own patients may differ.",
    ),
    earlierNote(model),
    model.weighted &&
      h(
        "p.hint",
        model.censored
          ? "Some patients' follow-up ended early, so the rates are weighted estimates."
          : "The cohort is weighted to the population that it stands for, so the rates are estimates.",
      ),
    accuracyTable(model, model.validation, model.weighted),
    zoneParts(model, model.zones, model.weighted),
    setParts(model, model, model.weighted),
    guaranteeNote(model.guarantee),
    Object.entries(model.withheld_from).map(([label, level]) =>
      h(
        "p.hint",
        `The answer ${callName(model, label)} is withheld at a threshold of ${level} or above, ` +
          "since it fell short there. These figures still count such answers.",
      ),
    ),
    warnings(model.warnings.map(({ message }) => message)),
    model.warnings.length > 0 &&
      h("p.hint", "These notes are from training. Whoever trains the model can act on them."),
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
          (each.parent
            ? `${each.recalibrated ? "Recalibrated" : "Refreshed"} from ${each.parent}. ${each.check}`
            : "Trained afresh"),
      ]),
  );
}

export function modelView(model) {
  const versions = fetched(async () =>
    versionTable(await call(modelPath(model.name, "/versions"))),
  );
  return {
    element: h(
      "div.stack",
      facts(model),
      validation(model),
      groupsInValidation(model),
      groupCutoffs(model),
      section("Versions", versions.element),
      features(model),
      publication(model),
    ),
    opened: versions.load,
  };
}
