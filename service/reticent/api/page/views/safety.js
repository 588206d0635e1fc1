// How the model is doing in service, and the alarms that nobody has yet dealt with.

import { alarmList } from "../components/alarm-list.js";
import { choices, classField, field } from "../components/fields.js";
import { groupsInService } from "../components/groups.js";
import { monitoringParts } from "../components/monitoring.js";
import { calibrationCard, periodsCard, volumeCard } from "../components/service-plots.js";
import { call, fetched, lacking, may, modelPath } from "../lib/api.js";
import { fill, h, section, table } from "../lib/dom.js";
import { callName, count, counted, isSeveral, ofClass, within } from "../lib/format.js";

const DECLINED = {
  deceased: "Deceased",
  inactive_record: "An inactive or replaced record",
  age: "Outside the model's ages",
  excluded_condition: "A diagnosis that excludes them",
  required_condition: "No diagnosis that the model requires",
  incomplete_data: "Only part of the chart was sent",
  unusable_value: "A result that cannot be used",
};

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
  const alarms = alarmList(model);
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

  /** The chosen horizon, or its own for an earlier version that lacks that. */
  async function horizonOf(version) {
    if (version === model.version) return model.horizon;
    const { horizons, horizon } = await call(modelPath(model.name), { query: { version } });
    return horizons.includes(model.horizon) ? model.horizon : horizon;
  }

  const monitoring = fetched(async (isNew) => {
    const version = watched.read().value;
    const query = { version, horizon: await horizonOf(version) };
    const latest = await call(modelPath(model.name, "/monitoring"), { query });
    checked.textContent = `Checked at ${new Date().toLocaleTimeString()}. This view refreshes by itself.`;
    if (!isNew(latest)) return false;
    report = latest;
    return [
      section(`Monitoring${within(report)}`, monitoringParts(model, report)),
      groupsInService(model, report),
      isSeveral(model) && h("div.heading", drawn.element),
      draw(),
    ];
  });
  const declined = fetched(async (isNew) => {
    const counts = await call(modelPath(model.name, "/declined"));
    return isNew(counts) && declinedCard(counts);
  });
  const refresh = () => [monitoring, declined].forEach((part) => part.load());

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
    alarms,
  };
}
