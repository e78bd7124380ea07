// Changing the queue's order and dependencies, by drag, key or menu. Each change can be undone.

import { send, taskPath } from "../api.js";
import { h } from "../dom.js";
import { field, select } from "./controls.js";
import { attempt, changed, dialog, toast } from "./feedback.js";

/** @typedef {"before" | "behind" | "onto"} Zone */

/** @type {Task | null} */
let dragged = null;

/** Redrawing the card in hand would end the drag. */
export const isDragging = () => dragged !== null;

/** @param {Task[]} queued In run order. @param {Task} task @param {Zone} zone @param {Task} other */
export async function arrange(queued, task, zone, other) {
  if (zone === "onto") {
    const depend = (/** @type {string[]} */ after) =>
      send("PATCH", taskPath(task.id), { keys: { after: after.length ? after : "" } });
    await depend([...new Set([...task.after, other.id])]);
    return toast(`${task.id} now runs after ${other.id}`, () => depend(task.after));
  }
  const next = queued[queued.findIndex(({ id }) => id === task.id) + 1];
  const move = (/** @type {object} */ place) => send("POST", taskPath(task.id, "move"), place);
  await move({ [zone]: other.id });
  toast(`Moved ${task.id} ${zone} ${other.id}`, () => move(next ? { before: next.id } : { last: true }));
}

/** @param {Task[]} tasks @param {Task} task */
export function chooseParent(tasks, task) {
  const others = tasks.filter(
    ({ id, state }) => id !== task.id && state !== "recurring" && !task.after.includes(id),
  );
  const choice = select(
    others.map(({ id, title }) => [id, `${id}: ${title}`]),
    "",
    { required: true },
  );
  const submit = async () => {
    const other = others[choice.selectedIndex];
    if (other) await arrange([], task, "onto", other);
  };
  dialog(
    `${task.id} depends on…`,
    [
      field("It starts once this task is done", choice),
      !others.length && h("p", "muted", "No other task is queued."),
    ],
    { label: "Depend on it", submit },
  );
}

/** A card's edges reorder, and its middle makes a dependency. @param {HTMLElement} card @param {Task[]} queued @param {Task} task */
export function makeDraggable(card, queued, task) {
  /** @param {DragEvent} event @returns {Zone | null} */
  const zoneAt = (event) => {
    if (!dragged || dragged.id === task.id) return null;
    const { top, height } = card.getBoundingClientRect();
    const depth = (event.clientY - top) / height;
    if (dragged.state !== "todo" || task.state !== "todo" || (depth > 0.3 && depth < 0.7)) return "onto";
    return depth < 0.5 ? "before" : "behind";
  };
  card.draggable = task.state !== "doing";
  card.addEventListener("dragstart", (event) => {
    dragged = task;
    event.dataTransfer?.setData("text/plain", task.id);
    card.classList.add("lifted");
  });
  card.addEventListener("dragend", () => {
    dragged = null;
    card.classList.remove("lifted");
    changed();
  });
  const ondragover = (/** @type {DragEvent} */ event) => {
    const zone = zoneAt(event);
    if (!zone) return;
    event.preventDefault();
    card.dataset.drop = zone;
  };
  card.addEventListener("dragenter", ondragover);
  card.addEventListener("dragover", ondragover);
  card.addEventListener("dragleave", () => delete card.dataset.drop);
  card.addEventListener("drop", (event) => {
    const [moved, zone] = [dragged, zoneAt(event)];
    event.preventDefault();
    delete card.dataset.drop;
    if (moved && zone) void attempt(() => arrange(queued, moved, zone, task));
  });
}
