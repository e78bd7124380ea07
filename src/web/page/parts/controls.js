// The small pieces that every view is made of.

import { h, svg } from "../dom.js";
import { sentence } from "../format.js";
import { attempt, toast } from "./feedback.js";

/** @import { Attributes, Children } from "../dom.js" */

const ICONS = {
  morning: "M3 18h18M7 18a5 5 0 0 1 10 0M12 6v3M4.5 10.5l2 2M19.5 10.5l-2 2",
  queue: "M4 5h6v14H4zM14 5h6v8h-6z",
  activity: "M3 12h4l3-7 4 14 3-7h4",
  artifacts: "M6 3h8l4 4v14H6zM14 3v4h4M9 13h6M9 17h4",
  usage: "M5 20v-7M12 20V5M19 20V9",
  settings: "M4 8h9M17 8h3M4 16h3M11 16h9M15 5v6M9 13v6",
  more: "M5 12h1M11.5 12h1M18 12h1",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
};

/** @param {keyof typeof ICONS} name */
export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: ICONS[name] }));

/** @typedef {{ label: string, run: () => unknown, key?: string, isRare?: boolean, tone?: "primary" | "danger" | "quiet" }} Action */

/** It takes no second click while `run` is under way, and says why if that fails. @param {Action} action */
export function button({ label, run, key, tone }) {
  const onclick = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    await attempt(run);
    element.ariaBusy = null;
  };
  const hint = key && h("kbd", { "aria-hidden": true }, key);
  const element = h(
    "button",
    { type: "button", class: tone, "data-focus": label, "aria-keyshortcuts": key, onclick },
    label,
    hint,
  );
  return element;
}

/** @param {string} word @param {string} [label] */
export const badge = (word, label = word) => h("span", { class: "badge", "data-tone": word }, label);

/** Text in which cq has put commands between backticks. @param {string} text */
export const ticks = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", "", part) : part));

/** @param {string} tone @param {string} text @param {Children} [more] */
export const notice = (tone, text, more) =>
  h("div", { class: "notice", "data-tone": tone }, h("p", "", ticks(sentence(text))), more);

/** @param {string} text */
export function command(text) {
  const onclick = () => attempt(() => navigator.clipboard.writeText(text).then(() => toast("Copied")));
  return h(
    "span",
    "command",
    h("code", "", text),
    h("button", { class: "quiet square", "aria-label": `Copy ${text}`, onclick }, icon("copy")),
  );
}

/** @param {keyof typeof ICONS} picture @param {string} title @param {string} help @param {Children} [next] */
export const empty = (picture, title, help, next) =>
  h("div", "empty", icon(picture), h("h2", "", title), h("p", "", ticks(help)), next);

/** @param {string} title @param {Children} lead @param {Children} [actions] */
export const heading = (title, lead, actions) =>
  h(
    "header",
    "heading",
    h("div", "", h("h1", "", title), h("p", "muted", lead)),
    h("div", "actions", actions),
  );

/** @param {string} label @param {HTMLElement} control */
export const field = (label, control) => h("label", "field", h("span", "", label), control);

/** @param {(string | [string, string])[]} options Values, or values with labels. @param {string} chosen @param {Attributes} attributes */
export function select(options, chosen, attributes) {
  const pairs = options.map((option) => (typeof option === "string" ? [option, option] : option));
  if (chosen && !pairs.some(([value]) => value === chosen)) pairs.push([chosen, chosen]);
  return h(
    "select",
    attributes,
    pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
}

/** One of a few choices. @template {string} T @param {string} name @param {[T, string][]} options @param {T} chosen @param {(value: T) => unknown} choose */
export function segments(name, options, chosen, choose) {
  const one = (/** @type {[T, string]} */ [value, label]) =>
    h(
      "button",
      {
        type: "button",
        "aria-pressed": value === chosen,
        "data-focus": `${name} ${value}`,
        onclick: () => attempt(() => choose(value)),
      },
      label,
    );
  return h("div", { class: "segments", role: "group", "aria-label": name }, options.map(one));
}

/** A button that opens a list of actions. @param {string} label @param {() => Action[]} actions */
export function menu(label, actions) {
  const onclick = () => {
    const item = (/** @type {Action} */ action) =>
      button({ ...action, run: () => (list.hidePopover(), action.run()) });
    const ontoggle = (/** @type {ToggleEvent} */ event) => event.newState === "closed" && list.remove();
    const onkeydown = (/** @type {KeyboardEvent} */ event) => {
      const active = document.activeElement;
      const next = { ArrowDown: active?.nextElementSibling, ArrowUp: active?.previousElementSibling }[
        event.key
      ];
      if (event.key.startsWith("Arrow")) event.preventDefault();
      if (next instanceof HTMLElement) next.focus();
    };
    /** @type {HTMLElement} */
    const list = h(
      "div",
      { class: "menu", popover: "auto", role: "dialog", "aria-label": label, ontoggle, onkeydown },
      actions().map(item),
    );
    list.firstElementChild?.setAttribute("autofocus", "");
    document.body.append(list);
    list.showPopover();
    const { right, bottom } = opener.getBoundingClientRect();
    list.style.left = `${Math.max(8, right - list.offsetWidth)}px`;
    list.style.top = `${Math.max(8, Math.min(bottom + 4, innerHeight - list.offsetHeight - 8))}px`;
  };
  const opener = h(
    "button",
    { class: "quiet square", "aria-label": label, "aria-haspopup": "dialog", "data-focus": label, onclick },
    icon("more"),
  );
  return opener;
}

/** A row of a list beside a panel. @param {string} view @param {string} id @param {boolean} isOpen @param {Children[]} children */
export function row(view, id, isOpen, ...children) {
  const href = `#/${view}/${encodeURIComponent(id)}`;
  return h(
    "li",
    "",
    h("a", { class: "row", href, "data-row": "open", "data-focus": id, "aria-current": isOpen }, ...children),
  );
}

/** At phone width a panel replaces its list, and this leads back. @param {string} view @param {string} label */
export const back = (view, label) => h("a", { class: "back", href: `#/${view}` }, `← ${label}`);
