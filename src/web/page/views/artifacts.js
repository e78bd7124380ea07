// Files that tasks have published, with previews. Their content never enters this page as markup.

import { get, send } from "../api.js";
import { fill, h, paint } from "../dom.js";
import { count, dotted, moment, size } from "../format.js";
import { confirm } from "../parts/actions.js";
import { back, badge, button, empty, heading, row } from "../parts/controls.js";
import { changed, explain, toast } from "../parts/feedback.js";

const PAGE = 50;
const MOST_TEXT_BYTES = 100_000;

/** The start of a file, unless it is binary. @param {Artifact} artifact */
async function text({ url, bytes }) {
  const response = await fetch(url);
  if (!response.ok || !response.body) throw new Error("the file cannot be read");
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let read = "";
  for (
    let piece = await reader.read();
    !piece.done && read.length < MOST_TEXT_BYTES;
    piece = await reader.read()
  )
    read += piece.value;
  await reader.cancel();
  if (read.includes("\0")) return [h("p", "muted", "This kind of file has no preview.")];
  return [
    h("pre", "block", read.slice(0, MOST_TEXT_BYTES)),
    bytes > MOST_TEXT_BYTES && h("p", "muted", "This is the start; download it for the rest."),
  ];
}

/** @param {Artifact} artifact */
function preview(artifact) {
  const { url: src, title, media_type } = artifact;
  if (media_type.startsWith("image/")) return h("img", { src, alt: title });
  if (media_type === "application/pdf") return h("iframe", { src: `${src}#navpanes=0`, title });
  if (media_type === "text/html")
    return h("iframe", { sandbox: "allow-scripts", referrerpolicy: "no-referrer", src, title });
  const holder = h("div", "stack");
  void text(artifact).then(
    (shown) => fill(holder, shown),
    (error) => fill(holder, h("p", "problem", explain(error))),
  );
  return holder;
}

/** @param {Artifact} artifact */
function detail(artifact) {
  const { id, url, name, title, task } = artifact;
  const remove = () =>
    send("DELETE", `artifacts/${encodeURIComponent(id)}`).then(() => toast(`Deleted ${name}`));
  return h(
    "article",
    { class: "panel task", "aria-label": "Artifact" },
    h(
      "header",
      "",
      h("h2", "", title),
      h("p", "muted", dotted(name, size(artifact.bytes), moment(artifact.published_at))),
      artifact.description && h("p", "", artifact.description),
      h(
        "div",
        "actions",
        h("a", { class: "button", href: url, download: name }, "Download"),
        task && h("a", { class: "button", href: `#/activity/${encodeURIComponent(task)}` }, "Its task"),
        button({
          label: "Delete",
          run: () => confirm(`Delete ${name}?`, "This cannot be undone.", "Delete", remove),
        }),
      ),
    ),
    preview(artifact),
  );
}

/** @type {View} */
export function artifacts(root) {
  const [top, list, panel, blank] = [
    h("div", "top"),
    h("nav", { class: "list", "aria-label": "Artifacts" }),
    h("div"),
    h("div"),
  ];
  const split = h("div", "split", list, h("div", "detail", back("artifacts", "Artifacts"), panel));
  fill(root, top, split, blank);
  /** @type {{ artifacts: Artifact[], total: number }} */
  let page = { artifacts: [], total: 0 };
  let limit = PAGE;

  return async ({ id, parts }) => {
    if (parts.has("tasks")) page = await get("artifacts", { limit });
    const { artifacts, total } = page;
    const open = artifacts.find((artifact) => artifact.id === id) ?? artifacts[0];
    const item = (/** @type {Artifact} */ one) =>
      row(
        "artifacts",
        one.id,
        one === open,
        h("span", "dot none"),
        h("span", "title", one.title),
        badge("idle", /\.(\w{1,5})$/.exec(one.name)?.[1] ?? "file"),
        h("small", "", dotted(moment(one.published_at), one.task)),
      );
    paint(top, total, () =>
      heading("Artifacts", total ? count(total, "file") : "Files that tasks keep for you"),
    );
    paint(list, [page, open], () => [
      h("ul", "", artifacts.map(item)),
      total > limit && button({ label: "Show more", tone: "quiet", run: () => ((limit += PAGE), changed()) }),
    ]);
    paint(panel, open, () => open && detail(open));
    split.hidden = !open;
    paint(
      blank,
      !open,
      () =>
        !open &&
        empty(
          "artifacts",
          "No artifacts yet",
          "Ask a task to publish a report, a chart or a screenshot. It runs `cq publish --file FILE`, and the file appears here.",
        ),
    );
  };
}
