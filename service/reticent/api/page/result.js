// The place for a result, which is emptied as soon as what it answers has changed.

import { fill, h } from "./dom.js";

export function resultPane(label, invitation) {
  const element = h("section.result", { "aria-label": label, tabindex: -1 });
  let turn = 0;
  let state = "empty";

  function say(next, text) {
    state = next;
    fill(element, h("p.placeholder", text));
  }

  say("empty", invitation);
  return {
    element,
    isBusy: () => state === "busy",
    /** Take the result away, and disown a reply that is still on its way. */
    outdate(text) {
      turn += 1;
      if (state !== "empty") say("empty", text);
    },
    /** Start waiting. The function returned says whether the reply is still wanted. */
    begin(text) {
      const mine = ++turn;
      say("busy", text);
      return () => mine === turn;
    },
    show(...children) {
      state = "shown";
      fill(element, children).focus({ preventScroll: true });
      element.scrollTop = 0;
      const { top } = element.getBoundingClientRect();
      const header = document.querySelector("header").getBoundingClientRect().bottom;
      if (top < header || top > innerHeight / 2) element.scrollIntoView();
    },
  };
}
