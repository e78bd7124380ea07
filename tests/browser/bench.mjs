// Times each view with 10,000 finished tasks and a 200 MB log: node bench.mjs PATH_TO_CQ

import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { publish } from "./sample.mjs";
import { World, launch, write } from "./world.mjs";

const [TASKS, A_NIGHT, LOG_BYTES, ROUNDS, DAY] = [10_000, 50, 200e6, 7, 86_400_000];

/** Copies one real run: 50 a night for 200 nights, a tenth left in done/ and a tenth in failed/. */
function fill(world) {
  world.queue("0-seed", "A seed");
  world.json("night");
  const logs = (id, name) => path.join(world.home, "logs/tasks", id, name);
  const events = fs
    .readFileSync(logs("0-seed", "journal.jsonl"), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const nights = path.join(world.home, "logs/nights");
  const journal = (list) => list.map((event) => `${JSON.stringify(event)}\n`).join("");
  let night = [];
  for (let n = 1; n <= TASKS; n++) {
    const [id, state] = [`${n}-a-finished-task`, ["done", "failed"][n % 10] ?? "landed"];
    const began =
      Date.now() - Math.floor((TASKS - n) / A_NIGHT) * DAY - (A_NIGHT - ((n - 1) % A_NIGHT)) * 60_000;
    const at = (seconds) => new Date(began + seconds * 1000).toISOString();
    const failure = (event) =>
      event.event === "ended" &&
      state === "failed" && { outcome: "fail", flags: ["verify"], reason: "verify failed" };
    write(
      logs(id, "journal.jsonl"),
      journal(events.map((event, index) => ({ ...event, ...failure(event), at: at(index * 2) }))),
    );
    fs.utimesSync(logs(id, "journal.jsonl"), new Date(began), new Date(began));
    world.queue(id, `Finished task number ${n}`, null, state);
    if (n > TASKS - A_NIGHT) night.push({ v: 1, at: at(0), event: "took", id });
  }
  night = [
    { v: 1, at: night[0].at, event: "began" },
    ...night,
    { v: 1, at: new Date().toISOString(), event: "ended" },
  ];
  write(path.join(nights, fs.readdirSync(nights)[0]), journal(night));

  const line = `${JSON.stringify({ type: "assistant", message: { content: [{ type: "text", text: "I am reading the tests again. ".repeat(6) }] } })}\n`;
  const block = line.repeat(5000);
  for (let written = 0; written < LOG_BYTES; written += block.length)
    fs.appendFileSync(logs("0-seed", "900-agent.claude.log"), block);
  for (let n = 1; n <= 30; n++) world.queue(`queued-${n}`, `Queued task number ${n}`);
  for (let n = 1; n <= 30; n++) publish(world, `note-${n}.txt`, `Note ${n}`, "A note\n");
}

/** Runs in the page: milliseconds from `act`, or from the start of loading, to the frame after `ready` matches. */
async function stopwatch({ hash, press, ready }) {
  const began = hash || press ? performance.now() : 0;
  if (hash) location.hash = hash;
  if (press) [...document.querySelectorAll("button")].find((button) => button.textContent === press).click();
  await new Promise((resolve) => {
    const look = () => document.querySelector(ready) && (watcher.disconnect(), resolve());
    const watcher = new MutationObserver(look);
    watcher.observe(document, { subtree: true, childList: true, attributes: true });
    look();
  });
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - began;
}

const view = (name, rest = "") => ({ hash: `#/${name}${rest}`, ready: `.${name}[aria-busy=false]` });
const STEPS = {
  Morning: view("morning"),
  Queue: view("queue"),
  Activity: view("activity", "/0-seed"),
  "200 MB log, conversation": { press: "Log", ready: ".task:has(.log .said) [aria-label=Form]" },
  "200 MB log, raw": { press: "Raw", ready: ".log pre" },
  Artifacts: view("artifacts"),
  Usage: view("usage"),
  Settings: view("settings"),
};

if (!process.argv[2]) throw new Error("usage: node bench.mjs PATH_TO_CQ");
const [world, browser] = [new World({ program: process.argv[2] }), await launch()];
try {
  fill(world);
  const page = await world.visit(browser, "settings");
  const devtools = await world.context.newCDPSession(page);
  const memory = async () => {
    await devtools.send("HeapProfiler.collectGarbage");
    const resident = world.run("/bin/ps", ["-o", "rss=", "-p", String(world.server.pid)]);
    return [Number(resident) * 1024, (await devtools.send("Runtime.getHeapUsage")).usedSize].map((bytes) =>
      (bytes / 1e6).toFixed(1),
    );
  };
  const times = Object.fromEntries(
    [...Object.keys(STEPS), "Morning, loading the page too"].map((name) => [name, []]),
  );
  const used = [];
  for (let round = 0; round < 3 * ROUNDS; round++) {
    for (const [name, step] of Object.entries(STEPS)) times[name].push(await page.evaluate(stopwatch, step));
    if (round % ROUNDS === ROUNDS - 1) used.push([round + 1, ...(await memory())]);
  }
  await page.evaluate(stopwatch, view("morning"));
  await page.addInitScript(`window.loaded = (${stopwatch})({ ready: ".morning[aria-busy=false]" })`);
  for (let round = 0; round < ROUNDS; round++) {
    await page.reload();
    times["Morning, loading the page too"].push(await page.evaluate(() => window.loaded));
  }

  console.log(
    `${os.availableParallelism()} cores of ${os.cpus()[0].model}, load ${os.loadavg()[0].toFixed(1)}; Chromium ${browser.version()}\n`,
  );
  console.log("| View | First, ms | Median, ms | Slowest, ms |\n|---|--:|--:|--:|");
  for (const [name, all] of Object.entries(times)) {
    const sorted = all.toSorted((a, b) => a - b);
    console.log(
      `| ${[name, ...[all[0], sorted[all.length >> 1], sorted.at(-1)].map(Math.round)].join(" | ")} |`,
    );
  }
  console.log("\n| Visits to every view | cq resident, MB | Page heap, MB |\n|--:|--:|--:|");
  for (const row of used) console.log(`| ${row.join(" | ")} |`);
} finally {
  await world.close();
  await browser.close();
}
