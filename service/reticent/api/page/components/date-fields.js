// Fields for a day, or a day and a time, on one of the clocks of lib/visits.js.

import { h } from "../lib/dom.js";
import { field } from "./fields.js";

/** `objection` words what is wrong with a date that is whole and not in the future. */
export function dateField(label, clock, objection = () => null) {
  const control = h("input", { type: clock.type, min: clock.earliest });
  function faultOf(when) {
    // A date that is half typed has no value.
    if (!control.validity.valid || /^\d{5}/.test(when)) return "Enter the whole date.";
    if (!when) return "Enter the date.";
    return objection(when) || (when > clock.now() && "This is in the future.");
  }
  function parse(when) {
    const error = faultOf(when);
    return error ? { error } : { value: when };
  }
  const self = field(label, control, { parse });
  // It reports a change at each digit of the year, so it is checked when it is left.
  control.removeEventListener("change", self.left);
  control.addEventListener("blur", () => {
    if (control.value || !control.validity.valid) self.left();
  });
  return self;
}

/** Until a date is chosen it follows the clock, since a page may be left open overnight. */
export function assessmentField(clock) {
  const self = dateField("Date of this assessment", clock);
  let isChosen = false;
  self.isChosen = () => isChosen;
  self.keepUp = () => {
    if (!isChosen && self.control.value !== clock.now()) self.set(clock.now());
  };
  /** With null, it follows the clock again. A date that does not fit the clock leaves it blank. */
  self.choose = (when) => {
    isChosen = when !== null;
    self.set(when ?? clock.now());
  };
  self.help.textContent = "Change it for a past visit.";
  self.control.addEventListener("input", () => (isChosen = true));
  self.keepUp();
  return self;
}
