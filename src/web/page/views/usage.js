// What the nights used and came to, and how much of each allowance is left.

import { get } from "../api.js";
import { fill, h, paint, styled } from "../dom.js";
import { compact, cost, count, day, moment } from "../format.js";
import { empty, heading, segments } from "../parts/controls.js";
import { changed } from "../parts/feedback.js";

/** @param {number | null} rate */
const percent = (rate) => (rate === null ? "–" : `${Math.round(rate * 100)}%`);

/** @param {Tally} tally */
function tokens({ input_tokens, cached_tokens, output_tokens }) {
  const known = [input_tokens, cached_tokens, output_tokens].filter((n) => n !== null);
  return known.length ? compact(known.reduce((sum, n) => sum + n)) : "–";
}

/** @type {[string, (tally: Tally) => string][]} */
const FIGURES = [
  ["Runs", (tally) => tally.runs.toLocaleString()],
  ["Passed", (tally) => percent(tally.pass_rate)],
  ["Landed", (tally) => percent(tally.land_rate)],
  ["Tokens", tokens],
  ["Cost", (tally) => cost(tally.cost_usd) ?? "–"],
];

/** @param {string} title @param {Row[]} days @param {Record<string, (row: Row) => number>} series Top first. @param {(value: number) => string | null} format */
function chart(title, days, series, format) {
  const total = (/** @type {Row} */ row) => Object.values(series).reduce((sum, value) => sum + value(row), 0);
  const most = Math.max(...days.map(total));
  const date = (/** @type {Row | undefined} */ row) => row && day(`${row.name}T12:00`);
  const bar = (/** @type {Row} */ row) =>
    h(
      "div",
      { title: `${date(row)}: ${format(total(row))}` },
      Object.entries(series).map(([name, value]) =>
        styled(h("span", { "data-step": name }), { height: `${(100 * value(row)) / most}%` }),
      ),
    );
  return (
    most > 0 &&
    h(
      "figure",
      "panel chart",
      h(
        "figcaption",
        "",
        h("h2", "", title),
        Object.keys(series).length > 1 &&
          h(
            "div",
            "legend",
            Object.keys(series).map((name) => h("span", { "data-step": name }, name)),
          ),
      ),
      h("small", "", format(most)),
      h(
        "div",
        { class: "bars", role: "img", "aria-label": `${title}, at most ${format(most)}` },
        days.map(bar),
      ),
      h("div", "ends", h("small", "", date(days[0])), h("small", "", date(days.at(-1)))),
    )
  );
}

/** @param {string} what @param {Row[]} rows */
function table(what, rows) {
  const line = (/** @type {Row} */ row) =>
    h(
      "tr",
      "",
      h("th", { scope: "row" }, row.name),
      FIGURES.map(([, value]) => h("td", "", value(row))),
    );
  const head = h(
    "tr",
    "",
    [what, ...FIGURES.map(([name]) => name)].map((name) => h("th", { scope: "col" }, name)),
  );
  return h("div", "panel", h("table", "figures", h("thead", "", head), h("tbody", "", rows.map(line))));
}

/** @param {Status["providers"]} providers */
function allowances(providers) {
  const meters = Object.entries(providers).flatMap(([name, { windows }]) =>
    windows.map(({ span, used, resets_at }) =>
      h(
        "div",
        { class: "allowance", "data-tone": used >= 1 ? "fail" : used >= 0.8 ? "review" : "running" },
        h("p", "", h("strong", "", name), ` ${span}`),
        h("div", "meter", styled(h("span"), { width: `${Math.min(used, 1) * 100}%` })),
        h("small", "", `${percent(used)} used · resets ${moment(resets_at)}`),
      ),
    ),
  );
  return meters.length > 0 && h("section", "panel stack", h("h2", "", "Allowance"), h("div", "pair", meters));
}

/** @param {Usage} usage */
function figures({ total, by_day, by_project, by_model }) {
  if (!by_project.length)
    return [
      empty(
        "usage",
        "Nothing ran in this period",
        "Runs, tokens, cost and pass rates appear here after a night.",
      ),
    ];
  return [
    h(
      "dl",
      "tiles",
      FIGURES.map(([name, value]) => h("div", "panel", h("dt", "label", name), h("dd", "", value(total)))),
    ),
    h(
      "div",
      "pair",
      chart(
        "Runs a day",
        by_day,
        { other: (row) => row.runs - row.passed, passed: (row) => row.passed },
        String,
      ),
      chart("Cost a day", by_day, { cost: (row) => row.cost_usd ?? 0 }, cost),
    ),
    h("div", "pair", table("Project", by_project), table("Model", by_model)),
    h(
      "small",
      "",
      "On a subscription, cost is a list price and not a bill. ",
      total.unpriced > 0 && `${count(total.unpriced, "call")} reported no cost.`,
    ),
  ];
}

/** @type {View} */
export function usage(root) {
  const [top, windows, body] = [h("div"), h("div"), h("div", "stack")];
  fill(root, top, windows, body);
  let days = "30";

  return async ({ status, parts }) => {
    const period = () =>
      segments(
        "Period",
        [
          ["7", "7 days"],
          ["30", "30 days"],
          ["90", "90 days"],
        ],
        days,
        (to) => ((days = to), changed()),
      );
    paint(top, days, () => heading("Usage", "What the nights used, and what came of it", period()));
    paint(windows, status.providers, () => allowances(status.providers));
    if (!parts.has("tasks")) return;
    /** @type {Usage} */
    const used = await get("usage", { days });
    paint(body, used, () => figures(used));
  };
}
