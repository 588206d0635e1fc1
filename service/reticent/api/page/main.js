// Choosing a model and a view, and keeping up with the caller and the version that is served.

import { unwatchAlarms, watchAlarms } from "./components/alarm-badge.js";
import { field } from "./components/fields.js";
import { loadModel } from "./components/result.js";
import { Failure, anotherKey, call, failureNote, learnRights, modelPath } from "./lib/api.js";
import { ask, fill, h, warnings } from "./lib/dom.js";
import { spanOf } from "./lib/format.js";
import { isSignedOut, signOut } from "./lib/session.js";
import { historyView } from "./views/history.js";
import { modelView } from "./views/model.js";
import { outcomesView } from "./views/outcomes.js";
import { patientView } from "./views/patient.js";
import { safetyView } from "./views/safety.js";
import { tableView } from "./views/table.js";

const CHECK_EVERY_MS = 10_000;
const FIRST_MODEL = "mci";
const byId = (id) => document.getElementById(id);
const [chooser, status] = [byId("models"), byId("status")];
const wantedModel = () => new URLSearchParams(location.search).get("model");

let shown = null; // the model on screen, and its views
let setAside = null; // the model and the form that left the screen, until a form is back on it
let turn = 0;

/** The address may name a view, and after a slash a prediction: #history/ID. */
function showView({ followLink = true } = {}) {
  const [wanted, detail] = location.hash.slice(1).split("/");
  const links = [...document.querySelectorAll("nav a")];
  const name = links.some((link) => link.hash === `#${wanted}`) ? wanted : "patient";
  for (const link of links) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  if (!shown) return;
  for (const [other, view] of Object.entries(shown.views)) view.element.hidden = other !== name;
  shown.current = shown.views[name];
  shown.current.opened?.(followLink && detail, shown.model);
}

/** Every view is of one horizon, since thresholds and validation differ with it. */
function horizonField(model) {
  if (model.horizons.length < 2) return null;
  const options = model.horizons
    .toSorted((a, b) => a - b)
    .map((years) => h("option", { value: years }, spanOf(years)));
  const { element, control, set } = field("Horizon", h("select.horizon", options));
  set(model.horizon);
  control.addEventListener("change", async () => {
    await open(model.name, Number(control.value), shown);
    document.querySelector("select.horizon")?.focus();
  });
  return element;
}

/** `before` was on the screen for another version, horizon or key, with the same model. */
function showModel(model, before) {
  const views = {
    patient: patientView(model, renew),
    table: tableView(model, before?.views.table?.list),
    history: before?.views.history ?? historyView(),
    outcomes: outcomesView(model),
    safety: safetyView(model),
    model: modelView(model),
  };
  if (before) views.patient.form.restore(before.views.patient.form.draft());
  [shown, setAside] = [{ model, views }, null];
  document.title = `${model.name}${model.simulated ? " (simulated)" : ""} · Reticent`;
  byId("simulated").hidden = !model.simulated;
  const title = h(
    "div.title",
    h(
      "div",
      h("h1", model.name),
      model.description && h("p", model.description),
      model.population && h("p", h("strong", "For: "), model.population),
    ),
    horizonField(model),
  );
  fill(
    byId("views"),
    title,
    Object.values(views).map((view) => view.element),
  );
  showView({ followLink: views.history !== before?.views.history });
  watchAlarms(model, views.safety.alarms);
}

function choose({ models, refused }, wanted) {
  // A link to one model must not quietly open another.
  const named = (name) => models.find((model) => model.name === name);
  const found = wanted ? named(wanted) : (named(FIRST_MODEL) ?? models[0]);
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
  const lead = models.length ? "That model is not served. Choose another." : "No model is loaded.";
  throw new Failure([lead, ...reasons].join(" "));
}

function clearScreen(...message) {
  if (shown) setAside = { model: shown.model, views: { patient: shown.views.patient } };
  shown = null;
  document.title = "Reticent";
  byId("simulated").hidden = true;
  unwatchAlarms();
  fill(byId("views"));
  fill(status, message);
  return ++turn;
}

async function open(wanted, years, before) {
  const mine = clearScreen(h("p.placeholder", "Loading…"));
  try {
    await learnRights();
    const list = await call("models");
    if (mine !== turn) return;
    const { name, version, horizons } = choose(list, wanted);
    const query = { version, horizon: horizons.includes(years) ? years : null };
    const [detail, { validation, by_class: byClass }] = await Promise.all([
      loadModel(name, query),
      call(modelPath(name, "/validation"), { query }),
    ]);
    if (mine !== turn) return;
    const changed = `The model has changed to version ${version}. Check the values and predict again.`;
    const refusals = list.refused.filter((each) => each.name === name).map(({ reason }) => reason);
    fill(
      status,
      warnings([...(before && before.model.version !== version ? [changed] : []), ...refusals]),
    );
    showModel({ ...detail, curve: validation, byClass }, before);
  } catch (failure) {
    if (mine === turn)
      fill(
        status,
        failureNote(failure, () => open(wanted, years, before)),
      );
  }
}

/** Reload a version that is no longer served. This is also how a revoked key is noticed. */
async function renew() {
  const before = shown;
  if (!before || isSignedOut()) return;
  const list = await call("models").catch(() => null);
  if (!list || shown !== before || document.hidden) return;
  const { name, version, horizon } = before.model;
  if (list.models.some((model) => model.name === name && model.version === version)) {
    before.current.refresh?.();
  } else {
    open(name, horizon, before);
  }
}

const hasWork = () =>
  Boolean(
    (shown ?? setAside)?.views.patient.form.hasTyped() || shown?.views.table.list.firstElementChild,
  );

chooser.addEventListener("change", async () => {
  const lost = "The values that you typed, and any worklist, will be discarded.";
  if (hasWork() && !(await ask({ title: "Change the model?", text: lost }))) {
    chooser.value = (shown ?? setAside).model.name;
    return;
  }
  const [view] = location.hash.split("/");
  history.replaceState(null, "", `?${new URLSearchParams({ model: chooser.value })}${view}`);
  shown = setAside = null;
  open(chooser.value);
});
addEventListener("beforeunload", (event) => hasWork() && event.preventDefault());
addEventListener("hashchange", () => {
  showView();
  renew();
});
addEventListener("keylost", () => {
  byId("question").close();
  byId("chooser").hidden = true;
  fill(chooser);
  clearScreen(
    h("div.note.failure", h("p", "This service needs an API key."), anotherKey("Enter a key")),
  );
});
addEventListener("keygiven", () => {
  // What was typed stays, however many keys are refused. What the last key fetched does not.
  clearScreen();
  open(setAside?.model.name ?? wantedModel(), setAside?.model.horizon, setAside);
});
addEventListener("personleft", () => {
  clearScreen();
  setAside = null;
});
async function leave() {
  if (await signOut()) return;
  const failed = "The service could not be reached, so you are not signed out. Try again.";
  if (isSignedOut()) fill(byId("door-error"), failed);
  else fill(status, h("p.note.failure", { role: "alert" }, failed)).scrollIntoView();
}
byId("sign-out").addEventListener("click", async () => {
  const text = "The values that you typed, and any worklist, will be discarded.";
  if (!hasWork() || (await ask({ title: "Sign out?", text, yes: "Discard and sign out" }))) leave();
});
byId("door-leave").addEventListener("click", leave);
document.addEventListener("visibilitychange", renew);
setInterval(renew, CHECK_EVERY_MS);
showView();
open(wantedModel());
