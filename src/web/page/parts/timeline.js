// The night as lanes of steps, with the time lost to limits, outages and sleep.

import { h, styled } from "../dom.js";
import { between, clock } from "../format.js";

/** @type {Record<string, string>} */
const GROUPS = {
  agent: "agent",
  script: "agent",
  fix: "fix",
  strategist: "fix",
  verify: "verify",
  replay: "verify",
  proof: "verify",
  judge: "judge",
};
const STEPS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400, 604800].map(
  (seconds) => seconds * 1000,
);

/** @param {Night} night */
export function timeline(night) {
  const start = Date.parse(night.began);
  const length = Math.max(Date.parse(night.ended) - start, 1000);
  const percent = (/** @type {number} */ time) => `${(100 * time) / length}%`;
  const seen = new Set(/** @type {string[]} */ ([]));
  /** @type {Map<string, HTMLElement[]>} */
  const lanes = new Map();
  /** @param {string} lane @param {{ from: string, to: string }} span @param {string} group @param {string} what @param {string} [id] */
  const place = (lane, { from, to }, group, what, id) => {
    const title = `${what}, ${clock(from)}, ${between(from, to)}`;
    const onclick = () => id && (location.hash = `#/activity/${encodeURIComponent(id)}`);
    const bar = h("span", { class: "span", "data-step": group, title, onclick });
    seen.add(group);
    if (!lanes.has(lane)) lanes.set(lane, []);
    lanes.get(lane)?.push(
      styled(bar, {
        left: percent(Date.parse(from) - start),
        width: percent(Date.parse(to) - Date.parse(from)),
      }),
    );
  };
  for (const task of night.tasks) {
    for (const span of task.spans) {
      place(
        `${task.project ?? "no project"}${span.lane > 1 ? ` ${span.lane}` : ""}`,
        span,
        GROUPS[span.step] ?? "setup",
        `${task.id}: ${span.step}`,
        task.id,
      );
    }
  }
  const rows = [...lanes.keys()].sort();
  for (const idle of night.idle) place("waiting", idle, idle.cause, idle.cause);
  if (night.idle.length) rows.push("waiting");

  const step = STEPS.find((one) => length / one <= 6) ?? length;
  const zone = new Date(start).getTimezoneOffset() * 60000;
  const ticks = [];
  for (
    let time = Math.ceil((start - zone) / step) * step + zone;
    time < start + length * 0.86;
    time += step
  ) {
    const seconds = step < 60000 ? `:${String(new Date(time).getSeconds()).padStart(2, "0")}` : "";
    ticks.push(styled(h("span", "tick", clock(time) + seconds), { left: percent(time - start) }));
  }
  const lost = night.idle.map((idle) => `, ${between(idle.from, idle.to)} lost to ${idle.cause}`).join("");
  const legend = ["setup", "agent", "fix", "verify", "judge", "limit", "outage", "sleep"].filter((group) =>
    seen.has(group),
  );
  return h(
    "figure",
    "timeline",
    h(
      "div",
      {
        class: "lanes",
        role: "img",
        "aria-label": `Timeline from ${clock(night.began)} to ${clock(night.ended)}${lost}`,
      },
      rows.map((name) => [h("span", "lane-name", name), h("div", "lane", lanes.get(name))]),
      h("span"),
      h("div", "axis", ticks),
    ),
    h(
      "figcaption",
      "legend",
      legend.map((group) => h("span", { "data-step": group }, group)),
    ),
  );
}
