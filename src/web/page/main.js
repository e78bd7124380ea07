// Starts the page: signs in, shows the view that the address names, and keeps it up to date.

import { Refusal, get, signIn, watch } from "./api.js";
import { fill, h, paint } from "./dom.js";
import { notice } from "./parts/controls.js";
import { toasts } from "./parts/feedback.js";
import { listenForKeys } from "./parts/keys.js";
import { banners, locked, sidebar } from "./parts/shell.js";
import { applyTheme } from "./parts/theme.js";
import { activity } from "./views/activity.js";
import { artifacts } from "./views/artifacts.js";
import { morning } from "./views/morning.js";
import { queue } from "./views/queue.js";
import { settings } from "./views/settings.js";
import { usage } from "./views/usage.js";

const VIEWS = { morning, queue, activity, artifacts, usage, settings };
const NAMES = /** @type {ViewName[]} */ (Object.keys(VIEWS));
/** @type {Part[]} */
const EVERYTHING = ["tasks", "live", "logs"];

const side = h("div", "sidebar");
const alerts = h("div", "banners");
const trouble = h("div", { class: "banners", role: "alert" });
const stage = h("div", "stage");

/** @type {{ name: ViewName, root: HTMLElement, update: Update } | undefined} */
let shown;
/** @type {Status | undefined} */
let status;
/** @type {Set<Part>} */
let stale = new Set(EVERYTHING);
let latest = Promise.resolve();

function route() {
  const [, word, rest] = location.hash.split("/");
  return {
    name: NAMES.find((name) => name === word) ?? "morning",
    id: rest ? decodeURIComponent(rest) : null,
  };
}

/** @param {unknown} error */
function complain(error) {
  if (error instanceof Refusal && error.status === 401) return paint(document.body, "locked", locked);
  const hint = error instanceof Refusal && error.hint ? `. Try \`${error.hint}\`` : "";
  const text = error instanceof Error && error.message + hint;
  paint(trouble, text, () => text && notice("fail", text));
}

async function draw() {
  const [{ name, id }, address] = [route(), location.hash];
  let parts = stale;
  stale = new Set();
  if (shown?.name !== name) {
    const root = h("div", { class: `view ${name}`, "aria-busy": true });
    shown = { name, root, update: VIEWS[name](root) };
    fill(stage, root);
    scrollTo(0, 0);
    parts = new Set(EVERYTHING);
  }
  const { root, update } = shown;
  root.classList.toggle("has-selection", id !== null);
  try {
    if (!status || parts.has("tasks") || parts.has("live"))
      status = /** @type {Status} */ (await get("status"));
    const now = status;
    paint(alerts, [now.paused, now.warnings, now.providers, now.tasks.map((task) => task.provider)], () =>
      banners(now),
    );
    sidebar(side, NAMES, name, now);
    await update({ status: now, id, parts });
    complain(null);
  } catch (error) {
    parts.forEach((part) => stale.add(part));
    sidebar(side, NAMES, name, status);
    complain(error);
  }
  root.ariaBusy = String(location.hash !== address);
}

/** One drawing at a time, so that a slow answer never replaces a newer one. @param {Iterable<Part>} parts */
function refresh(parts) {
  for (const part of parts) stale.add(part);
  return (latest = latest.then(draw));
}

applyTheme();
if (location.search) {
  await signIn(new URL(location.href));
  history.replaceState(null, "", `/${location.hash}`);
}
fill(document.body, side, h("main", "", trouble, alerts, stage), toasts);
listenForKeys(NAMES);
addEventListener("hashchange", () => {
  if (shown) shown.root.ariaBusy = "true";
  void refresh([]);
});
addEventListener("changed", () => refresh(EVERYTHING));
await watch(refresh, (lost) => lost && complain(lost));
