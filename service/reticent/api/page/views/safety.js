// How the model is doing in service, and the alarms that nobody has yet dealt with.

import { choices, classField, field, submitButton, textInput } from "../components/fields.js";
import { groupsInService } from "../components/groups.js";
import { monitoringParts } from "../components/monitoring.js";
import { calibrationCard, periodsCard, volumeCard } from "../components/service-plots.js";
import { call, failureNote, fetched, lacking, may, modelPath } from "../lib/api.js";
import { fill, h, section, table } from "../lib/dom.js";
import { callName, count, counted, dateText, isSeveral, labelOf, ofClass } from "../lib/format.js";

const NAMES = {
  drift: "The patients have changed",
  accuracy: "Answers or risks were wrong too often",
};

const DECLINED = {
  deceased: "Deceased",
  inactive_record: "An inactive or replaced record",
  age: "Outside the model's ages",
  excluded_condition: "A diagnosis that excludes them",
  required_condition: "No diagnosis that the model requires",
  incomplete_data: "Only part of the chart was sent",
  unusable_value: "A result that cannot be used",
};

async function loadAlarms(model) {
  const { alarms } = await call(modelPath(model.name, "/alarms"));
  const [open, badge] = [
    alarms.filter((each) => !each.acknowledged),
    document.getElementById("open-alarms"),
  ];
  if (document.getElementById("models").value === model.name) {
    fill(badge, counted(open.length, "alarm")).hidden = !open.length;
  }
  return alarms;
}

/** Beside the view's name, so that it is seen from every other view. */
export function showOpenAlarms(model) {
  if (may("monitor", "records")) loadAlarms(model).catch(() => {});
}

function openAlarm(model, { version, alarm, raised, leading }, done) {
  const note = field("What was found or done", textInput({ maxlength: 1000 }), {
    hint: "It is kept for good, so name no patient.",
  });
  const said = h("div");
  function submit(event) {
    event?.preventDefault();
    const json = { version, alarm, note: note.read().value.trim() || null };
    call(modelPath(model.name, "/alarms/acknowledge"), { json }).then(done, (failure) =>
      fill(said, failureNote(failure, submit)),
    );
  }
  const which =
    version === model.version ? "the version in use" : "a version that has been replaced";
  return h(
    "form.alarm.raised.stack",
    { "aria-label": `Alarm of ${version}: ${alarm}`, onsubmit: submit },
    h("h3", `Not acknowledged: ${NAMES[alarm].toLowerCase()}`),
    h(
      "p",
      `Raised ${dateText(raised)} by ${which}, ${version}. Look first at: ${leading.map((name) => (alarm === "drift" ? labelOf : callName)(model, name)).join("; ")}.`,
    ),
    note.element,
    h("div.buttons", submitButton("Acknowledge")),
    said,
  );
}

function alarmsCard(model, alarms, done) {
  if (!alarms.length) return h("div");
  const past = alarms
    .filter((each) => each.acknowledged)
    .map((each) => [
      NAMES[each.alarm],
      each.version,
      `${each.acknowledged_by}, ${dateText(each.acknowledged)}`,
      each.note,
    ]);
  return section(
    "Alarms",
    alarms.filter((each) => !each.acknowledged).map((each) => openAlarm(model, each, done)),
    past.length > 0 && table(["Alarm", "Version", "Acknowledged by", "Note"], past),
  );
}

function declinedCard({ patients, never_predicted: never, reasons }) {
  if (!patients) return h("div");
  const rows = Object.entries(reasons).map(([reason, own]) => [
    DECLINED[reason] ?? reason,
    count(own.patients),
    count(own.never_predicted),
  ]);
  return section(
    "Charts that were declined",
    h(
      "p",
      `The EHR sent ${counted(patients, "patient")} whom the model declined, in any version. Of those, ${count(never)} never got a prediction.`,
    ),
    table(["Reason", "Patients", "Never predicted"], rows),
  );
}

export function safetyView(model) {
  if (!may("monitor", "records"))
    return { element: section("Monitoring", lacking("Monitoring", "monitor", "records")) };
  // Outcomes may fall due long after a version was replaced, so each can be looked at.
  const watched = field("Version", choices([[model.version, model.version]]));
  const checked = h("p.hint");
  const alarms = fetched(async (isNew) => {
    const all = await loadAlarms(model);
    return isNew(all) && alarmsCard(model, all, alarms.load);
  });
  const drawn = classField(model, "Calibration of the chance of", () => draw());
  const plots = h("div.plots");
  let report;

  function draw() {
    const chosen = (byClass) => ofClass(byClass, drawn.read().value) ?? [];
    const own = isSeveral(model) && {
      calibration: chosen(report.class_calibration),
      periods: chosen(report.class_periods),
    };
    const [shown, noun] = [{ ...report, ...own }, own ? "chance" : "risk"];
    return fill(plots, calibrationCard(shown, noun), periodsCard(shown, noun), volumeCard(report));
  }

  const monitoring = fetched(async (isNew) => {
    const latest = await call(modelPath(model.name, "/monitoring"), {
      query: { version: watched.read().value },
    });
    checked.textContent = `Checked at ${new Date().toLocaleTimeString()}. This view refreshes by itself.`;
    if (!isNew(latest)) return false;
    report = latest;
    return [
      section("Monitoring", monitoringParts(model, report)),
      groupsInService(model, report),
      isSeveral(model) && h("div.heading", drawn.element),
      draw(),
    ];
  });
  const declined = fetched(async (isNew) => {
    const counts = await call(modelPath(model.name, "/declined"));
    return isNew(counts) && declinedCard(counts);
  });
  const refresh = () => [alarms, monitoring, declined].forEach((part) => part.load());

  async function opened() {
    refresh();
    const { versions = [] } = await call(modelPath(model.name, "/versions")).catch(() => ({}));
    const { value } = watched.read();
    watched.element.hidden = versions.length < 2;
    if (versions.length < 2) return;
    fill(
      watched.control,
      versions
        .toReversed()
        .map(({ version, current }) =>
          h("option", { value: version }, version, current && " (in use)"),
        ),
    );
    watched.set(value);
  }

  watched.element.hidden = true;
  watched.control.addEventListener("change", monitoring.load);
  return {
    element: h(
      "div.stack",
      alarms.element,
      h("div.heading", watched.element, checked),
      monitoring.element,
      declined.element,
    ),
    opened,
    refresh,
  };
}
