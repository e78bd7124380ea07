// What the API answers with, as far as the page reads it, and what a view is.

type Part = "tasks" | "live" | "logs";
type ViewName = "morning" | "queue" | "activity" | "artifacts" | "usage" | "settings";
/** `id` is what the address selects, and `parts` what has changed since the last call. */
type Update = (now: { status: Status; id: string | null; parts: Set<Part> }) => Promise<void>;
type View = (root: HTMLElement) => Update;

type Outcome = "pass" | "review" | "blocked" | "fail" | "canceled" | "discarded";
type Waiting = { reason: string; detail: string; until: string | null };
type Finding = { flag: string; path: string; line: number; message: string };

interface Task {
  id: string;
  title: string;
  state: "doing" | "todo" | "draft" | "recurring" | "done" | "failed" | "landed";
  outcome: Outcome | null;
  clash: LeftOut | null;
  flags: string[];
  proof: "proven" | "unproven" | null;
  project: string | null;
  branch: string | null;
  commit: string | null;
  provider: string | null;
  fix_rounds: number | null;
  cost_usd: number | null;
  waiting: Waiting | null;
  kind: "change" | "answer" | "script";
  model: string | null;
  group: string | null;
  enabled: boolean;
  after: string[];
  cron: string | null;
  next_firings: string[];
  base: string | null;
  diffstat: { files: number; insertions: number; deletions: number } | null;
  reason: string | null;
  evidence: string[];
  findings: Finding[];
  output: string | null;
  notes: string[];
  seconds: number | null;
  ended_at: string | null;
  pull_request: { number: number; url: string } | null;
}

type ProviderStatus = {
  waiting: Waiting | null;
  windows: { span: string; used: number; resets_at: string }[];
};

interface Status {
  engine: { is_daemon: boolean } | null;
  paused: boolean;
  admission: { next_night: string | null };
  running: { id: string; step: string; said: string | null }[];
  wake: Waiting | null;
  activity: string | null;
  tasks: Task[];
  providers: Record<string, ProviderStatus>;
  warnings: string[];
}

type Prose = string | { tag: keyof HTMLElementTagNameMap; href?: string; children: Prose[] };
type Detail = { task: Task; text: string; hand_over: Prose | null; chat: string | null; unread: boolean };
type Source = { body: string; front: string; keys: Record<string, string | undefined> };
type Checked = { next_firings: string[]; doubts: { message: string }[] };
type Runs = { runs: (Task & { unread: boolean })[]; next: string | null };
type LogFile = { name: string; bytes: number };

type Hunk = { header: string; old_start: number; new_start: number; is_flagged: boolean; lines: string[] };
type FileDiff = {
  path: string;
  header: string[];
  insertions: number;
  deletions: number;
  findings: Finding[];
  hunks: Hunk[];
  lines_cut: number;
};
type Diff = { start: string; tip: string; files: FileDiff[]; is_cut: boolean };
type Landing = {
  landed: string[];
  already: string[];
  is_complete: boolean;
  left_out: { id: string; message: string; detail: string | null }[];
  moved: { id: string; branch: string; notes: string[] }[];
};

type LeftOut = { id: string; reason: "conflict" | "verify"; with: string[]; detail: string | null };
type Integration = {
  project: string;
  branch: string | null;
  merged: string[];
  left_out: LeftOut[];
  problem: string | null;
};

interface Night {
  began: string;
  ended: string;
  progress: "running" | "ended" | "cut-short";
  tasks: {
    id: string;
    project: string | null;
    outcome: Outcome | null;
    spans: { step: string; lane: number; from: string; to: string }[];
  }[];
  omitted: number;
  cost_usd: number | null;
  idle: { cause: string; from: string; to: string }[];
  warnings: string[];
  integration: Integration[];
}

type Artifact = {
  id: string;
  name: string;
  title: string;
  description: string;
  task: string | null;
  bytes: number;
  media_type: string;
  published_at: string;
  url: string;
};

type Tally = Record<"runs" | "passed" | "unpriced", number> &
  Record<"pass_rate" | "land_rate" | "cost_usd" | `${"input" | "cached" | "output"}_tokens`, number | null>;
type Row = Tally & { name: string };
type Usage = { total: Tally; by_day: Row[]; by_project: Row[]; by_model: Row[] };

type Table = Record<string, unknown>;
type Config = Record<"defaults" | "night" | "schedule", Table> &
  Record<"projects" | "providers", Record<string, Table>> & { channels: Table[] };
type Readiness = { name: string; readiness: string; detail: string };
