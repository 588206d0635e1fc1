// Asking before anything that a user has typed is thrown away.

const dialog = document.getElementById("question");

/** Resolve to whether the user agrees. To press Enter or Escape keeps their work. */
export function mayDiscard(title, text) {
  document.getElementById("question-title").textContent = title;
  document.getElementById("question-text").textContent = text;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "discard"), {
      once: true,
    }),
  );
}
