// The page beside a running engine, and with text that tries to be markup.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { publish } from "./sample.mjs";
import { World, go, launch, until } from "./world.mjs";

let browser;
before(async () => (browser = await launch()));
after(() => browser?.close());

function fresh(t) {
  const world = new World();
  t.after(async () => {
    await world.close();
    assert.deepEqual(world.errors, []);
  });
  return world;
}

const press = (within, name) => within.getByRole("button", { name, exact: true }).click();
const see = (within, text) => within.getByText(text).filter({ visible: true }).first().waitFor();

test("an empty home says what to do in every view", async (t) => {
  const page = await fresh(t).visit(browser, "morning");
  const hints = {
    morning: "No night has run yet",
    queue: "Nothing is queued here",
    activity: "Nothing has run yet",
    artifacts: "No artifacts yet",
    usage: "Nothing ran in this period",
  };
  for (const [view, hint] of Object.entries(hints)) {
    await go(page, view);
    await see(page, hint);
  }
});

test("a task is run, watched, joined by another, canceled and replayed, with no reload", async (t) => {
  const world = fresh(t);
  const page = await world.visit(browser, "queue");
  world.queue(
    "slow",
    "A slow task",
    "say 'First words'; gate one; say 'Second words'; gate two; echo done >slow.txt",
  );
  world.queue("next", "---\nkind: script\nproject: none\n---\necho 'printed by a script'");
  await press(page, "Actions for slow");
  await press(page, "Run now");
  await see(page.locator(".card"), "First words");
  await press(page, "Actions for next");
  await press(page, "Run now");
  await until("the running engine to take it", () => world.json("show", "next").outcome === "pass");

  await press(page, "A slow task");
  await see(page.locator(".log"), "First words");
  world.open("one");
  await see(page.locator(".log"), "Second words");
  assert.deepEqual(await page.locator(".log .said").allTextContents(), ["First words", "Second words"]);
  await press(page, "Cancel");
  await press(page, "Cancel the task");
  await see(page.locator(".task .badge"), "canceled");

  world.open("two");
  await press(page, "More actions");
  await press(page, "Replay");
  await press(page.locator("dialog"), "Replay");
  await see(page.locator(".task .badge"), "pass");
});

test("a long log opens at its end, and is paged without being held", async (t) => {
  const world = fresh(t);
  world.queue("loud", "---\nkind: script\n---\nseq -f 'line %g of many' 99999");
  world.json("night");
  const page = await world.visit(browser, "activity");
  const log = page.locator(".log");
  await press(page, "Log");
  await see(log, "line 99999 of many");
  assert.ok((await log.textContent()).length < 40_000);
  await press(page, "Start");
  await see(log, "line 1 of many");
  const last = Number(/(\d+) of many\n$/.exec(await log.textContent())[1]);
  await press(page, "Later");
  await see(log, new RegExp(`^line ${last + 1} of`));
});

test("a usage limit shows a banner, and the planned resume can be canceled", async (t) => {
  const world = fresh(t);
  world.queue("long", "A long task", "echo half >half.txt; limit 3600");
  const page = await world.visit(browser, "queue");
  await press(page, "Start a night");
  await press(page, "Start");
  await see(page.locator(".banners"), /limit.*until/);
  await go(page, "activity");
  await see(page, "Will resume");
  await press(page, "Cancel the resume");
  await press(page, "Cancel the task");
  await see(page, "Canceled long");
  assert.equal(world.json("show", "long").branch, "auto/long");
});

test("markup in a title, an id, a summary, a diff or a log stays text", async (t) => {
  const world = fresh(t);
  const markup = "<script>window.ran=1</script><img src=x onerror=window.ran=1>";
  const id = "<b>a&b #1?%";
  world.queue(id, `Title ${markup}`);
  world.queue(
    "said",
    "Says it",
    `echo '${markup}' >page.html; say 'Log ${markup}'; finish 'Summary ${markup} [link](javascript:window.ran=1)'`,
  );
  world.json("night");
  world.queue("waits", `Queued ${markup}`);
  const page = await world.visit(browser, `morning/${encodeURIComponent(id)}`);
  const isText = async (selector, text) => {
    await see(page.locator(selector), text);
    assert.equal(await page.locator("main :is(script, img, b, [href^=javascript])").count(), 0);
  };
  await isText(".task", `Title ${markup}`);
  await go(page, "activity/said");
  await isText(".prose", `Summary ${markup}`);
  await isText(".diff", markup);
  await press(page, "Log");
  await isText(".log", `Log ${markup}`);
  await go(page, "queue");
  await isText(".card", `Queued ${markup}`);
  assert.equal(await page.evaluate(() => window.ran), undefined);
});

test("a script in an artifact reaches neither the API nor the token, framed or alone", async (t) => {
  const world = fresh(t);
  const script = `
    const can = (look) => { try { return look() } catch { return "no" } };
    fetch("/api/tasks").then(() => "yes", () => "no").then((api) => {
      const page = can(() => parent === self ? "no" : parent.document.title);
      const found = { api, page, token: can(() => localStorage.token), origin, referrer: document.referrer };
      document.getElementById("found").textContent = JSON.stringify(found);
    });`;
  publish(
    world,
    "image.svg",
    "An image",
    `<svg xmlns="http://www.w3.org/2000/svg"><text id="found" y="20"/><script>${script}</script></svg>`,
  );
  publish(
    world,
    "page.html",
    "A page <script>window.ran=1</script>",
    `<p id="found"></p><script>${script}</script>`,
  );
  const page = await world.visit(browser, "artifacts");
  const nothing = { api: "no", page: "no", token: "no", origin: "null", referrer: "" };
  const found = async (frame) => JSON.parse(await frame.locator("#found", { hasText: "api" }).textContent());
  assert.deepEqual(await found(page.frameLocator("iframe")), nothing);
  await see(page, "A page <script>");

  const addresses = [await page.locator("iframe").evaluate((frame) => frame.src)];
  await page.getByRole("link", { name: "An image" }).click();
  addresses.push(await page.locator(".task img").evaluate((image) => image.src));
  for (const address of addresses) {
    assert.ok(!address.includes(world.url.searchParams.get("token")));
    await page.goto(address);
    assert.deepEqual(await found(page), nothing);
  }
});

test("a pass whose branch moves is shown as unchecked, and is checked, landed and undone", async (t) => {
  const world = fresh(t);
  world.queue("a", "Say hello", "echo hello >hello.txt");
  world.json("night");
  const page = await world.visit(browser, "morning");
  await see(page.locator(".task .badge"), "pass");
  const before = world.run("git", ["rev-parse", "main"]);

  world.run("sh", [
    "-ec",
    "git switch -q auto/a; touch mine; git add -A; git commit -qm Mine; git switch -q main",
  ]);
  await see(page.locator(".task .badge"), "unchecked");
  await press(page, "Check again");
  await see(page.locator(".task .badge"), "pass");

  await press(page, "Land");
  await see(page, "Landed a");
  assert.notEqual(world.run("git", ["rev-parse", "main"]), before);
  await press(page, "Undo");
  await see(page, "it had landed, but is no longer in main");
  assert.equal(world.run("git", ["rev-parse", "main"]), before);
});
