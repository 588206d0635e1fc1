// The part of the patient's form that dates this assessment and takes the earlier visits.

import { failureNote, may } from "../lib/api.js";
import { ask, button, fill, h, newId } from "../lib/dom.js";
import { counted, labelOf, roughSpan } from "../lib/format.js";
import { currentKey } from "../lib/key.js";
import { MOST_VISITS, clockOf, recordedVisits } from "../lib/visits.js";
import { allValid, featureField, field } from "./fields.js";

const KINDS = {
  unknown: "Earlier visits not known",
  first: "This is the first visit",
  listed: "Enter earlier visits",
};

/** A date that is half typed has no value, and must not pass for a blank. */
function dateField(label, clock, hint, objection) {
  const control = h("input", { type: clock.type, min: clock.of("1900-01-01T00:00:00Z") });
  const parse = (when) => {
    const isWhole = control.validity.valid && !/^\d{5}/.test(when);
    const error = isWhole ? objection(when) : "Enter the whole date.";
    return error ? { error } : { value: when };
  };
  const self = field(label, control, { hint, parse });
  // It reports a change at each digit of the year, so it is checked when it is left.
  control.removeEventListener("change", self.check);
  control.addEventListener("blur", () => {
    if (control.value || !control.validity.valid) self.check();
  });
  return self;
}

