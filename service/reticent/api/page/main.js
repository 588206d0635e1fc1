// Choosing a model and a view, and keeping up with the version that is served.

import { Failure, call, failureNote, modelPath } from "./api.js";
import { fill, h, warnings } from "./dom.js";
import { field } from "./fields.js";
import { modelView } from "./model-view.js";
import { patientView } from "./patient-view.js";
import { tableView } from "./table-view.js";
import { spanOf } from "./words.js";

const CHECK_EVERY_MS = 30_000;
const byId = (id) => document.getElementById(id);
const [chooser, status] = [byId("models"), byId("status")];

let shown = null; // the model on screen, and its views
let turn = 0;

function showView() {
  const wanted = location.hash.slice(1);
  const name = ["table", "model"].includes(wanted) ? wanted : "patient";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  }
  if (!shown) return;
  for (const [other, view] of Object.entries(shown.views)) view.element.hidden = other !== name;
  shown.views[name].opened?.();
}

/** Every view is of one horizon, since thresholds and validation differ with it. */
function horizonField(model, form) {
  if (model.horizons.length < 2) return null;
  const options = model.horizons
    .toSorted((a, b) => a - b)
    .map((years) => h("option", { value: years }, spanOf(years)));
  const { element, control, set } = field("Horizon", h("select.horizon", options));
  set(model.horizon);
  control.addEventListener("change", async () => {
    await open(model.name, form.draft(), Number(control.value), model.version);
    document.querySelector("select.horizon")?.focus();
  });
  return element;
}

function showModel(model, draft) {
  const views = {
    patient: patientView(model, renew),
    table: tableView(model),
    model: modelView(model),
  };
  if (draft) views.patient.form.restore(draft);
  shown = { model, views };
  document.title = `${model.name}${model.simulated ? " (simulated)" : ""} · Reticent`;
  byId("simulated").hidden = !model.simulated;
  const title = h(
    "div.title",
    h("h1", model.name),
    h(
      "div",
      model.description && h("p", model.description),
      model.population && h("p", h("strong", "For: "), model.population),
    ),
    horizonField(model, views.patient.form),
  );
  fill(
    byId("views"),
    title,
    Object.values(views).map((view) => view.element),
  );
  showView();
}

function choose({ models, refused }, wanted) {
  // A link to one model must not quietly open another.
  const found = wanted ? models.find(({ name }) => name === wanted) : models[0];
  fill(
    chooser,
    models.map(({ name, simulated }) =>
      h("option", { value: name }, name, simulated && " (simulated)"),
    ),
  );
  chooser.value = found?.name;
  byId("chooser").hidden = !models.length;
  if (found) return found;
  const reasons = refused
    .filter(({ name }) => !wanted || name === wanted)
    .map(({ reason }) => reason);
  throw new Failure(
    [
      models.length ? "That model is not served. Choose another." : "No model is loaded.",
      ...reasons,
    ].join(" "),
  );
}

/** Take everything off the screen, then load a model. `draft` was typed for version `last`. */
async function open(wanted, draft, years, last) {
  const mine = ++turn;
  shown = null;
  byId("simulated").hidden = true;
  fill(byId("views"));
  fill(status, h("p.placeholder", "Loading…"));
  try {
    const list = await call("models");
    if (mine !== turn) return;
    const { name, version, horizons } = choose(list, wanted);
    const query = { version, horizon: horizons.includes(years) ? years : null };
    const [detail, { validation, by_class: byClass }] = await Promise.all(
      ["", "/validation"].map((part) => call(modelPath(name, part), { query })),
    );
    if (mine !== turn) return;
    const changed = `The model has changed to version ${version}. Check the values and predict again.`;
    const refusals = list.refused.filter((each) => each.name === name).map(({ reason }) => reason);
    fill(status, warnings([...(draft && last !== version ? [changed] : []), ...refusals]));
    showModel({ ...detail, curve: validation, byClass }, draft);
  } catch (failure) {
    if (mine === turn)
      fill(
        status,
        failureNote(failure, () => open(wanted, draft, years, last)),
      );
  }
}

/** Reload the model on screen if the service no longer serves that version. */
async function renew() {
  const before = shown;
  if (!before || document.hidden) return;
  const list = await call("models", { quiet: true }).catch(() => null);
  if (!list || shown !== before) return;
  const { name, version, horizon } = before.model;
  if (!list.models.some((model) => model.name === name && model.version === version)) {
    open(name, before.views.patient.form.draft(), horizon);
  }
}

chooser.addEventListener("change", () => {
  history.replaceState(
    null,
    "",
    `?${new URLSearchParams({ model: chooser.value })}${location.hash}`,
  );
  open(chooser.value);
});
addEventListener("hashchange", () => {
  showView();
  renew();
});
document.addEventListener("visibilitychange", renew);
setInterval(renew, CHECK_EVERY_MS);
showView();
open(new URLSearchParams(location.search).get("model"));
