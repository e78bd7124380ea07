// The form that adds or edits a task. cq checks the text as it is typed.

import { get, send, taskPath } from "../api.js";
import { fill, h } from "../dom.js";
import { clock, day } from "../format.js";
import { field, notice, select } from "./controls.js";
import { dialog, toast } from "./feedback.js";

const KEYS = ["project", "kind", "provider", "group", "after", "at", "cron"];
const EXAMPLE = "Add GET /health returning 200\n\n## Acceptance Criteria\n- It answers without a login";

/** As a `datetime-local` input wants it. @param {string} time */
function localTime(time) {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
}

/** @param {FormData} form */
function draft(form) {
  const value = (/** @type {string} */ name) => String(form.get(name) ?? "").trim();
  /** @type {Record<string, string | string[]>} */
  const keys = Object.fromEntries(KEYS.filter(value).map((key) => [key, value(key)]));
  if (keys.after)
    keys.after = value("after")
      .split(/\s*,\s*/)
      .filter(Boolean);
  if (keys.at) keys.at = new Date(value("at")).toISOString().replace(".000", "");
  const front = value("front") && `---\n${value("front")}\n---\n`;
  return { text: front + String(form.get("body")), keys };
}

/** @param {Checked} checked */
function verdict({ next_firings, doubts }) {
  const firings = next_firings.map((time) => `${day(time)}, ${clock(time)}`).join(" · ");
  return [
    firings && notice("running", `Next runs: ${firings}`),
    ...doubts.map((doubt) => notice("review", doubt.message)),
    !firings && !doubts.length && notice("pass", "Ready to queue"),
  ];
}

/** @param {string | null} id `null` for a new task. @param {string} [project] */
export async function edit(id, project) {
  /** @type {[Config, Source]} */
  const [config, source] = await Promise.all([
    get("config"),
    id ? get(taskPath(id, "source")) : { body: "", front: "", keys: { project } },
  ]);
  const { keys } = source;
  const projects = Object.keys(config.projects);
  const input = (/** @type {string} */ name, /** @type {string} */ placeholder) =>
    h("input", { name, placeholder, value: keys[name], autocomplete: "off" });
  const findings = h("div", { class: "verdict", role: "status" });
  const content = [
    field(
      "What is to be done",
      h("textarea", { name: "body", rows: 8, required: true, placeholder: EXAMPLE }, source.body),
    ),
    h(
      "div",
      "fields",
      field(
        "Project",
        select(
          [["", "Default"], ...projects],
          keys.project ?? (id ? "" : String(config.defaults.project ?? projects[0] ?? "")),
          {
            name: "project",
          },
        ),
      ),
      field("Kind", select([["", "change"], "answer", "script"], keys.kind ?? "", { name: "kind" })),
      field(
        "Provider",
        select([["", "Default"], ...Object.keys(config.providers)], keys.provider ?? "", {
          name: "provider",
        }),
      ),
      field("Group", input("group", "")),
      field("After", input("after", "ids, with commas")),
      field(
        "Not before",
        h("input", { name: "at", type: "datetime-local", value: keys.at && localTime(keys.at) }),
      ),
      field("Repeat (cron)", input("cron", "0 3 * * 1")),
    ),
    h(
      "details",
      { open: Boolean(source.front) },
      h("summary", "", "Other settings"),
      h(
        "textarea",
        {
          name: "front",
          class: "mono",
          rows: 3,
          "aria-label": "Other settings, as YAML",
          placeholder: "model: opus\nmax_fixes: 4",
        },
        source.front,
      ),
    ),
    !id &&
      h(
        "label",
        "check",
        h("input", { type: "checkbox", name: "draft" }),
        "Keep it as a draft until I approve it",
      ),
    findings,
  ];
  const submit = async (/** @type {FormData} */ form) => {
    /** @type {Task} */
    const task = await (id
      ? send("PATCH", taskPath(id), draft(form))
      : send("POST", "tasks", { ...draft(form), draft: form.has("draft") }));
    toast(`${id ? "Saved" : "Added"} ${task.id}`);
  };
  const form = dialog(id ? `Edit ${id}` : "New task", content, {
    label: id ? "Save" : "Add",
    isWide: true,
    submit,
  });

  let timer = 0;
  const check = async () => {
    const [asked, values] = [timer, new FormData(form)];
    // Lines are counted in the file, which the form shows in pieces.
    const refused = (/** @type {Error} */ error) => [
      notice("fail", error.message.replace(/^line \d+: /, "")),
    ];
    const answer = values.get("body")
      ? await send("POST", "check", { ...draft(values), id }).then(verdict, refused)
      : [];
    if (asked === timer) fill(findings, answer);
  };
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(check, 250);
  });
  await check();
}
