// Toasts, undo and dialogs: how the page answers an action.

import { Refusal } from "../api.js";
import { fill, h } from "../dom.js";
import { sentence } from "../format.js";

/** @import { Children } from "../dom.js" */

export const toasts = h("div", { class: "toasts", role: "status" });

/** @type {(() => Promise<unknown>)[]} */
const undoable = [];

/** Asks the page to read the home again now, ahead of the next live update. */
export const changed = () => void dispatchEvent(new Event("changed"));

/** @param {unknown} error */
export function explain(error) {
  const hint = error instanceof Refusal && error.hint;
  const message = sentence(error instanceof Error ? error.message : String(error));
  return [message, hint && h("small", "", hint)];
}

/** @param {Children} content @param {string} tone */
function show(content, tone) {
  const close = h("button", { "aria-label": "Dismiss", onclick: () => element.remove() }, "×");
  /** @type {HTMLElement} */
  const element = h("div", `toast ${tone}`, content, close);
  fill(toasts, element);
  if (tone !== "failure") setTimeout(() => element.remove(), 8000);
}

/** @param {string} text @param {() => Promise<unknown>} [revert] */
export function toast(text, revert) {
  if (revert) undoable.push(revert);
  show([h("p", "", text), revert && h("button", { onclick: () => attempt(undo) }, "Undo")], "success");
  changed();
}

export async function undo() {
  const revert = undoable.pop();
  await revert?.();
  toast(revert ? "Undone" : "There is nothing to undo");
}

/** @param {() => unknown} action */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    show(h("p", "", explain(error)), "failure");
  }
}

/**
 * A modal form. It stays open, with the reason, if `submit` is refused.
 * @param {string} title
 * @param {Children} content
 * @param {{ label?: string, isDangerous?: boolean, isWide?: boolean, submit?: (form: FormData) => Promise<unknown> }} options
 */
export function dialog(title, content, { label, isDangerous, isWide, submit }) {
  const problem = h("p", { class: "problem", role: "alert" });
  const accept = submit && h("button", isDangerous ? "danger" : "primary", label);
  const onsubmit = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    if (!accept || accept.ariaBusy) return;
    accept.ariaBusy = "true";
    await submit(new FormData(form)).then(
      () => element.close(),
      (error) => fill(problem, explain(error)),
    );
    accept.ariaBusy = null;
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) =>
    event.key === "Enter" && (event.metaKey || event.ctrlKey) && form.requestSubmit();
  const cancel = h("button", { type: "button", onclick: () => element.close() }, submit ? "Cancel" : "Close");
  /** @type {HTMLFormElement} */
  const form = h(
    "form",
    { onsubmit, onkeydown },
    h("h2", "", title),
    content,
    problem,
    h("footer", "actions", cancel, accept),
  );
  if (!form.querySelector("input, textarea, select")) accept?.setAttribute("autofocus", "");
  /** @type {HTMLDialogElement} */
  const element = h(
    "dialog",
    { class: isWide && "wide", "aria-label": title, onclose: () => element.remove() },
    form,
  );
  document.body.append(element);
  element.showModal();
  return form;
}
