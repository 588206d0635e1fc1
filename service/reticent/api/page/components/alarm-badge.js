// The number of open alarms beside the Safety view's name, kept current on every view.

import { call, may, modelPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { isSignedOut } from "../lib/session.js";

const CHECK_EVERY_SECONDS = 10;
const badge = document.getElementById("open-alarms");
// Apart from the badge, since a screen reader ignores changes to what was hidden.
const spoken = h("p.unseen", { id: "alarm-news", "aria-live": "assertive" });
document.querySelector("main").append(spoken);

let watched = null; // the model on screen, and the list of its alarms
let [asked, answered] = [0, 0];
let announced = new Set();

function show(model, alarms) {
  const open = alarms.filter((each) => !each.acknowledged);
  fill(badge, counted(open.length, "alarm")).hidden = !open.length;
  const ids = new Set(open.map(({ id }) => id));
  if ([...ids].some((id) => !announced.has(id))) {
    const total = counted(open.length, "open alarm");
    fill(spoken, `The model ${model.name} has ${total}. See the Safety view.`);
  } else if (ids.size !== announced.size) {
    fill(spoken);
  }
  announced = ids;
}

/** Show a list, unless it is of another model, or a later request has been answered already. */
function receive(whose, turn, { alarms }) {
  if (whose !== watched || turn < answered) return;
  answered = turn;
  show(whose.model, alarms);
  whose.list.show(alarms);
}

/** After a failure, the badge keeps its last count. */
async function check(query) {
  const [mine, turn] = [watched, ++asked];
  if (!mine || document.hidden || isSignedOut()) return;
  await call(modelPath(mine.model.name, "/alarms"), { query }).then(
    (reply) => receive(mine, turn, reply),
    (failure) => mine.list.fail(failure, check),
  );
}

export async function acknowledge(json) {
  const mine = watched;
  const reply = await call(modelPath(mine.model.name, "/alarms/acknowledge"), { json });
  receive(mine, ++asked, reply);
}

/** The Safety view's `list` is told of each answer and each failure. */
export function watchAlarms(model, list) {
  if (!may("monitor", "records")) return;
  watched = { model, list };
  check();
}

export function unwatchAlarms() {
  [watched, badge.hidden] = [null, true];
  fill(spoken);
}

// However many pages are open, they make the service read the records only once in each period.
setInterval(() => check({ max_age: CHECK_EVERY_SECONDS - 1 }), CHECK_EVERY_SECONDS * 1000);
addEventListener("hashchange", () => check());
document.addEventListener("visibilitychange", () => check());
