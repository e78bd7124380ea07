// What surrounds every view: the sidebar, the banners, and the page shown without a token.

import { send, signIn } from "../api.js";
import { h, paint } from "../dom.js";
import { count, moment, why } from "../format.js";
import { button, field, icon, notice, ticks } from "./controls.js";
import { attempt, toast } from "./feedback.js";
import { showKeys } from "./keys.js";

const brand = () => h("p", "brand", h("img", { src: "/icon.svg", alt: "", width: 24, height: 24 }), "cq");

/** @param {Status} status @returns {[string, string, string]} A tone, a word or two, and the detail. */
function engine({ engine, running, paused, activity, wake, admission }) {
  if (running.length) return ["running", "Working", `${count(running.length, "task")} running`];
  if (paused) return ["review", "Paused", "Nothing new starts"];
  if (!engine) return ["idle", "Idle", "No night is running"];
  if (activity) return ["running", "Working", activity];
  if (wake) return ["review", "Waiting", wake.until ? `Until ${moment(wake.until)}` : wake.detail];
  if (!engine.is_daemon) return ["running", "Working", "A night is running"];
  return [
    "pass",
    "Ready",
    admission.next_night ? `Next night ${moment(admission.next_night)}` : "The daemon is running",
  ];
}

/** @param {HTMLElement} root @param {ViewName[]} names @param {ViewName} current @param {Status | undefined} status */
export function sidebar(root, names, current, status) {
  /** @type {Partial<Record<ViewName, number>>} */
  const counts = {
    queue: status?.tasks.filter((task) => task.state === "todo").length,
    activity: status?.running.length,
  };
  const state = status && engine(status);
  const label = (/** @type {string} */ name) => name.charAt(0).toUpperCase() + name.slice(1);
  const link = (/** @type {ViewName} */ name) =>
    h(
      "a",
      { href: `#/${name}`, "aria-current": name === current ? "page" : null, "data-focus": name },
      icon(name),
      h("span", "", label(name)),
      Boolean(counts[name]) && h("span", "count", String(counts[name])),
    );
  document.title = `${label(current)} · cq`;
  paint(root, [current, counts, state], () => [
    h("header", "", brand()),
    h("nav", { "aria-label": "Views" }, names.map(link)),
    h(
      "footer",
      "",
      state &&
        h(
          "p",
          { class: "engine", "data-tone": state[0] },
          h("strong", "", state[1]),
          h("small", "", state[2]),
        ),
      button({ label: "Keys", key: "?", tone: "quiet", run: showKeys }),
    ),
  ]);
}

/** @param {Status} status */
export function banners(status) {
  const resume = () => send("POST", "resume").then(() => toast("Resumed"));
  const needed = new Set(status.tasks.map((task) => task.provider));
  const gate = (/** @type {[string, ProviderStatus]} */ [name, { waiting }]) =>
    waiting &&
    (needed.has(name) || waiting.reason === "limit") &&
    notice(waiting.reason === "provider" ? "fail" : "review", why(waiting));
  return [
    status.paused &&
      notice(
        "review",
        "The queue is paused. Running tasks finish, and nothing new starts.",
        button({ label: "Resume", run: resume }),
      ),
    ...Object.entries(status.providers).map(gate),
    ...status.warnings.map((warning) => notice("review", warning)),
  ];
}

export function locked() {
  const link = h("input", { type: "url", required: true, autocomplete: "off" });
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    void attempt(() => signIn(new URL(link.value)).then(() => location.reload()));
  };
  return h(
    "main",
    "locked",
    h(
      "form",
      { onsubmit },
      brand(),
      h("h1", "", "This window needs its link"),
      h(
        "p",
        "muted",
        ticks(
          "The dashboard can run code, so it asks for a token. Run `cq ui`, and open or paste the link that it prints.",
        ),
      ),
      field("Link", link),
      h("button", "primary", "Open"),
    ),
  );
}
