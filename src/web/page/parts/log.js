// A task's logs. Only a window of one file is ever held, however large it is.

import { get, taskPath } from "../api.js";
import { fill, h, paint } from "../dom.js";
import { size } from "../format.js";
import { button, segments, select } from "./controls.js";
import { attempt } from "./feedback.js";

/** Most of an agent's output is not conversation, so that form reads more of it. */
const WINDOW = { conversation: 256 * 1024, raw: 32 * 1024 };
const MOST_CHARACTERS = 400_000;

/** @param {LogFile} file */
const isAgents = ({ name }) => /\.\w+\.log$/.test(name);

/** @param {LogFile} file */
const label = ({ name, bytes }) =>
  `${name
    .replace(/^0*(\d+)-/, "$1. ")
    .replace(/\.(log|md)$/, "")
    .replace(/(?<=\D)\./, " · ")} (${size(bytes)})`;

/** @param {string} text */
const conversation = (text) =>
  text.split(/^(→ .*)\n/m).map((part, at) => part.trim() && h("p", at % 2 ? "tool" : "said", part.trimEnd()));

/** @param {HTMLElement} root @param {string} id @returns {(isRunning: boolean) => Promise<void>} */
export function logViewer(root, id) {
  const bar = h("div", "toolbar");
  const screen = h("div", { class: "log", tabindex: 0, role: "region", "aria-label": "Log" });
  /** @type {{ from: number, length: number, element: HTMLElement }[]} */
  let pieces = [];
  /** @type {keyof typeof WINDOW} */
  let wanted = "conversation";
  /** The file that the reader chose, and where; otherwise the newest one's end is followed. */
  let [chosen, pinned] = /** @type {[string | null, number | null]} */ ([null, null]);
  let [showing, next, isLive] = ["", 0, false];
  let latest = Promise.resolve();
  fill(root, bar, screen);

  /** @param {LogFile} file @param {keyof typeof WINDOW} form */
  async function read(file, form) {
    const key = [file.name, form, pinned].join();
    const tail = Math.max(0, file.bytes - WINDOW[form]);
    const isFresh = key !== showing || (pinned === null && next < tail);
    if (!isFresh && (pinned !== null || next >= file.bytes)) return;
    /** @type {{ text: string, from: number, next: number }} */
    const piece = await get(taskPath(id, "logs", file.name), {
      form,
      offset: isFresh ? (pinned ?? tail) : next,
      bytes: WINDOW[form],
    });
    const isAtEnd = isFresh || screen.scrollHeight - screen.scrollTop - screen.clientHeight < 40;
    if (isFresh) [pieces, showing] = [[], key];
    if (isFresh) fill(screen);
    const element = form === "raw" ? h("pre", "", piece.text) : h("div", "", conversation(piece.text));
    pieces.push({ from: piece.from, length: piece.text.length + 100, element });
    screen.append(element);
    next = piece.next;
    while (pieces.length > 1 && pieces.reduce((sum, { length }) => sum + length, 0) > MOST_CHARACTERS)
      pieces.shift()?.element.remove();
    if (isAtEnd) screen.scrollTop = pinned === null ? screen.scrollHeight : 0;
    // A window starts at the start of a line, so it stops a little short of the end.
    if (piece.next > piece.from) await read(file, form);
  }

  async function draw() {
    /** @type {LogFile[]} */
    const files = await get(taskPath(id, "logs"));
    const output = files.filter(({ name, bytes }) => name.endsWith(".log") && bytes > 0);
    const file =
      files.find(({ name }) => name === chosen) ??
      (isLive ? null : output.findLast(isAgents)) ??
      output.at(-1);
    if (!file) return void fill(screen, h("p", "muted", "Nothing has been printed yet."));
    const form = isAgents(file) ? wanted : "raw";
    await read(file, form);
    const from = pieces[0]?.from ?? 0;
    const go = (/** @type {number | null} */ offset) => (([chosen, pinned] = [file.name, offset]), update());
    const onchange = (/** @type {{ target: HTMLSelectElement }} */ { target }) => (
      ([chosen, pinned] = [target.value, null]),
      attempt(update)
    );
    const hasMore = pinned !== null && next < file.bytes;
    paint(bar, [files.map(({ name }) => name), file.name, form, from, hasMore, isLive], () => [
      select(
        files.map((one) => [one.name, isLive ? label(one).replace(/ \(.*/, "") : label(one)]),
        file.name,
        { "aria-label": "Step", "data-focus": "step", onchange },
      ),
      isAgents(file) &&
        segments(
          "Form",
          [
            ["conversation", "Conversation"],
            ["raw", "Raw"],
          ],
          form,
          (to) => ((wanted = to), update()),
        ),
      from > 0 && button({ label: "Start", tone: "quiet", run: () => go(0) }),
      from > 0 &&
        button({ label: "Earlier", tone: "quiet", run: () => go(Math.max(0, from - WINDOW[form])) }),
      hasMore && button({ label: "Later", tone: "quiet", run: () => go(next) }),
      pinned !== null && button({ label: "End", tone: "quiet", run: () => go(null) }),
    ]);
  }

  const update = () => (latest = latest.then(draw, draw));
  return (isRunning) => ((isLive = isRunning), update());
}
