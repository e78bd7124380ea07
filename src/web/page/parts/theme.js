// Light, dark, or as the system has it.

import { paint } from "../dom.js";
import { segments } from "./controls.js";

const chosen = () => localStorage.getItem("theme") ?? "auto";

export function applyTheme() {
  document.documentElement.dataset.theme = chosen();
}

/** @param {HTMLElement} root */
export function themeSwitch(root) {
  const choose = (/** @type {string} */ theme) => {
    localStorage.setItem("theme", theme);
    applyTheme();
    themeSwitch(root);
  };
  paint(root, chosen(), () =>
    segments(
      "Theme",
      [
        ["auto", "System"],
        ["light", "Light"],
        ["dark", "Dark"],
      ],
      chosen(),
      choose,
    ),
  );
  return root;
}
