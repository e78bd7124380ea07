// The unfinished tasks, a column for each project, in the order that they will run.

import { get, send } from "../api.js";
import { fill, h, paint } from "../dom.js";
import { count, dotted, moment, why } from "../format.js";
import { actionsFor } from "../parts/actions.js";
import { arrange, chooseParent, isDragging, makeDraggable } from "../parts/arrange.js";
import { badge, button, command, empty, heading, menu, ticks } from "../parts/controls.js";
import { edit } from "../parts/editor.js";
import { attempt, changed, dialog, toast } from "../parts/feedback.js";
import { importTasks } from "../parts/transfer.js";

/** @import { Action } from "../parts/controls.js" */

const PAGE = 50;
/** @type {Record<string, string>} */
const TONES = {
  invalid: "fail",
  provider: "fail",
  setup: "fail",
  "red-base": "fail",
  disk: "fail",
  limit: "review",
  reserve: "review",
  budget: "review",
};

/** @type {Set<string>} */
const folded = new Set(JSON.parse(localStorage.getItem("folded") ?? "[]"));

/** @param {Task} task @param {Status} status */
function state(task, status) {
  const live = status.running.find(({ id }) => id === task.id);
  const [next] = task.next_firings;
  if (task.state === "doing")
    return [badge("running", live?.step ?? "interrupted"), h("span", "said", live?.said)];
  if (!task.enabled) return ["Disabled"];
  if (task.state === "recurring" && next) return [h("code", "", task.cron), `Next ${moment(next)}`];
  if (task.waiting)
    return [
      badge(TONES[task.waiting.reason] ?? "idle", task.waiting.reason),
      h("span", "", ticks(why(task.waiting))),
    ];
  return task.state === "draft" ? ["Waits for your approval"] : ["Ready for the next night"];
}

/** @param {Task} task @param {Task[]} siblings Those drawn with it. @param {Task[]} queued @param {Status} status */
function card(task, siblings, queued, status) {
  const peers = siblings.filter(({ state }) => state === "todo");
  const at = peers.indexOf(task);
  const [above, below] = at < 0 ? [] : [peers[at - 1], peers[at + 1]];
  const canDepend = task.state === "todo" || task.state === "draft";
  /** @type {Record<string, Action | false | undefined>} */
  const moves = {
    ArrowUp: above && { label: "Move up", run: () => arrange(queued, task, "before", above) },
    ArrowDown: below && { label: "Move down", run: () => arrange(queued, task, "behind", below) },
    d: canDepend && { label: "Depend on…", run: () => chooseParent(status.tasks, task) },
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const move =
      event.shiftKey === event.key.startsWith("Arrow") &&
      !event.ctrlKey &&
      !event.metaKey &&
      moves[event.key];
    if (!move) return;
    event.preventDefault();
    void attempt(move.run);
  };
  const onclick = () =>
    task.state === "doing"
      ? (location.hash = `#/activity/${encodeURIComponent(task.id)}`)
      : attempt(() => edit(task.id));
  const actions = () => [
    ...actionsFor(task).map(({ label, run }) => ({ label, run })),
    ...Object.values(moves).filter((move) => !!move),
  ];
  const element = h(
    "li",
    { class: task.enabled ? "card" : "card disabled", "data-id": task.id, onkeydown },
    h("button", { class: "title", "data-row": "focus", "data-focus": task.id, onclick }, task.title),
    menu(`Actions for ${task.id}`, actions),
    h(
      "small",
      "",
      dotted(
        task.id,
        task.kind !== "change" && task.kind,
        task.model,
        task.after.length > 0 && `after ${task.after.join(", ")}`,
      ),
    ),
    h("p", "state", state(task, status)),
  );
  if (task.state !== "recurring") makeDraggable(element, queued, task);
  return element;
}

/** @param {string} name @param {Task[]} tasks @param {Status} status @param {number} most @param {() => void} more */
function column(name, tasks, status, most, more) {
  const queued = status.tasks.filter((task) => task.state === "todo");
  const shelf = (/** @type {Task} */ task) =>
    task.state === "draft" ? "Drafts" : task.state === "recurring" ? "Recurring" : (task.group ?? "");
  const shelves = [...Map.groupBy(tasks, shelf)].map(([title, all]) => {
    const list = h(
      "ul",
      "cards",
      all.slice(0, most).map((task) => card(task, all, queued, status)),
    );
    const content = [
      list,
      all.length > most && button({ label: `Show more of ${all.length}`, tone: "quiet", run: more }),
    ];
    const key = `${name}/${title}`;
    const ontoggle = (/** @type {ToggleEvent} */ event) => {
      folded[event.newState === "open" ? "delete" : "add"](key);
      localStorage.setItem("folded", JSON.stringify([...folded]));
    };
    const summary = h(
      "summary",
      { class: "label", "data-focus": key },
      title,
      h("span", "count", String(all.length)),
    );
    return title
      ? h("details", { open: !folded.has(key), ontoggle }, summary, content)
      : h("div", "", content);
  });
  const add = h(
    "button",
    {
      class: "quiet square",
      "aria-label": `Add a task to ${name || "no project"}`,
      onclick: () => attempt(() => edit(null, name || "none")),
    },
    "+",
  );
  return h(
    "section",
    "column",
    h("header", "", h("h2", "", name || "No project"), h("span", "count", String(tasks.length)), add),
    shelves,
    !tasks.length && h("p", "muted none", "Nothing is queued here."),
  );
}

/** @param {Status} status */
function toolbar(status) {
  const post = (/** @type {string} */ path, /** @type {string} */ done) =>
    send("POST", path).then(() => toast(done));
  const start = () =>
    dialog(
      "Start a night now?",
      h("p", "muted", "It works through the whole queue, and carries on if you close this page."),
      { label: "Start", submit: () => post("night", "The night has begun") },
    );
  return [
    button({ label: "Import", tone: "quiet", run: importTasks }),
    !status.paused && button({ label: "Pause", run: () => post("pause", "Paused") }),
    button({ label: "Start a night", run: start }),
    button({ label: "New task", key: "n", tone: "primary", run: () => edit(null) }),
  ];
}

/** @type {View} */
export function queue(root) {
  const [top, board] = [h("div"), h("div", "board")];
  fill(root, top, board);
  /** @type {string[]} */
  let projects = [];
  let most = PAGE;
  const more = () => ((most += PAGE), changed());

  return async ({ status, parts }) => {
    if (parts.has("tasks")) projects = Object.keys(/** @type {Config} */ (await get("config")).projects);
    if (isDragging()) return;
    const queued = status.tasks.filter((task) => task.state === "todo").length;
    const lead =
      queued > 1
        ? `${queued} tasks queued. Drag one between others to reorder, or onto another to run after it.`
        : `${count(queued, "task")} queued`;
    paint(top, [lead, status.paused], () => heading("Queue", lead, toolbar(status)));
    const columns = Map.groupBy(status.tasks, (task) => task.project ?? "");
    const names = [...new Set([...projects, ...columns.keys()])];
    paint(board, [status.tasks, status.running, names, most], () => {
      if (names.length) return names.map((name) => column(name, columns.get(name) ?? [], status, most, more));
      return empty(
        "queue",
        "No project yet",
        "The first task that you add in a repository registers it. You can also add one under Settings.",
        command('cq add "Add GET /health"'),
      );
    });
  };
}
