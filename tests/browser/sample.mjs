// A home after a real night, with something to show in every view.

import fs from "node:fs";
import path from "node:path";
import { World, write } from "./world.mjs";

const CART = `import { price } from "./catalog.js";

// Amounts are in cents.
export function total(items) {
  let sum = 0;
  for (const item of items) {
    sum += price(item.sku) * item.count;
  }
  return sum;
}
`;
const CHART = `<svg xmlns="http://www.w3.org/2000/svg" width="320" height="120"><path d="M10 100 90 60l70 20 150-70" fill="none" stroke="#4147b8" stroke-width="3"/></svg>`;
const PDF =
  "%PDF-1.1\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 100]>>endobj\ntrailer<</Root 1 0 R>>\n";

export function publish(world, name, title, content) {
  write(path.join(world.root, name), content);
  world.json("publish", "--file", path.join(world.root, name), "--title", title);
}

export function sample() {
  const world = new World({
    config: 'protect = ["deploy/**"]\nmax_fixes = 1\nparallel = 2\n',
    files: { "src/cart.js": CART, "deploy/app.yml": "replicas: 2\n" },
  });
  const allowance = `event '"type":"rate_limit_event","rate_limit_info":{"status":"allowed","utilization":0.42,"rateLimitType":"seven_day","resetsAt":'$(($(date +%s) + 200000))'}'`;
  world.queue(
    "001-discount-codes",
    "Apply discount codes at checkout",
    `cost=1.84; ${allowance}
say 'The total is computed in one place, so the discount goes there.'
event '"type":"assistant","message":{"content":[{"type":"tool_use","name":"Edit","input":{"file_path":"src/cart.js"}}]}'
sed 's|total(items)|total(items, code)|; s|  return sum;|  const off = code === "WINTER" ? 0.1 : 0;\\n  return Math.round(sum * (1 - off));|' src/cart.js >new && mv new src/cart.js
finish '\`total\` now takes a discount code, and rounds once at the end.\\n\\n- An unknown code changes nothing.\\n- Receipts do not show the discount yet.'`,
  );
  world.queue(
    "002-health-check",
    "Add GET /health",
    `cost=0.62; echo 'export const health = () => ({ status: "ok" });' >src/health.js; finish 'Added the route.'`,
  );
  world.queue(
    "003-scale-up",
    "Handle the holiday traffic",
    `cost=0.97; echo 'replicas: 6' >deploy/app.yml; echo 'export const TTL = 60;' >app.js; finish 'Cached the catalog, and raised the number of replicas.'`,
  );
  world.queue(
    "004-euro-prices",
    "Show prices in euros",
    "cost=0.21; give_up 'Which exchange rate should be used: the daily one, or a fixed one?'",
  );
  world.queue(
    "005-upgrade-router",
    "Upgrade the router to version 7",
    `cost=1.3; echo 'FAIL routes.test.js: expected 200, got 404' >broken; finish 'Upgraded it.'`,
  );
  world.json("night");

  fs.appendFileSync(
    path.join(world.home, "config/cq.toml"),
    `[projects.docs]\npath = ${JSON.stringify(world.repo)}\n`,
  );
  world.queue("006-receipts", "Email a receipt after each order");
  world.queue("007-receipt-pdf", "---\nafter: [006-receipts]\n---\nAttach the receipt as a PDF");
  world.queue("008-search", "---\ngroup: Search\n---\nIndex product descriptions");
  world.queue("009-typos", "---\ngroup: Search\nenabled: false\n---\nTolerate typos in queries");
  world.queue(
    "010-audit",
    '---\ncron: "0 3 * * 1"\nkind: answer\n---\nAudit the dependencies',
    null,
    "recurring",
  );
  world.queue("011-discount-on-receipt", "Show the discount on receipts", null, "draft");
  world.queue("012-install-guide", "---\nproject: docs\n---\nRewrite the install guide");
  publish(world, "notes.txt", "Notes on the slow query", "The index on orders.sku is never used.\n");
  publish(world, "invoice.pdf", "Sample invoice", PDF);
  publish(world, "orders.svg", "Orders by week", CHART);
  publish(
    world,
    "coverage.html",
    "Coverage report",
    "<body style='font-family:sans-serif;margin:2em'><h1>Coverage</h1><p>87% of lines are covered.</p>",
  );
  return world;
}
