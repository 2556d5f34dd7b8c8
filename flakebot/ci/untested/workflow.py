"""A workflow's jobs and steps, with those of the repository's own workflows and actions that it uses."""

import fnmatch
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from flakebot.ci.matrix import MatrixCell, expand
from flakebot.ci.shapes import items, text
from flakebot.ci.workflows import load_workflow
from flakebot.forges.values import Kind
from flakebot.settings.toml import table

Read = Callable[[str], bytes | None]
"""A file of the commit, by its path."""

MAX_DEPTH = 4
MAX_STEPS = 1000

_READS = {
    "result": re.compile(r"\bneeds\b\S{0,200}\.result\b|tojson\(\s*needs\s*\)|\bfailure\(\)", re.IGNORECASE),
    "outputs": re.compile(r"\bneeds\b\S{0,200}\.outputs\b", re.IGNORECASE),
}


@dataclass(frozen=True, slots=True)
class StepSpec:
    name: str
    run: str
    uses: str
    conditions: tuple[str, ...]
    """Its own `if`, after those of the steps that use its action."""
    may_fail: str
    """Its `continue-on-error`."""
    is_shell: bool


@dataclass(frozen=True, slots=True)
class JobSpec:
    key: str
    condition: str
    needs: tuple[str, ...]
    steps: tuple[StepSpec, ...]
    name: str
    cells: tuple[MatrixCell, ...] | None
    """None when the matrix is computed during the run."""
    machine: str
    calls: str
    """The workflow that it stands for, if it has no steps of its own."""
    called: tuple["JobSpec", ...]
    """That workflow's jobs, if it is in this repository."""
    may_fail: str
    """Its `continue-on-error`."""
    reads: frozenset[str]
    """What it mentions of the jobs that it needs: `result`, `outputs`, or both."""

    def fits(self, shown: str, forge: Kind) -> Iterator[tuple[int, MatrixCell | None]]:
        """The cells that the forge may show under this name, each with how many characters agree."""
        for cell in self.cells or [None]:
            names = (cell or MatrixCell({})).names(self.name, forge)
            # A job that is skipped is shown without its matrix, and a computed matrix may add anything.
            for name in (*names, self.name) if cell else (*names, f"{names[0]} (*)"):
                if fnmatch.fnmatchcase(shown, name.replace("[", "[[]").replace("?", "[?]")):
                    yield len(name.replace("*", "")), cell


def read_jobs(workflow: dict[str, Any], read: Read, depth: int = 0) -> tuple[JobSpec, ...]:
    return tuple(_job(key, table(job), read, depth) for key, job in table(workflow, "jobs").items())


def triggers(workflow: dict[str, Any]) -> dict[str, Any]:
    on = workflow.get("on")
    return on if isinstance(on, dict) else dict.fromkeys(names(on))


def names(value: Any) -> tuple[str, ...]:
    return tuple(each for each in items(value) if isinstance(each, str))


def _job(key: str, job: dict[str, Any], read: Read, depth: int) -> JobSpec:
    calls, cells = text(job, "uses"), expand(table(job, "strategy").get("matrix"))
    called = _own_file(read, calls) if depth < MAX_DEPTH else {}
    steps = _steps(job.get("steps"), read, (), "")
    return JobSpec(
        key,
        text(job, "if"),
        names(job.get("needs")),
        tuple(step for step, _ in zip(steps, range(MAX_STEPS), strict=False)),
        text(job, "name") or key,
        tuple(cells) if cells else None,
        " ".join(names(job.get("runs-on"))),
        calls,
        read_jobs(called, read, depth + 1),
        text(job, "continue-on-error"),
        frozenset(name for name, sign in _READS.items() if any(map(sign.search, _texts(job)))),
    )


def _texts(job: dict[str, Any]) -> Iterator[str]:
    """Where a job can use an expression to decide whether it fails."""
    for part in (job, *map(table, items(job.get("steps"))[:MAX_STEPS])):
        yield from (text(part, "if"), text(part, "run"))
        yield from (each for key in ("env", "with") for each in names(list(table(part, key).values())))


def _steps(listed: Any, read: Read, outer: tuple[str, ...], may_fail: str) -> Iterator[StepSpec]:
    for step in filter(None, map(table, items(listed))):
        uses, conditions = text(step, "uses"), (*outer, text(step, "if"))
        tolerated = text(step, "continue-on-error") or may_fail
        folder = uses.rstrip("/") if len(outer) < MAX_DEPTH else ""
        action = _own_file(read, f"{folder}/action.yml") or _own_file(read, f"{folder}/action.yaml")
        if inner := table(action, "runs").get("steps"):
            yield from _steps(inner, read, conditions, tolerated)
        else:
            is_shell = not text(step, "shell").startswith(("python", "node", "perl", "Rscript", "julia"))
            yield StepSpec(text(step, "name"), text(step, "run"), uses, conditions, tolerated, is_shell)


def _own_file(read: Read, path: str) -> dict[str, Any]:
    content = read(path.removeprefix("./")) if path.startswith("./") else None
    return load_workflow(content, path) if content else {}
