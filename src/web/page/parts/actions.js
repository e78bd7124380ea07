// What can be done to a task. Each action is one call; cq decides whether it is allowed.

import { send, taskPath } from "../api.js";
import { h } from "../dom.js";
import { count, isUnchecked } from "../format.js";
import { field, notice } from "./controls.js";
import { edit } from "./editor.js";
import { dialog, toast } from "./feedback.js";
import { exportTask } from "./transfer.js";

/** @import { Action } from "./controls.js" */

/** @param {Task} task @param {string} verb @param {string} done @param {object} [body] */
async function post(task, verb, done, body) {
  await send("POST", taskPath(task.id, verb), body);
  toast(`${done} ${task.id}`);
}

/** @param {string} title @param {string} consequence @param {string} label @param {() => Promise<unknown>} submit */
export function confirm(title, consequence, label, submit) {
  dialog(title, h("p", "muted", consequence), { label, isDangerous: true, submit });
}

/** @param {Task} task */
function retry(task) {
  const isQuestion = task.outcome === "blocked";
  const content = [
    task.reason && h("p", "muted", task.reason),
    field(isQuestion ? "Your answer" : "A note for the agent", h("textarea", { name: "note", rows: 5 })),
    h(
      "label",
      "check",
      h("input", { type: "checkbox", name: "fresh" }),
      "Start over, without its branch and conversation",
    ),
  ];
  const submit = (/** @type {FormData} */ form) =>
    post(task, "retry", "Queued", { note: form.get("note") || null, fresh: form.has("fresh") });
  dialog(`Retry ${task.id}`, content, { label: "Retry", submit });
}

/** Says what landed, and why anything did not. @param {Landing} landing */
export function announce({ landed, already, left_out, moved, is_complete }) {
  const all = [...landed, ...already];
  // What `land --all` only passes over, such as a review, needs no more than a mention.
  const isRoutine = is_complete && all.length > 0;
  const rest = left_out.length ? `; ${left_out.length} left for you` : "";
  const undo = () => Promise.all(moved.map(({ id }) => send("POST", "undo", { id })));
  const what = all.length === 1 ? all[0] : count(all.length, "change");
  if (all.length) toast(`Landed ${what}${rest}`, moved.length ? undo : undefined);
  const reasons = (isRoutine ? [] : left_out).flatMap(({ id, message, detail }) => [
    notice("review", `${id} ${message}`),
    detail && h("pre", "block", detail),
  ]);
  const notes = moved.flatMap((advance) => advance.notes.map((note) => notice("idle", note)));
  if (reasons.length || notes.length)
    dialog(reasons.length ? "Not landed" : "Landed", [...reasons, ...notes], {});
}

/** @param {Task} task */
function land(task) {
  const submit = () => send("POST", taskPath(task.id, "land")).then(announce);
  // cq checks an unchecked task first, and stops at any new flag.
  if (task.outcome === "pass" || isUnchecked(task)) return submit();
  return dialog(
    `Land ${task.id}?`,
    h("p", "muted", `It did not pass: ${task.reason ?? task.flags.join(", ")}`),
    { label: "Land it", submit },
  );
}

/** @param {Task} task */
async function replay(task) {
  await send("POST", taskPath(task.id, "retry"), { fresh: true });
  await post(task, "run", "Started");
}

/** A queued task that a limit or a stop interrupted, and that will carry on by itself. @param {Task} task */
export const willResume = (task) =>
  task.state === "todo" &&
  task.seconds !== null &&
  ["limit", "provider"].includes(task.waiting?.reason ?? "");

/** @param {Task} task @returns {Action[]} The likeliest first. */
export function actionsFor(task) {
  const { id, state, branch } = task;
  const remove = () => send("DELETE", taskPath(id)).then(() => toast(`Removed ${id}`));
  const enable = (/** @type {boolean} */ is) =>
    send("PATCH", taskPath(id), { keys: { enabled: is ? "" : "false" } });
  const toggle = () =>
    enable(!task.enabled).then(() =>
      toast(`${task.enabled ? "Disabled" : "Enabled"} ${id}`, () => enable(task.enabled)),
    );
  const kept = "Its logs stay, and so does any work on its branch.";
  /** @satisfies {Record<string, Action>} */
  const all = {
    land: { label: "Land", key: "l", tone: "primary", run: () => land(task) },
    check: { label: "Check again", key: "v", run: () => post(task, "check", "Checked") },
    pr: {
      label: "Open PR",
      key: "p",
      run: () =>
        dialog(`Open a pull request for ${id}?`, h("p", "muted", `This pushes ${branch}.`), {
          label: "Push and open",
          submit: () => post(task, "pr", "Opened a pull request for"),
        }),
    },
    retry: {
      label: task.outcome === "blocked" ? "Answer" : "Retry",
      key: "r",
      tone: state === "failed" ? "primary" : undefined,
      run: () => retry(task),
    },
    replay: {
      label: "Replay",
      isRare: state !== "landed",
      run: () =>
        dialog(`Replay ${id}?`, h("p", "muted", "It runs again now, from the start, as if it were new."), {
          label: "Replay",
          submit: () => replay(task),
        }),
    },
    discard: {
      label: "Discard",
      key: "x",
      run: () => confirm(`Discard ${id}?`, kept, "Discard", () => post(task, "discard", "Discarded")),
    },
    cancel: {
      label: state === "doing" ? "Cancel" : "Cancel the resume",
      run: () => confirm(`Cancel ${id}?`, kept, "Cancel the task", () => post(task, "cancel", "Canceled")),
    },
    approve: { label: "Approve", key: "a", tone: "primary", run: () => post(task, "approve", "Queued") },
    run: { label: "Run now", run: () => post(task, "run", "Started") },
    edit: { label: "Edit", run: () => edit(id) },
    export: { label: "Export", isRare: true, run: () => exportTask(id) },
    toggle: { label: task.enabled ? "Disable" : "Enable", run: toggle },
    remove: {
      label: "Remove",
      run: () =>
        confirm(`Remove ${id}?`, "Its text is kept with its logs, and any branch stays.", "Remove", remove),
    },
  };
  const isOver = task.outcome === "discarded";
  const check = isUnchecked(task) && all.check;
  const offered = {
    doing: [all.cancel],
    todo: [all.run, all.edit, all.toggle, all.export, willResume(task) ? all.cancel : all.remove],
    recurring: [all.run, all.edit, all.toggle, all.export, all.remove],
    draft: [all.approve, all.edit, all.export, all.remove],
    done: branch
      ? [all.land, check, !task.pull_request && all.pr, all.retry, all.replay, all.discard]
      : [all.retry, all.replay],
    failed: [all.retry, check, all.replay, !isOver && all.discard],
    landed: [all.replay],
  };
  return offered[state].filter((action) => action !== false);
}
