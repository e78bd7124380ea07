// Colours comments, strings, numbers and common keywords, a line at a time, in any language.

import { h } from "../dom.js";

const KEYWORDS =
  "as async await break case catch class const continue def defer do done elif else end enum esac except export extends false False fi finally fn for from func function if impl import in interface let local match mod mut new nil None null package private pub public raise return self static struct switch then this throw trait true True try type use var void while with yield";
const KINDS = ["comment", "string", "literal", "keyword"];

/** @param {string} path @returns {(line: string) => (Node | string)[]} */
export function highlighter(path) {
  if (/\.(md|markdown|txt|rst|csv)$|^[^.]*$/i.test(path)) return (line) => [line];
  const comment = /\.(py|rb|sh|bash|zsh|toml|ya?ml|pl|r|ex|exs|nix)$/i.test(path)
    ? "(?<!\\S)#.*"
    : "//.*|/\\*.*?(?:\\*/|$)";
  const string = String.raw`"(?:\\.|[^"\\])*"|(?<![\w&<])'(?:\\.|[^'\\])*'`;
  const tokens = new RegExp(
    `(${comment})|(${string})|(\\b\\d[\\w.]*)|\\b(${KEYWORDS.replaceAll(" ", "|")})\\b`,
  );
  // Splitting gives the text before each match, then that match's four groups.
  return (line) =>
    line
      .split(tokens)
      .flatMap((part, at) => (part ? [at % 5 ? h("span", KINDS[(at % 5) - 1] ?? "", part) : part] : []));
}
