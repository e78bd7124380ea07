// One task in full: its verdict and evidence, hand-over, diff, logs and text.

import { Refusal, get, send, taskPath } from "../api.js";
import { fill, h, paint } from "../dom.js";
import { cost, count, dotted, duration, moment, standing, why } from "../format.js";
import { actionsFor } from "./actions.js";
import { badge, button, command, menu, notice, segments } from "./controls.js";
import { diff } from "./diff.js";
import { logViewer } from "./log.js";

/** @import { Children } from "../dom.js" */

/** @param {Prose} node @returns {Node | string} */
export function prose(node) {
  if (typeof node === "string") return node;
  const link = node.href ? { href: node.href, target: "_blank", rel: "noreferrer" } : "";
  return h(node.tag, link, node.children.map(prose));
}

/** @param {string} title @param {Children} content */
const section = (title, content) => h("section", "", h("h3", "", title), content);

/** @param {Task} task */
function header(task) {
  const facts = dotted(
    task.id,
    task.project,
    task.provider,
    task.model,
    task.seconds !== null && duration(task.seconds),
    Boolean(task.fix_rounds) && count(task.fix_rounds ?? 0, "fix round"),
    cost(task.cost_usd),
    task.ended_at && `ended ${moment(task.ended_at)}`,
  );
  const [pull, actions] = [task.pull_request, actionsFor(task)];
  const rare = actions.filter(({ isRare }) => isRare);
  return [
    h(
      "div",
      "badges",
      badge(standing(task)),
      task.flags.map((flag) => badge("idle", flag)),
      task.proof === "proven" && badge("idle", "proven"),
    ),
    h("h2", "", task.title),
    h("p", "muted", facts),
    h(
      "div",
      "actions",
      actions.filter(({ isRare }) => !isRare).map(button),
      rare.length > 0 && menu("More actions", () => rare),
      pull &&
        /^https?:/.test(pull.url) &&
        h("a", { href: pull.url, target: "_blank", rel: "noreferrer" }, `Pull request #${pull.number}`),
    ),
  ];
}

/** @param {Detail} detail */
function result({ task, hand_over }) {
  return [
    task.waiting && notice("review", why(task.waiting)),
    task.reason && notice(standing(task), task.reason),
    ...task.notes.map((note) => notice("idle", note)),
    task.evidence.length > 0 &&
      section(
        "Evidence",
        h(
          "ul",
          "evidence",
          task.evidence.map((phrase) => h("li", "", phrase)),
        ),
      ),
    hand_over &&
      section(task.kind === "change" ? "Hand-over" : "Result", h("div", "prose", prose(hand_over))),
    task.output && section("What failed", h("pre", "block", task.output)),
    !task.waiting && !task.reason && !hand_over && h("p", "muted", "There is no result yet."),
  ];
}

/** @param {HTMLElement} root @param {string} id @returns {(parts: Set<Part>) => Promise<void>} */
function open(root, id) {
  const [head, tabs, summary, change, log, source] = [
    h("header"),
    h("div", "tabs"),
    h("div", "stack"),
    h("div"),
    h("div", "stack"),
    h("div"),
  ];
  const chat = h("p", "chat");
  const panes = { result: h("div", "stack", summary, change, chat), log, source };
  const updateLog = logViewer(log, id);
  /** @type {keyof typeof panes | undefined} */
  let tab;
  /** @type {Detail | undefined} */
  let known;
  /** @type {string | null} */
  let diffed = null;

  /** @param {Task} task */
  async function drawChange(task) {
    if (diffed === task.commit) return;
    diffed = task.commit;
    const title = h(
      "h3",
      "",
      "Change ",
      h("span", "muted", dotted(`${task.branch} on ${task.base}`, count(task.diffstat?.files ?? 0, "file"))),
    );
    const drawn =
      task.commit && (await get(taskPath(id, "diff")).then(diff, (error) => notice("idle", error.message)));
    fill(change, drawn && h("section", "", title, drawn));
  }

  /** @param {Detail} detail */
  async function draw(detail) {
    const { task } = detail;
    const now = (tab ??= task.state === "doing" ? "log" : task.seconds === null ? "source" : "result");
    const choose = (/** @type {keyof typeof panes} */ to) => ((tab = to), draw(known ?? detail));
    paint(head, task, () => header(task));
    paint(tabs, now, () =>
      segments(
        "Show",
        [
          ["result", "Result"],
          ["log", "Log"],
          ["source", "Task"],
        ],
        now,
        choose,
      ),
    );
    paint(summary, detail, () => result(detail));
    paint(chat, detail.chat, () => detail.chat && ["Continue in chat", command(detail.chat)]);
    paint(source, detail.text, () => h("pre", "block", detail.text));
    for (const [name, pane] of Object.entries(panes)) pane.hidden = name !== now;
    if (!root.contains(head)) fill(root, head, tabs, Object.values(panes));
    if (now === "result") await drawChange(task);
    if (now === "log") await updateLog(task.state === "doing");
  }

  return async (parts) => {
    if (!known || parts.has("tasks")) known = /** @type {Detail} */ (await get(taskPath(id, "detail")));
    await draw(known);
    if (known.unread && root.checkVisibility()) {
      await send("POST", "runs/read", { id });
      known.unread = false;
    }
  };
}

/** A panel that shows whichever task it is told to. */
export function taskPanel() {
  const element = h("article", { class: "panel task", "aria-label": "Task" });
  /** @type {{ id: string, update: ReturnType<typeof open> } | null} */
  let shown = null;
  /** @param {string | null} id @param {Set<Part>} parts */
  async function show(id, parts) {
    element.hidden = id === null;
    if (id === null) return void (shown = null);
    if (shown?.id !== id) shown = { id, update: open(element, id) };
    try {
      await shown.update(parts);
    } catch (error) {
      if (!(error instanceof Refusal && error.status === 404)) throw error;
      fill(element, notice("idle", error.message));
    }
  }
  return { element, show };
}
