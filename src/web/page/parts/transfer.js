// Bringing tasks in from a file, and sending one out as a bundle.

import { get, request, taskPath } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { field, notice, select } from "./controls.js";
import { dialog, toast } from "./feedback.js";

/** @param {string[]} notes */
function leftBehind(notes) {
  if (notes.length)
    dialog(
      "Not carried over",
      notes.map((note) => notice("idle", note)),
      {},
    );
}

export async function importTasks() {
  const { projects } = /** @type {Config} */ (await get("config"));
  const file = h("input", { type: "file", required: true });
  const project = select(Object.keys(projects), "", {});
  const submit = async () => {
    const body = file.files?.[0];
    const query = new URLSearchParams({
      name: body?.name ?? "",
      ...(project.value && { project: project.value }),
    });
    /** @type {{ tasks: Task[], already: string[], notes: string[] }} */
    const { tasks, already, notes } = await (await request("POST", `import?${query}`, { body })).json();
    toast(
      `Imported ${count(tasks.length, "draft")}${already.length ? `; ${already.length} had been imported before` : ""}`,
    );
    leftBehind(notes);
  };
  const help = h("p", "muted", "A Markdown checklist or a .claudeq bundle. Its tasks arrive as drafts.");
  dialog("Import tasks", [help, field("File", file), field("Project", project)], { label: "Import", submit });
}

/** @param {string} id */
export async function exportTask(id) {
  /** @type {{ file_name: string, bytes: number[], notes: string[] }} */
  const { file_name, bytes, notes } = await get(taskPath(id, "export"));
  const href = URL.createObjectURL(new Blob([Uint8Array.from(bytes)]));
  h("a", { href, download: file_name }).click();
  URL.revokeObjectURL(href);
  leftBehind(notes);
}
