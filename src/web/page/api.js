// The JSON API, and the token that opens it.

export class Refusal extends Error {
  /** @param {number} status 0 if cq did not answer. @param {string} message @param {string | null} [hint] */
  constructor(status, message, hint) {
    super(message);
    this.status = status;
    this.hint = hint;
  }
}

/** Keeps the token that `link` holds, or that its ticket is exchanged for. @param {URL} link */
export async function signIn(link) {
  const ticket = link.searchParams.get("ticket");
  const answer = ticket && (await fetch(`/ticket/${encodeURIComponent(ticket)}`, { method: "POST" }));
  const token = answer && answer.ok ? await answer.json() : link.searchParams.get("token");
  if (token) localStorage.setItem("token", token);
}

/** @param {string} method @param {string} path @param {RequestInit} [init] */
export async function request(method, path, init) {
  const headers = {
    authorization: `Bearer ${localStorage.getItem("token")}`,
    "content-type": "application/json",
  };
  const response = await fetch(`/api/${path}`, { method, headers, ...init }).catch(() => {
    throw new Refusal(0, "cq is not answering", "cq ui");
  });
  if (response.ok) return response;
  const { error, hint } = await response.json();
  throw new Refusal(response.status, error, hint);
}

/** @param {Record<string, string | number | null | undefined>} values */
function query(values) {
  const given = Object.entries(values).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given.map(([key, value]) => [key, String(value)]))}` : "";
}

/** @param {string} path @param {Parameters<typeof query>[0]} [values] @param {AbortSignal} [signal] @returns {Promise<any>} */
export async function get(path, values = {}, signal) {
  return (await request("GET", path + query(values), { signal })).json();
}

/** @param {"POST" | "PUT" | "PATCH" | "DELETE"} method @param {string} path @param {object} [body] @returns {Promise<any>} */
export async function send(method, path, body = {}) {
  return (await request(method, path, { body: JSON.stringify(body) })).json();
}

/** @param {string[]} parts The task's id, then the rest of the path. */
export function taskPath(...parts) {
  return ["tasks", ...parts.map(encodeURIComponent)].join("/");
}

/**
 * Calls `changed` with the parts of the home that have changed, for as long as the page is in
 * sight. The server holds each request until there is something to say.
 * @param {(parts: Set<Part>) => Promise<void>} changed
 * @param {(trouble: Refusal | null) => void} connection
 */
export async function watch(changed, connection) {
  /** @type {Record<Part, string> | null} */
  let known = null;
  let stop = new AbortController();
  // A browser allows six connections to one server, so hidden tabs give theirs up.
  document.addEventListener("visibilitychange", () => document.hidden && stop.abort());
  for (;;) {
    if (document.hidden)
      await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    stop = new AbortController();
    try {
      /** @type {Record<Part, string>} */
      const now = await get("changes", known ?? {}, stop.signal);
      const parts = /** @type {Part[]} */ (Object.keys(now)).filter((part) => now[part] !== known?.[part]);
      known = now;
      connection(null);
      if (parts.length) await changed(new Set(parts));
    } catch (error) {
      if (stop.signal.aborted) continue;
      known = null;
      connection(error instanceof Refusal ? error : new Refusal(0, String(error)));
      await new Promise((wake) => setTimeout(wake, 2000));
    }
  }
}
