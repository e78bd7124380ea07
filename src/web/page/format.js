// Numbers, times and sentences as the page words them.

const CLOCK = new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

/** @param {string | number} time */
export const clock = (time) => CLOCK.format(new Date(time));

/** @type {Intl.DateTimeFormat | undefined} */
let dayFormat;

/** @param {string | number} time */
export function day(time) {
  dayFormat ??= new Intl.DateTimeFormat(undefined, { weekday: "short", day: "numeric", month: "short" });
  return dayFormat.format(new Date(time));
}

/** The time alone if it is today. @param {string} time */
export function moment(time) {
  const isToday = new Date(time).toDateString() === new Date().toDateString();
  return isToday ? clock(time) : `${day(time)}, ${clock(time)}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return "<1s";
  if (seconds < 60) return `${Math.floor(seconds)}s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

/** @param {string} from @param {string} to */
export const between = (from, to) => duration((Date.parse(to) - Date.parse(from)) / 1000);

/** @param {number | null} usd */
export const cost = (usd) => (usd == null ? null : `$${usd.toFixed(2)}`);

/** @param {number} n */
export const compact = (n) => n.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 1e6 ? `${Math.round(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;

/** @param {(string | null | undefined | false)[]} facts */
export const dotted = (...facts) => facts.filter(Boolean).join(" · ");

/** A first word that is an id, a path or the name of a project or provider keeps its case. */
const NAME = /^(?!(it|there|this|that|nothing) )\S+ (has|is|hit|does|cannot|needs) |^\S*[^a-z', ]|^cq\b/;

/** cq's messages are lower case. @param {string} text */
export const sentence = (text) => (NAME.test(text) ? text : text.charAt(0).toUpperCase() + text.slice(1));

/** @param {Waiting} waiting */
export const why = ({ detail, until }) => sentence(detail) + (until ? `, until ${moment(until)}` : "");

/** Whether its branch or its settings have changed since its verdict. @param {Task} task */
export const isUnchecked = ({ state, outcome, branch }) =>
  (state === "done" || state === "failed") && outcome === null && branch !== null;

/** One word for where a task stands. @param {Task} task */
export function standing(task) {
  const { state, outcome } = task;
  if (state === "doing") return "running";
  if (state === "todo") return "queued";
  if (isUnchecked(task)) return "unchecked";
  return state === "done" || state === "failed" ? (outcome ?? state) : state;
}
