// A patient's visits as `{when, features}`: on a model's clock, and out of the records.

import { call } from "./api.js";
import { dateText, dayOf, dayText, isWholeDay, localTime } from "./format.js";

export const MOST_VISITS = 200;

// A `when` is the text of a date control, so two of them compare as strings.
export const DAYS = {
  type: "date",
  earliest: "1900-01-01",
  of: dayOf,
  // The service counts back whole days in UTC, whatever the record's time of day.
  ofEarlier: (moment) => moment.slice(0, 10),
  sent: (when) => when,
  now: () => localTime(Date.now()).slice(0, 10),
  text: dayText,
};
const MINUTES = {
  type: "datetime-local",
  earliest: "1900-01-02T00:00",
  of: localTime,
  ofEarlier: localTime,
  // A second is added to midnight in UTC, which would stand for a date without a time.
  sent: (when) => new Date(Date.parse(when) + (isWholeDay(when) ? 1000 : 0)).toISOString(),
  now: () => localTime(Date.now()),
  text: dateText,
};

export const clockOf = ({ history }) => (history?.time_of_day ? MINUTES : DAYS);

/** The clock to show a record on. Dates that came without times are given none. */
export function clockOfRecord(model, { as_of: assessed, history }) {
  const times = [assessed, ...(history ?? []).map((visit) => visit.as_of)];
  return times.every(isWholeDay) ? DAYS : clockOf(model);
}

export const assessedText = (model, { as_of: assessed }) =>
  (isWholeDay(assessed) ? DAYS : clockOf(model)).text(assessed);

/** A record's visits, oldest first, with what was measured at each. Its own is the last. */
export function visitsOf(model, { as_of: assessed, features, history, context }, clock) {
  const measured = (values, carried = []) =>
    new Map(
      Object.entries(values).filter(
        ([name, value]) =>
          value !== null && model.history.features.includes(name) && !carried.includes(name),
      ),
    );
  const earlier = (history ?? []).map((visit) => ({
    when: clock.ofEarlier(visit.as_of),
    features: measured(visit.features),
  }));
  const own = { when: clock.of(assessed), features: measured(features, context?.carried) };
  return [...earlier.filter(hasValues).sort(byTime), own];
}

const hasValues = ({ features }) => features.size > 0;
const byTime = (a, b) => a.when.localeCompare(b.when);

/** Every record that a query selects, in the order in which they were made. */
export async function allRecords(query) {
  const records = [];
  let after = null;
  do {
    const page = await call("predictions", { query: { ...query, after, limit: 1000 } });
    records.push(...page.predictions);
    after = page.next;
  } while (after);
  return records;
}

/** As the service's `is_real`: neither a made-up patient's, nor withdrawn. */
export const counts = ({ example, withdrawn }) => !example && !withdrawn;

/** The visits before a time that a model's records know of. What was recorded last stands. */
export async function recordedVisits(model, patient, before) {
  const records = await allRecords({ patient, model: model.name });
  const found = new Map();
  // A later record may have been given a withdrawn one's visit, in its history.
  const spelt = ({ when, features }) => JSON.stringify([when, [...features].sort()]);
  const ownVisit = (record) => visitsOf(model, record, clockOf(model)).at(-1);
  const errors = new Set(records.filter(({ withdrawn }) => withdrawn).map(ownVisit).map(spelt));
  const stands = (visit, n, all) => n === all.length - 1 || !errors.has(spelt(visit));
  for (const record of records.filter(counts)) {
    const visits = visitsOf(model, record, clockOf(model)).filter(stands);
    const own = record.context?.resources ? visits.pop() : null;
    for (const { when, features } of visits) found.set(when, features);
    // A chart is read whenever someone opens it, so its values keep their own dates.
    for (const [name, value] of own?.features ?? []) {
      const day = record.context.resources[name]?.date ?? "";
      const when = clockOf(model) === DAYS ? /^\d{4}-\d\d-\d\d/.exec(day)?.[0] : own.when;
      if (when) found.set(when, new Map(found.get(when)).set(name, value));
    }
  }
  return [...found]
    .map(([when, features]) => ({ when, features }))
    .filter((visit) => hasValues(visit) && visit.when < before)
    .sort(byTime)
    .slice(-MOST_VISITS);
}
