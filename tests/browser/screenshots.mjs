// Saves every view in both themes and at phone width: node screenshots.mjs FOLDER

import { sample } from "./sample.mjs";
import { go, launch } from "./world.mjs";

const VIEWS = [
  "morning/001-discount-codes",
  "morning",
  "queue",
  "activity",
  "artifacts",
  "usage",
  "settings",
];
const [world, browser] = [sample(), await launch()];
try {
  const page = await world.visit(browser, "settings");
  for (const [name, colorScheme, width, height] of [
    ["light", "light", 1280, 1000],
    ["dark", "dark", 1280, 1000],
    ["phone", "light", 390, 860],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height });
    for (const view of VIEWS) {
      await go(page, view);
      await page.screenshot({ path: `${process.argv[2]}/${name}-${view.replace(/\/.*/, "-task")}.png` });
    }
  }
} finally {
  await world.close();
  await browser.close();
}
