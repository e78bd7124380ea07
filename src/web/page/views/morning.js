// The night at a glance, and whatever needs the user, one task at a time.

import { get, send } from "../api.js";
import { fill, h, paint } from "../dom.js";
import { between, clock, cost, count, day, dotted, standing } from "../format.js";
import { announce } from "../parts/actions.js";
import { back, badge, button, command, empty, heading, notice, row } from "../parts/controls.js";
import { edit } from "../parts/editor.js";
import { attempt, dialog } from "../parts/feedback.js";
import { taskPanel } from "../parts/task.js";
import { timeline } from "../parts/timeline.js";

const PAGE = 50;
const GROUPS = {
  blocked: "Asks you",
  review: "To review",
  unchecked: "To check again",
  fail: "Failed",
  pass: "Ready to land",
  queued: "Held",
  draft: "Drafts",
};
const TALLY = {
  pass: "passed",
  review: "to review",
  blocked: "blocked",
  fail: "failed",
  canceled: "canceled",
  discarded: "discarded",
};
const NEEDS_A_PERSON = ["invalid", "setup", "red-base"];

/** @param {Night} night */
function overview(night) {
  const tally = Object.entries(TALLY).map(([outcome, words]) => {
    const n = night.tasks.filter((task) => task.outcome === outcome).length;
    return n > 0 && h("li", { "data-tone": outcome }, h("strong", "", String(n)), words);
  });
  const spent = night.cost_usd !== null && h("li", "", h("strong", "", cost(night.cost_usd)), "spent");
  return h(
    "section",
    { class: "panel night", "aria-label": "The night" },
    h("ul", "tally", tally, spent),
    timeline(night),
    night.omitted > 0 &&
      h(
        "p",
        "muted",
        `These are the latest ${night.tasks.length} tasks; the report has ${night.omitted} more.`,
      ),
    night.integration.map(trial),
  );
}

/** @param {Integration} integration */
function trial({ project, branch, merged, left_out, problem }) {
  const verdict = problem
    ? `no verdict: ${problem}`
    : merged.length
      ? `${count(merged.length, "change")} verified together on `
      : "nothing could be combined";
  const clash = (/** @type {LeftOut} */ { id, reason, with: others, detail }) => {
    const text = `${id} ${reason === "conflict" ? "conflicts" : "fails verify together"} with ${others.join(", ") || "the base as it is now"}. Land the others, then retry it.`;
    return h(
      "details",
      "clash",
      h("summary", "", text),
      h("pre", "block", detail ?? "There is no more detail."),
    );
  };
  return h(
    "div",
    "trial",
    h(
      "p",
      "",
      h("strong", "", "Trial merge"),
      ` ${project}: ${verdict}`,
      !problem && merged.length > 0 && h("code", "", branch),
    ),
    left_out.map(clash),
  );
}

/** @param {Task} task @param {boolean} isOpen */
function item(task, isOpen) {
  const stat = task.diffstat && `+${task.diffstat.insertions} −${task.diffstat.deletions}`;
  const note = task.waiting?.detail ?? task.reason ?? dotted(task.project, stat, cost(task.cost_usd));
  return row(
    "morning",
    task.id,
    isOpen,
    h("span", { class: "dot", "data-tone": standing(task) }),
    h("span", "title", task.title),
    task.clash && badge("review", "clash"),
    h("small", "", note.replaceAll("`", "")),
  );
}

function landAll() {
  const submit = () => send("POST", "land").then(announce);
  dialog(
    "Land every pass?",
    h("p", "muted", "Each change that passed goes onto its base, parents first. Those to review stay here."),
    { label: "Land them", submit },
  );
}

/** @param {Night | null} night @param {Status} status */
function nothing(night, status) {
  const add = button({ label: "New task", key: "n", tone: "primary", run: () => edit(null) });
  if (status.running.length)
    return empty(
      "morning",
      "Nothing needs you yet",
      "Results appear here as tasks end.",
      h("a", { href: "#/activity" }, "Watch them run"),
    );
  if (night)
    return empty("morning", "The morning is clear", "Nothing needs you. Queue something for tonight.", add);
  if (status.tasks.length)
    return empty(
      "morning",
      "No night has run yet",
      "Tasks are queued. Start a night from the queue, or have one start every evening.",
      command("cq schedule install"),
    );
  return empty(
    "morning",
    "No night has run yet",
    "Queue a task in one of your repositories, and its result will be here in the morning.",
    command('cq add "Add GET /health"'),
  );
}