/** `id` is the field of the patient's id, and `changed` hears of edits that fire no event. */
export function visitsForm(model, id, changed) {
  const clock = clockOf(model);
  const repeated = model.features.filter(({ name }) => model.history.features.includes(name));
  const date = dateField(
    "Date of this assessment",
    clock,
    `Leave it blank for ${clock.type === "date" ? "today" : "now"}.`,
    (when) => when > clock.now() && "This is in the future.",
  );
  const assessed = () => date.control.value || clock.now();
  const group = newId();
  const radios = Object.keys(KINDS).map((value) =>
    h("input", { type: "radio", name: group, value, oninput: chosen }),
  );
  const kind = () => radios.find(({ checked }) => checked).value;
  const [list, said] = [h("div.visit-list"), h("div", { "aria-live": "polite" })];
  const add = button("Add a visit", () => {
    show("listed", [...rows, row()]);
    rows.at(-1).date.control.focus();
    changed();
  });
  let rows = [];
  let owner = null; // the id under which the visits were entered
  let loaded = null; // if they came from the records: with which key, and what was said of them
  let turn = 0;

  function objection(when) {
    if (!when) return "Enter the date.";
    if (when >= assessed()) return "This is not before the assessment.";
    const same = rows.filter((each) => each.date.control.value === when);
    return same.length > 1 && "Another visit has this date.";
  }

  function row({ when, features } = {}) {
    const self = {
      date: dateField("Date", clock, null, objection),
      features: new Map(
        repeated.map((feature) => [
          feature.name,
          featureField({ ...feature, required: false }, labelOf(model, feature.name)),
        ]),
      ),
      legend: h("legend"),
      remove: h("button.link", { type: "button", onclick: () => remove(self) }, "Remove"),
    };
    self.date.set(when);
    self.date.element.classList.add(clock.type);
    for (const [name, each] of self.features) each.set(features?.get(name));
    self.fields = [self.date, ...self.features.values()];
    const fields = self.fields.map((each) => each.element);
    self.element = h("fieldset.visit", self.legend, h("div.fields", fields), self.remove);
    return self;
  }

  function show(wanted, shown = rows) {
    rows = shown;
    turn += 1;
    for (const radio of radios) radio.checked = radio.value === wanted;
    rows.forEach(({ legend, remove }, n) => {
      fill(legend, `Visit ${n + 1}`);
      remove.ariaLabel = `Remove visit ${n + 1}`;
    });
    fill(
      list,
      rows.map(({ element }) => element),
    );
    list.hidden = wanted !== "listed";
    add.hidden = list.hidden || rows.length >= MOST_VISITS;
    if (!rows.length) loaded = null;
    fill(said, loaded && !list.hidden && h("p.note", loaded.words));
  }

  function chosen() {
    show(kind(), kind() === "listed" && !rows.length ? [row()] : rows);
  }

  /** With no visit left, nothing is known. Only the clinician can say that there was none. */
  function remove(gone) {
    const rest = rows.filter((each) => each !== gone);
    show(rest.length ? "listed" : "unknown", rest);
    (rest.length ? add : radios[0]).focus();
    changed();
  }

  const hasTyped = () => rows.some(({ fields }) => fields.some(({ control }) => control.value));

  async function load() {
    if (!owner) {
      id.complain("Enter the id whose visits to load.");
      return id.control.focus();
    }
    if (!allValid([date])) return;
    const lost = "The visits in the form will be replaced by those in the records.";
    if (hasTyped() && !(await ask({ title: "Load earlier visits?", text: lost }))) return;
    const [mine, before] = [++turn, assessed()];
    fill(said, h("p.hint", "Searching…"));
    try {
      const visits = await recordedVisits(model, owner, before);
      if (mine === turn) showLoaded(visits, `for ${owner} before ${clock.text(before)}`);
    } catch (failure) {
      if (mine === turn) fill(said, failureNote(failure, load));
    }
  }

  function showLoaded(visits, whose) {
    if (!visits.length) {
      const none = `This model's records hold no visit ${whose}. There may still have been some.`;
      return fill(said, h("p.note", none));
    }
    const words =
      `Loaded ${counted(visits.length, "visit")} ${whose}. The records hold only what was ` +
      "sent to this model, so check the values and add any visit that is missing.";
    loaded = { key: currentKey(), words };
    show("listed", visits.map(row));
    changed();
  }

  /** Typed visits can be put back, since the id may only have been corrected. */
  function idEdited() {
    if (owner === id.read().value) return;
    owner = id.read().value;
    const [was, typed, isTyped] = [kind(), rows, !loaded];
    const hadAny = was === "first" || hasTyped();
    if (!hadAny && was === "unknown" && said.querySelector(".heading")) return;
    show("unknown", []);
    if (!hadAny) return;
    const putBack = button("It is the same patient", () => {
      show(was, typed);
      radios.find(({ checked }) => checked).focus();
      changed();
    });
    const words = "The id changed, so the earlier visits were cleared.";
    fill(said, h("div.note.heading", h("p", words), isTyped && putBack));
  }

  /** Enter moves on, since a prediction is recorded for good. */
  function pressed(event) {
    if (event.key !== "Enter" || !event.target.matches("input, select")) return;
    event.preventDefault();
    const controls = [...sent().flatMap(({ fields }) => fields.map(({ control }) => control)), add];
    controls[controls.indexOf(event.target) + 1].focus();
  }

  const sent = () => (kind() === "listed" ? rows : []);
  const valuesOf = ({ features }, read) => [...features].map(([name, each]) => [name, read(each)]);
  const element = h(
    "fieldset.visits",
    { onkeydown: pressed },
    h("legend", "Earlier visits"),
    h("p.hint", `The model looks back about ${roughSpan(model.history.look_back)}.`),
    h(
      "div.kinds",
      radios.map((radio) => h("label", radio, KINDS[radio.value])),
    ),
    said,
    list,
    h("div.buttons", add, may("records") && button("Load from the records", load)),
  );
  id.control.addEventListener("input", idEdited);
  show("unknown");

  return {
    element,
    date,
    hasTyped,
    /** The model passes over a visit without values, so it could end as a first visit. */
    check() {
      if (!allValid(sent().flatMap(({ fields }) => fields))) return false;
      const values = ({ features }) => [...features.values()];
      const empty = sent().find((each) => values(each).every(({ read }) => read().value === null));
      const [first] = empty ? values(empty) : [];
      first?.complain("Enter a value, or remove this visit.");
      first?.control.focus();
      return !empty;
    },
    clear() {
      owner = null;
      date.set(null);
      show("unknown", []);
    },
    request() {
      const history = sent().map((visit) => ({
        as_of: clock.sent(visit.date.read().value),
        features: Object.fromEntries(valuesOf(visit, (each) => each.read().value)),
      }));
      return { as_of: clock.sent(assessed()), history: kind() === "unknown" ? null : history };
    },
    /** The field that a 422's problem is about, if it is one of these. */
    placeOf({ location, field: name }) {
      const [, place, inFeatures] = /\.history\[(\d+)\](\.features)?/.exec(location) ?? [];
      if (!place) return location.endsWith("].as_of") ? date : undefined;
      return inFeatures ? sent()[place]?.features.get(name) : sent()[place]?.date;
    },
    draft: () => ({
      type: clock.type,
      assessed: date.control.value,
      kind: kind(),
      loaded,
      visits: rows.map((visit) => ({
        when: visit.date.control.value,
        features: valuesOf(visit, (each) => each.control.value),
      })),
    }),
    /** `isSame` says whether a feature kept its unit. What another key loaded does not stay. */
    restore(draft, isSame) {
      owner = id.read().value;
      if (draft?.type !== clock.type) return;
      date.set(draft.assessed);
      if (draft.loaded && draft.loaded.key !== currentKey()) return;
      loaded = draft.loaded;
      const kept = ({ when, features }) =>
        row({ when, features: new Map(features.filter(([name]) => isSame(name))) });
      show(draft.kind, draft.visits.map(kept));
    },
  };
}
