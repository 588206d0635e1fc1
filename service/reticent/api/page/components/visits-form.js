// The part of the patient's form that takes the earlier visits.

import { failureNote, may } from "../lib/api.js";
import { ask, button, fill, h, newId } from "../lib/dom.js";
import { counted, labelOf, roughSpan } from "../lib/format.js";
import { currentKey } from "../lib/key.js";
import { MOST_VISITS, clockOf, recordedVisits } from "../lib/visits.js";
import { dateField } from "./date-fields.js";
import { allValid, featureField } from "./fields.js";

const KINDS = {
  unknown: "Earlier visits not known",
  first: "This is the first visit",
  listed: "Enter earlier visits",
};

/**
 * `id` and `date` are the fields of the patient's id and of the assessment. `changed` hears of edits
 * that fire no event, and `replaced` when the visits are all those of the id's records.
 */
export function visitsForm(model, { id, date, changed, replaced }) {
  const clock = clockOf(model);
  const repeated = model.features.filter(({ name }) => model.history.features.includes(name));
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
  let loaded = null; // if they came from the records: with which key, and what was said of them
  let turn = 0;

  function objection(when) {
    const assessed = date.read().value;
    if (assessed && when >= assessed) return "This is not before the assessment.";
    const same = rows.filter((each) => each.date.control.value === when);
    return same.length > 1 && "Another visit has this date.";
  }

  function row({ when, features, isLoaded = false } = {}) {
    const self = {
      isLoaded,
      date: dateField("Date", clock, objection),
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
    const owner = id.read().value;
    if (!owner) return id.refuse("Enter the id whose visits to load.");
    if (!allValid([date])) return;
    const lost = "The visits in the form will be replaced by those in the records.";
    if (hasTyped() && !(await ask({ title: "Load earlier visits?", text: lost }))) return;
    const [mine, before] = [++turn, date.read().value];
    fill(said, h("p.hint.search", "Searching…"));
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
      return fill(said, h("p.note.search", none));
    }
    const words =
      `Loaded ${counted(visits.length, "visit")} ${whose}. The records hold only what was ` +
      "sent to this model, so check the values and add any visit that is missing.";
    loaded = { key: currentKey(), words };
    show(
      "listed",
      visits.map((visit) => row({ ...visit, isLoaded: true })),
    );
    replaced();
  }

  /** Visits out of one id's records are never another's, even if that id was mistyped. */
  function dropLoaded() {
    if (!loaded) return;
    const typed = rows.filter(({ isLoaded }) => !isLoaded);
    loaded = null;
    show(kind() === "listed" && !typed.length ? "unknown" : kind(), typed);
    fill(said, h("p.note", "The visits that came from the records were removed. Load them again."));
  }

  /** A search that is on its way is for the id as it was. */
  function idEdited() {
    turn += 1;
    said.querySelector(".search")?.remove();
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
    key: "visits",
    element,
    isFilled: () => kind() === "first" || hasTyped(),
    handOver: dropLoaded,
    /** The model passes over a visit without values, so it could end as a first visit. */
    check() {
      if (!allValid(sent().flatMap(({ fields }) => fields))) return false;
      const values = ({ features }) => [...features.values()];
      const empty = sent().find((each) => values(each).every(({ read }) => read().value === null));
      const [first] = empty ? values(empty) : [];
      first?.refuse("Enter a value, or remove this visit.");
      return !empty;
    },
    clear: () => show("unknown", []),
    request() {
      const history = sent().map((visit) => ({
        as_of: clock.sent(visit.date.read().value),
        features: Object.fromEntries(valuesOf(visit, (each) => each.read().value)),
      }));
      return { history: kind() === "unknown" ? null : history };
    },
    /** The field that a 422's problem is about, if it is one of these. */
    placeOf({ location, field: name }) {
      const [, place, inFeatures] = /\.history\[(\d+)\](\.features)?/.exec(location) ?? [];
      return inFeatures ? sent()[place]?.features.get(name) : sent()[place]?.date;
    },
    draft: () => ({
      type: clock.type,
      kind: kind(),
      loaded,
      visits: rows.map((visit) => ({
        isLoaded: visit.isLoaded,
        when: visit.date.control.value,
        features: valuesOf(visit, (each) => each.control.value),
      })),
    }),
    /** `isSame` says whether a feature kept its unit. What another key loaded does not stay. */
    restore(draft, isSame) {
      if (draft?.type !== clock.type) return;
      loaded = draft.loaded;
      const kept = ({ features, ...visit }) =>
        row({ ...visit, features: new Map(features.filter(([name]) => isSame(name))) });
      show(draft.kind, draft.visits.map(kept));
      if (loaded?.key !== currentKey()) dropLoaded();
    },
  };
}
