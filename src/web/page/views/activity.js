// What is running, what will resume, and every finished run, a page at a time.

import { get, send } from "../api.js";
import { fill, h, paint } from "../dom.js";
import { cost, dotted, duration, moment, standing, why } from "../format.js";
import { willResume } from "../parts/actions.js";
import { back, badge, button, empty, heading, row, select } from "../parts/controls.js";
import { changed } from "../parts/feedback.js";
import { taskPanel } from "../parts/task.js";

/** @type {[string, string][]} */
const SHOW = [
  ["", "All runs"],
  ["unread", "Unread"],
  ["needs-you", "Needs you"],
  ["passed", "Passed"],
  ["failed", "Failed"],
  ["landed", "Landed"],
];

/** @param {Task} task @param {string | null} open @param {string} note @param {boolean} [isUnread] */
function item(task, open, note, isUnread) {
  const mark = h(
    "span",
    isUnread ? { class: "dot", "data-tone": "running", role: "img", "aria-label": "Unread" } : "dot none",
  );
  return row(
    "activity",
    task.id,
    task.id === open,
    mark,
    h("span", isUnread ? "title unread" : "title", task.title),
    badge(standing(task)),
    h("small", "", note),
  );
}

/** @param {string} title @param {HTMLElement[]} rows */
const group = (title, rows) => (rows.length ? [h("h2", "label", title), h("ul", "", rows)] : []);

/** @type {View} */
export function activity(root) {
  /** Where each page so far began. @type {(string | null)[]} */
  let cursors = [null];
  /** @type {Runs} */
  let page = { runs: [], next: null };
  /** @type {string | null} */
  let open = null;
  const oninput = () => ((cursors = [null]), changed());
  const search = h("input", {
    type: "search",
    placeholder: "Search ids",
    "aria-label": "Search ids",
    "aria-keyshortcuts": "/",
    oninput,
  });
  const show = select(SHOW, "", { "aria-label": "Show", oninput });
  const project = select([["", "All projects"]], "", { "aria-label": "Project", oninput });
  const [now, finished, blank, panel] = [h("div"), h("div"), h("div"), taskPanel()];
  const readAll = button({ label: "Mark all read", run: () => send("POST", "runs/read").then(changed) });
  fill(
    root,
    h(
      "div",
      "stack top",
      heading("Activity", "Every run, newest first", readAll),
      h("div", "toolbar", search, show, project),
    ),
    h(
      "div",
      "split",
      h("nav", { class: "list", "aria-label": "Runs" }, now, finished),
      h("div", "detail", back("activity", "Activity"), panel.element),
    ),
    blank,
  );

  return async ({ status, id, parts }) => {
    if (parts.has("tasks")) {
      const filter = {
        show: show.value,
        project: project.value,
        search: search.value,
        before: cursors.at(-1),
      };
      /** @type {[Runs, Config | false]} */
      const [runs, config] = await Promise.all([get("runs", filter), project.length === 1 && get("config")]);
      if (config) project.append(...Object.keys(config.projects).map((name) => h("option", "", name)));
      page = runs;
    }
    const running = status.tasks.filter((task) => task.state === "doing");
    const resuming = status.tasks.filter(willResume);
    open = id ?? open ?? [...running, ...resuming, ...page.runs][0]?.id ?? null;
    await panel.show(open, parts);
    const read = panel.element.checkVisibility() && page.runs.find((task) => task.id === open);
    if (read) read.unread = false;
    const doing = (/** @type {Task} */ task) => {
      const live = status.running.find((one) => one.id === task.id);
      return live ? dotted(live.step, live.said) : "Interrupted; the next night carries on";
    };
    paint(now, [running, resuming, status.running, open], () => [
      group(
        "Running",
        running.map((task) => item(task, open, doing(task))),
      ),
      group(
        "Will resume",
        resuming.map((task) => item(task, open, task.waiting ? why(task.waiting) : "")),
      ),
    ]);
    const facts = (/** @type {Task} */ task) =>
      dotted(
        task.ended_at && moment(task.ended_at),
        task.project,
        task.seconds !== null && duration(task.seconds),
        cost(task.cost_usd),
      );
    const isFiltered = Boolean(search.value || show.value || project.value);
    paint(finished, [page, open, cursors, isFiltered], () => [
      group(
        "Finished",
        page.runs.map((task) => item(task, open, facts(task), task.unread)),
      ),
      !page.runs.length &&
        isFiltered &&
        h("p", "muted none", page.next ? "No match among these; there are older runs." : "No run matches."),
      h(
        "div",
        "actions pager",
        cursors.length > 1 && button({ label: "Newer", run: () => (cursors.pop(), changed()) }),
        page.next !== null && button({ label: "Older", run: () => (cursors.push(page.next), changed()) }),
      ),
    ]);
    const isEmpty = open === null && !isFiltered;
    paint(
      blank,
      isEmpty,
      () =>
        isEmpty &&
        empty(
          "activity",
          "Nothing has run yet",
          "Each run appears here with its live log as soon as it starts.",
          h("a", { href: "#/queue" }, "Go to the queue"),
        ),
    );
  };
}
