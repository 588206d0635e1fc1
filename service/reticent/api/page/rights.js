// What the caller may do. The service enforces it; the page only avoids offering the rest.

import { anotherKey, call } from "./api.js";
import { h } from "./dom.js";

let rights = [];

export async function learnRights() {
  ({ rights } = await call("me"));
}

export const may = (...wanted) => wanted.some((right) => rights.includes(right));

export const lacking = (task, ...wanted) =>
  h(
    "div.note.stack",
    h("p", `${task} needs a key with the right ${wanted.join(" or ")}.`),
    h("div", anotherKey()),
  );
