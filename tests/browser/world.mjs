// A sealed place to run the real cq and a browser: its own HOME, a repository, and a PATH that
// holds only the fake agent and links to the few tools that it needs.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const TOP = path.resolve(import.meta.dirname, "../..");
const TOOLS = "sh git cat env date sleep grep sed mkdir rm mv cp touch tr head tail wc ls seq";
const PATIENCE = 90_000;

function onPath(name) {
  const found = process.env.PATH.split(":")
    .map((dir) => path.join(dir, name))
    .find((file) => fs.existsSync(file));
  if (!found) throw new Error(`${name} is not on the PATH`);
  return found;
}

export function write(file, content, options) {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, content, options);
}

/** Polls for a cause, under a generous deadline. */
export async function until(what, hasHappened) {
  for (const began = Date.now(); !(await hasHappened()); await sleep(30)) {
    if (Date.now() - began > PATIENCE) throw new Error(`gave up waiting for ${what}`);
  }
}

export function launch() {
  const quiet = ["gpu", "quic", "background-networking", "component-update", "sync"].map(
    (what) => `--disable-${what}`,
  );
  return chromium.launch({ executablePath: onPath("chromium"), args: ["--no-first-run", ...quiet] });
}

export class World {
  root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "cq-browser-")));
  home = path.join(this.root, "cq");
  repo = path.join(this.root, "shop");
  fake = path.join(this.root, "fake");
  env = {
    HOME: path.join(this.root, "user"),
    PATH: path.join(this.root, "bin"),
    CQ_HOME: this.home,
    FAKE_DIR: this.fake,
    TZ: "UTC",
    GIT_CONFIG_NOSYSTEM: "1",
  };
  /** Whatever the page threw, or its CSP refused. */
  errors = [];

  /** The project `shop` is verified by `check.sh`, which passes unless a file called `broken` exists. */
  constructor({
    config = "",
    files = {},
    program = process.env.CQ ?? path.join(TOP, "target/debug/cq"),
  } = {}) {
    this.program = path.resolve(program);
    for (const dir of ["bin", "fake/calls", "fake/steps", "fake/gates"])
      fs.mkdirSync(path.join(this.root, dir), { recursive: true });
    for (const tool of TOOLS.split(" ")) fs.symlinkSync(onPath(tool), path.join(this.env.PATH, tool));
    fs.symlinkSync(path.join(TOP, "test-fixtures/fake-agent"), path.join(this.env.PATH, "claude"));
    write(
      path.join(this.env.HOME, ".gitconfig"),
      "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
    );
    for (const [name, content] of Object.entries({
      "check.sh": "if [ -e broken ]; then cat broken; exit 1; fi\n",
      ...files,
    }))
      write(path.join(this.repo, name), content);
    for (const args of [
      ["init", "-q"],
      ["add", "-A"],
      ["commit", "-qm", "Start"],
    ])
      this.run("git", args);
    const base = `channels = []
[defaults]
project = "shop"
writable = [${JSON.stringify(this.fake)}]
[schedule]
wake = "off"
awake = "off"
[projects.shop]
path = ${JSON.stringify(this.repo)}
verify = "sh check.sh"
`;
    write(path.join(this.home, "config/cq.toml"), base + config, { mode: 0o600 });
  }

  run(program, args, codes = [0]) {
    const { status, stdout, stderr } = spawnSync(program, args, {
      cwd: this.repo,
      env: this.env,
      encoding: "utf8",
    });
    if (!codes.includes(status)) throw new Error(`${program} ${args.join(" ")} exited ${status}: ${stderr}`);
    return stdout;
  }

  json(...args) {
    return JSON.parse(this.run(this.program, ["--json", ...args], [0, 1, 3]));
  }

  /** `step` is what the fake agent does for it. */
  queue(id, text, step, state = "todo") {
    write(path.join(this.home, "queue", state, `${id}.md`), text);
    if (step) write(path.join(this.fake, "steps", id), step);
  }

  open(gate) {
    write(path.join(this.fake, "gates", `${gate}.open`), "");
  }

  async serve() {
    this.server = spawn(this.program, ["ui", "--port", "0", "--no-open"], {
      env: this.env,
      stdio: ["ignore", "pipe", "ignore"],
    });
    const failed = once(this.server, "exit").then(([code]) => [`cq ui exited with ${code}`]);
    const [line] = await Promise.race([once(createInterface(this.server.stdout), "line"), failed]);
    this.url = new URL(line);
  }

  async visit(browser, view, options = {}) {
    if (!this.server) await this.serve();
    this.context ??= await browser.newContext({
      viewport: { width: 1360, height: 900 },
      locale: "en-GB",
      timezoneId: "UTC",
      ...options,
    });
    const page = await this.context.newPage();
    page.setDefaultTimeout(PATIENCE);
    page.on("pageerror", (error) => this.errors.push(error.message));
    await page.goto(`${this.url}#/${view}`);
    await drawn(page, view);
    return page;
  }

  async close() {
    await this.context?.close();
    this.server?.kill();
    // A night that the page started is not this process's child.
    const engine = this.json("status").engine;
    if (engine) process.kill(engine.pid);
    await until("the night to end", () => !this.json("status").engine);
    fs.rmSync(this.root, { recursive: true, force: true, maxRetries: 3 });
  }
}

export const drawn = (page, view) => page.locator(`.view.${view.split("/")[0]}[aria-busy=false]`).waitFor();

export async function go(page, view) {
  const arrive = (hash) =>
    location.hash === hash ||
    new Promise((done) => {
      addEventListener("hashchange", () => done(), { once: true });
      location.hash = hash;
    });
  await page.evaluate(arrive, `#/${view}`);
  await drawn(page, view);
}