/** @type {View} */
export function morning(root) {
  const [top, list, blank, panel] = [
    h("div", "stack top"),
    h("nav", { class: "list", "aria-label": "Needs you" }),
    h("div"),
    taskPanel(),
  ];
  const split = h(
    "div",
    { class: "split", hidden: true },
    list,
    h("div", "detail", back("morning", "Morning"), panel.element),
  );
  fill(root, top, split, blank);
  /** @type {[Night | null, Runs]} */
  let [night, runs] = [null, { runs: [], next: null }];
  let [limit, place, isFirst] = [PAGE, 0, true];
  /** @type {string | undefined} */
  let open;

  /** @type {Update} */
  const update = async ({ status, id, parts }) => {
    if (parts.has("tasks") || (parts.has("live") && night?.progress === "running")) {
      [night, runs] = await Promise.all([
        get("timeline"),
        parts.has("tasks") ? get("runs", { show: "needs-you", limit }) : runs,
      ]);
    }
    const held = status.tasks.filter(
      (task) => task.state === "draft" || NEEDS_A_PERSON.includes(task.waiting?.reason ?? ""),
    );
    const sorted = [...runs.runs, ...held.slice(0, limit)].sort((a, b) =>
      a.id.localeCompare(b.id, "en", { numeric: true }),
    );
    const groups = Object.entries(GROUPS).map(([word, title]) => ({
      title,
      tasks: sorted.filter((task) => standing(task) === word),
    }));
    const tasks = groups.flatMap((group) => group.tasks);
    // When the open task is dealt with, the next takes its place.
    const at = tasks.findIndex((task) => task.id === (id ?? open));
    place = at < 0 ? Math.max(0, Math.min(place, tasks.length - 1)) : at;
    open = tasks[place]?.id;
    if (id !== null && id !== open)
      location.replace(`#/morning${open ? `/${encodeURIComponent(open)}` : ""}`);

    const last = night;
    const canLand = tasks.some((task) => task.outcome === "pass");
    const span =
      last &&
      `${day(last.began)}, ${clock(last.began)} to ${last.progress === "running" ? "now" : clock(last.ended)}`;
    paint(top, [last, canLand], () => [
      heading(
        "Morning",
        last ? dotted(span, between(last.began, last.ended)) : "What the night leaves for you",
        canLand && button({ label: "Land all passes", run: landAll }),
      ),
      last?.progress === "cut-short" &&
        notice("fail", "cq stopped before the night's end. The next night carries on where it stopped."),
      ...(last?.warnings ?? []).map((warning) => notice("review", warning)),
      last && last.tasks.length > 0 && overview(last),
    ]);
    const more = () => ((limit += PAGE), update({ status, id, parts: new Set(["tasks"]) }));
    paint(list, [tasks, open, runs.next], () => [
      groups
        .filter((group) => group.tasks.length)
        .flatMap(({ title, tasks }) => [
          h("h2", "label", title, h("span", "count", String(tasks.length))),
          h(
            "ul",
            "",
            tasks.map((task) => item(task, task.id === open)),
          ),
        ]),
      !tasks.length && h("p", "muted none", "None of the latest runs needs you."),
      (runs.next !== null || held.length > limit) &&
        button({ label: "Look further back", tone: "quiet", run: more }),
    ]);
    split.hidden = tasks.length === 0 && runs.next === null;
    paint(
      blank,
      [split.hidden, Boolean(last), status.running.length > 0, status.tasks.length > 0],
      () => split.hidden && nothing(last, status),
    );
    await panel.show(open ?? null, parts);
    // This reads every change in done/, so it waits for the first screen and skips a long backlog.
    if (isFirst && runs.next === null) void attempt(() => send("POST", "notice-merges"));
    isFirst = false;
  };
  return update;
}
