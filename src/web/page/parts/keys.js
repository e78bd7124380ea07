// The keyboard. A letter presses the button on screen that names it in `aria-keyshortcuts`.

import { find, h, visible } from "../dom.js";
import { attempt, dialog, undo } from "./feedback.js";

const HELP = [
  ["1 – 6", "Go to a view"],
  ["j / k", "Next or previous row"],
  ["l", "Land"],
  ["v", "Check again"],
  ["p", "Open a pull request"],
  ["r", "Retry with a note"],
  ["x", "Discard"],
  ["a", "Approve a draft"],
  ["n", "New task, in the queue"],
  ["Shift + ↑ / ↓", "Move a queued task"],
  ["d", "Make it depend on another"],
  ["u", "Undo a landing, or a change to the queue"],
  ["/", "Search the runs"],
  ["Ctrl + Enter", "Send a form"],
];

export function showKeys() {
  dialog(
    "Keys",
    h(
      "dl",
      "keys",
      HELP.map(([key, meaning]) => [h("dt", "", h("kbd", "", key)), h("dd", "", meaning)]),
    ),
    {},
  );
}

/** @param {1 | -1} by */
function step(by) {
  const rows = visible("[data-row]");
  const focused = rows.findIndex((row) => row === document.activeElement);
  const at = focused < 0 ? rows.findIndex((row) => row.ariaCurrent === "true") : focused;
  const next = rows[at < 0 ? 0 : at + by];
  next?.focus();
  if (next?.dataset.row === "open") next.click();
}

/** @param {string[]} views */
export function listenForKeys(views) {
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    const isTyping = target instanceof Element && target.closest("input, textarea, select");
    if (event.defaultPrevented || isTyping || find(document, "dialog[open], :popover-open")) return;
    const isChord = event.ctrlKey || event.metaKey || event.altKey;
    const view = views[Number(key) - 1];
    const control = visible(`[aria-keyshortcuts="${CSS.escape(key)}"]`)[0];
    if (key === (isChord ? "z" : "u")) void attempt(undo);
    else if (isChord) return;
    else if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
    else if (view) location.hash = `#/${view}`;
    // Neither a key that is held down nor one that outruns the page may land the wrong task.
    else if (!control || event.repeat || control.closest("[aria-busy=true]")) return;
    else if (control instanceof HTMLInputElement) control.focus();
    else control.click();
    event.preventDefault();
  });
}
