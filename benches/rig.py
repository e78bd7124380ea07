"""What every benchmark needs: a sealed home, generated repositories, and timing."""

from __future__ import annotations

import json
import os
import random
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

INSTANT_AGENT = 'echo "// $CQ_TASK" >>"$EDITED"\necho "CQ-STATUS: done"'


class Rig:
    """A cq home and a repository in a temporary folder, with a shell script as the agent."""

    def __init__(self, program: Path, root: Path) -> None:
        self.program, self.root = program, root
        self.home, self.repo = root / "home", root / "repo"
        self.env = {**os.environ, "CQ_HOME": str(self.home), "EDITED": "d0/f0.c"}
        self.env["GIT_CONFIG_GLOBAL"] = str(root / "gitconfig")
        (root / "gitconfig").write_text(
            "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n"
        )
        self.queued = 0
        self.agent(INSTANT_AGENT)

    def agent(self, script: str) -> None:
        (self.root / "agent").write_text(f"#!/bin/sh\n{script}\n")
        (self.root / "agent").chmod(0o755)

    def generate(self, files: int) -> None:
        """Files of 4 kB on average, ten to a folder, new on every run."""
        for n in range(files):
            folder = self.repo / f"d{n // 10}" if n < 100 else self.repo / f"p{n // 500}/d{n // 10}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"f{n}.c").write_text(random.randbytes(random.randrange(4000)).hex() + "\n")
        self.shell("git init -qb main && git add -A && git commit -qm First && git gc -q")

    def configure(self, project: str = "verify = 'true'", rest: str = "") -> None:
        path = self.home / "config/cq.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            "channels = []\n[defaults]\nprovider = 'fake'\n"
            f"[providers.fake]\nkind = 'command'\npath = '{self.root}/agent'\nlimit_grace = '1s'\n"
            f"[schedule]\nwake = 'off'\nawake = 'off'\n{rest}\n"
            + (f"[projects.bench]\npath = '{self.repo}'\n{project}\n" if project else "")
        )
        path.chmod(0o600)

    def queue(self, count: int, is_chain: bool = False) -> None:
        (self.home / "queue/todo").mkdir(parents=True, exist_ok=True)
        for _ in range(count):
            after = f"---\nafter: t{self.queued}\n---\n" if is_chain and self.queued else ""
            self.queued += 1
            (self.home / f"queue/todo/t{self.queued}.md").write_text(f"{after}Edit a file\n")

    def time(self, argv: Sequence[str | Path], codes: Sequence[int] = (0,)) -> float:
        """Wall seconds of one run in the repository, with its output thrown away."""
        os.chdir(self.repo)
        quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1, 2)]
        program = shutil.which(argv[0]) or argv[0]
        started = time.perf_counter()
        _, status = os.waitpid(
            os.posix_spawn(program, tuple(argv), self.env, file_actions=quiet), 0
        )
        elapsed = time.perf_counter() - started
        if os.waitstatus_to_exitcode(status) not in codes:
            raise SystemExit(f"{argv} exited with {os.waitstatus_to_exitcode(status)}")
        return elapsed

    def cpu(self, argv: Sequence[str | Path]) -> float:
        """User and system seconds of one run, with all the processes that it waited for."""
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        self.time(argv)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    def shell(self, script: str) -> float:
        return self.time(["bash", "-ec", script])

    def cq(self, *args: str) -> Any:
        done = subprocess.run(
            [self.program, *args, "--json"],
            cwd=self.repo,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            check=True,
        )
        return json.loads(done.stdout)

    def night(self, tasks: int) -> float:
        """Seconds for a whole night of `tasks`, each of which must pass."""
        self.queue(tasks)
        elapsed = self.time([self.program, "night"])
        outcomes = [task["outcome"] for task in self.cq("report")["tasks"]]
        if outcomes != ["pass"] * tasks:
            raise SystemExit(f"the night did not pass: {outcomes}")
        return elapsed

    def clear_done(self) -> None:
        for file in (self.home / "queue/done").iterdir():
            file.unlink()

    def loop(self, tasks: int, check: str = "true") -> float:
        """Seconds for the yardstick: a bash loop with a fresh worktree for each task."""
        self.queued += 1
        return self.shell(f"""
            for n in $(seq {tasks}); do
              git worktree add -q -b loop/{self.queued}-$n {self.root}/loop main
              (cd {self.root}/loop; echo Edit a file | CQ_TASK=$n {self.root}/agent
               git add -A; git commit -qm Edit; sh -ec {json.dumps(check)})
              git worktree remove --force {self.root}/loop
            done""")

    @contextmanager
    def background(self, *args: str) -> Iterator[subprocess.Popen[str]]:
        with subprocess.Popen(
            [self.program, *args],
            env=self.env,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as process:
            try:
                yield process
            finally:
                process.terminate()

    def journal(self, task: str) -> list[dict[str, Any]]:
        lines = (self.home / f"logs/tasks/{task}/journal.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]


@contextmanager
def rig(program: Path, files: int = 0) -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(prefix="cq-bench-") as root:
        made = Rig(program, Path(root).resolve())
        if files:
            made.generate(files)
            made.configure()
        try:
            yield made
        finally:
            os.chdir("/")


def status_field(pid: int, name: str) -> float:
    """A size from Linux's /proc/PID/status, in MiB; 0 once the process has gone."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith(name)), 0.0)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(str(cell) for cell in row) + " |", flush=True)
    print()
