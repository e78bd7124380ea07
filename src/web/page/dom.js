// Builds elements. Strings become text nodes, and the CSP refuses every way of parsing HTML.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Child | Child[] | (Child | Child[])[]} Children */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {string | Attributes} attributes A string is the class; a function is a listener.
 * @param {Children[]} children
 */
function dress(element, attributes, children) {
  const given = typeof attributes === "string" ? { class: attributes || null } : attributes;
  for (const [name, value] of Object.entries(given)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (name.startsWith("aria-") && value != null) element.setAttribute(name, String(value));
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, ...children);
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string | Attributes} attributes
 * @param {Children[]} children
 */
export function h(tag, attributes = "", ...children) {
  return dress(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Children[]} children */
export function svg(tag, attributes, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @template {Element} E @param {E} element @param {Children[]} children */
export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(2)) if (child) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

/** The CSP forbids style attributes. @template {HTMLElement} E @param {E} element @param {Partial<CSSStyleDeclaration>} style */
export function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

/** @type {WeakMap<Element, string>} */
const painted = new WeakMap();

/**
 * Redraws `element` only if `data` differs from last time. Focus returns to the control with the
 * same `data-focus`, so a live update never loses the reader's place.
 * @param {Element} element @param {unknown} data @param {() => Children} draw
 */
export function paint(element, data, draw) {
  const key = JSON.stringify(data) ?? "";
  if (painted.get(element) === key) return;
  painted.set(element, key);
  const active = document.activeElement;
  const name = element.contains(active) && active?.getAttribute("data-focus");
  fill(element, draw());
  if (name) find(element, `[data-focus="${CSS.escape(name)}"]`)?.focus({ preventScroll: true });
}

/** @param {ParentNode} within @param {string} selector */
export function find(within, selector) {
  return /** @type {HTMLElement | null} */ (within.querySelector(selector));
}

/** @param {string} selector The matches that are on screen. */
export function visible(selector) {
  const all = /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);
  return all.filter((element) => element.checkVisibility());
}
