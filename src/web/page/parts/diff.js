// A task's change, a file at a time, in the order that cq gives: what is flagged comes first.

import { h } from "../dom.js";
import { badge, command } from "./controls.js";
import { highlighter } from "./highlight.js";

/** So many lines, and so many files, are drawn before the reader asks for more. */
const LINES = 400;
const FILES = 60;

/** @param {Hunk} hunk @param {ReturnType<typeof highlighter>} colour @returns {Generator<HTMLElement>} */
function* rows(hunk, colour) {
  let [old, now] = [hunk.old_start, hunk.new_start];
  yield h("div", hunk.is_flagged ? "line hunk flagged" : "line hunk", hunk.header);
  for (const line of hunk.lines) {
    const kind = { "+": "added", "-": "removed", " ": "same" }[line.charAt(0)];
    const number = (/** @type {number | false} */ n) => h("span", { class: "number", "data-n": n });
    if (!kind) yield h("div", "line hunk", line);
    else
      yield h(
        "div",
        `line ${kind}`,
        number(kind !== "added" && old++),
        number(kind !== "removed" && now++),
        h("span", "sign", line[0]),
        h("span", "text", colour(line.slice(1))),
      );
  }
}

/** Appends the next `most` of `source`, and a button for the rest. @param {HTMLElement} root @param {Iterator<HTMLElement>} source @param {number} most */
function pour(root, source, most) {
  for (let n = 0; n < most; n++) {
    const { done, value } = source.next();
    if (done) return root;
    root.append(value);
  }
  /** @type {HTMLElement} */
  const more = h(
    "button",
    { class: "quiet more", onclick: () => (more.remove(), pour(root, source, most)) },
    "Show more",
  );
  root.append(more);
  return root;
}

/** @param {Finding} finding */
const flag = ({ flag, line, message }) =>
  h("p", "finding", badge("review", flag), ` Line ${line}: ${message}`);

/** @param {FileDiff} file @returns {Generator<HTMLElement>} */
function* body(file) {
  const colour = highlighter(file.path);
  yield* file.findings.map(flag);
  for (const hunk of file.hunks) yield* rows(hunk, colour);
  if (file.lines_cut) yield h("div", "line hunk", `${file.lines_cut} more lines are left out`);
}

/** @param {FileDiff[]} files @returns {Generator<HTMLElement>} */
function* sections(files) {
  let room = LINES;
  for (const file of files) {
    const lines = h("div", "lines");
    const draw = () => lines.firstChild || pour(lines, body(file), LINES);
    const isOpen = room > 0;
    room -= file.hunks.reduce((sum, hunk) => sum + hunk.lines.length, 0);
    if (isOpen) draw();
    const notes = file.header.flatMap(
      (line) => /^(new file|deleted|rename from .*|new mode .*|Binary)/.exec(line)?.[0] ?? [],
    );
    const stat = h(
      "span",
      "stat",
      h("ins", "", `+${file.insertions}`),
      " ",
      h("del", "", `−${file.deletions}`),
    );
    const summary = h(
      "summary",
      "",
      h("code", "", file.path),
      notes.map((note) => badge("idle", note)),
      stat,
    );
    yield h(
      "details",
      { class: file.findings.length ? "file flagged" : "file", open: isOpen, ontoggle: draw },
      summary,
      lines,
    );
  }
}

/** @param {Diff} change */
export function diff({ files, is_cut, start, tip }) {
  const whole =
    is_cut &&
    h(
      "p",
      "chat",
      "Some of it is left out. For all of it:",
      command(`git diff ${start.slice(0, 12)} ${tip.slice(0, 12)}`),
    );
  return pour(h("div", "diff", whole), sections(files), FILES);
}
