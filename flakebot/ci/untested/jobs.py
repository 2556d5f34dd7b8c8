"""What one failed job kept from running: the rest of itself, the jobs that need it, and later workflows."""

import fnmatch
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from flakebot.ci.expressions import UNKNOWN, Facts, evaluate, fill, holds, is_indifferent
from flakebot.ci.matrix import MatrixCell
from flakebot.ci.shapes import text
from flakebot.ci.untested.gates import is_gate
from flakebot.ci.untested.steps import GREEN, RED, Failed, Steps
from flakebot.ci.untested.workflow import JobSpec, Read, names, read_jobs, triggers
from flakebot.forges.values import PULL_EVENTS, Kind
from flakebot.settings.toml import table

_CONCLUSION = "github.event.workflow_run.conclusion"


@dataclass(frozen=True, slots=True)
class Trigger:
    """What a run was for."""

    forge: Kind
    repo: str
    default_branch: str
    event: str
    branch: str | None
    """For a pull request, the branch that it is from."""
    pull: int | None = None
    into: str = ""
    """The branch that the pull request is for."""


@dataclass(frozen=True, slots=True)
class UnrunFinder:
    occasion: Trigger
    workflow: dict[str, Any]
    read: Read
    others: Sequence[dict[str, Any]] = ()
    """The default branch's workflows, which the end of this one may start."""
    skipped: Sequence[str] = ()
    """The jobs that the forge shows as skipped."""
    ran: Sequence[str] = ()
    """And the others."""
    coverage_has_floor: bool = False
    ignores: Callable[[str], bool] = lambda _: False
    """Whether the settings name this job as one that does not count."""

    def uncounted(self, red: Sequence[str], *, run_passed: bool) -> list[str]:
        """Those of the jobs that failed or were cancelled which say nothing about the commit.

        One that kept a check from running counts, whatever it is.
        """
        jobs, facts = read_jobs(self.workflow, self.read), _facts(self.occasion, self.workflow)
        fitting = {name: self._fitting(jobs, name) for name in red}

        def may_fail(job: JobSpec, cell: MatrixCell | None) -> bool:
            known = {**facts, **(_of_cell(job, cell) if cell else {})}
            return evaluate(fill(job.may_fail, known), known) is True

        # On GitHub, the jobs that need such a one are told that it passed.
        causes = {job.key for fits in fitting.values() for job, cell in fits if not may_fail(job, cell)}
        behind = {key for cause in causes for key in _behind(jobs, cause)}

        def is_moot(job: JobSpec, cell: MatrixCell | None) -> bool:
            return may_fail(job, cell) or (is_gate(job) and job.key in behind)

        return [
            name
            for name, fits in fitting.items()
            if run_passed or self.ignores(name) or (fits and all(is_moot(*each) for each in fits))
            if not (self.skipped and (not fits or any(self._stopped(jobs, job, facts) for job, _ in fits)))
        ]

    def unrun(self, failed: Failed) -> tuple[str, ...]:
        """A sentence for each thing that a green run would have checked. What cannot be told would have."""
        jobs, facts = read_jobs(self.workflow, self.read), _facts(self.occasion, self.workflow)
        return tuple(dict.fromkeys((*self._within(jobs, failed.name, failed, facts), *self._chained())))

    def _within(self, jobs: Sequence[JobSpec], shown: str, failed: Failed, facts: Facts) -> Iterator[str]:
        for job, cell in self._named(jobs, shown, facts):
            if job.called:
                yield from self._within(job.called, shown.partition(" / ")[2] or shown, failed, facts)
            elif job.calls:
                yield f"`{failed.name}` is a job of `{job.calls}`, so what follows its tests is not known."
            else:
                yield from self._steps(job, cell, facts).unrun(failed)
            if job.cells is None or len(job.cells) > 1:
                siblings = (name for name in self.skipped if any(job.fits(name, self.occasion.forge)))
                yield from (f"The job `{name}` never ran." for name in siblings if name != failed.name)
            yield from (f"The job `{_title(each)}` never ran." for each in self._stopped(jobs, job, facts))

    def _named(
        self, jobs: Sequence[JobSpec], shown: str, facts: Facts
    ) -> list[tuple[JobSpec, MatrixCell | None]]:
        """With no job that fits the name, any that runs tests may be the one."""
        found = self._fitting(jobs, shown) or [(job, None) for job in jobs]
        return [each for each in found if self._steps(*each, facts).test_anything()] or found

    def _fitting(self, jobs: Sequence[JobSpec], shown: str) -> list[tuple[JobSpec, MatrixCell | None]]:
        caller, forge = shown.partition(" / ")[0], self.occasion.forge
        fits = [(n, job, cell) for job in jobs for n, cell in job.fits(caller if job.calls else shown, forge)]
        best = max((score for score, _, _ in fits), default=0)
        return [(job, cell) for score, job, cell in fits if score == best]

    def _stopped(self, jobs: Sequence[JobSpec], failed: JobSpec, facts: Facts) -> list[JobSpec]:
        green, red = _results(jobs, facts), _results(jobs, facts, failed.key)
        fitting = ({job.key for job, _ in self._fitting(jobs, name)} for name in self.ran)
        ran = {key for keys in fitting if len(keys) == 1 for key in keys}
        stopped = _behind(jobs, failed.key) - ran
        return [
            job
            for job in jobs
            if job.key in stopped and green[job.key] != "skipped" and red[job.key] != "success"
            if not is_indifferent(job.condition) and self._checks(job, facts)
        ]

    def _chained(self) -> Iterator[str]:
        """A later workflow starts whatever the result, so only its conditions can have stopped it."""
        occasion, own = self.occasion, text(self.workflow, "name")
        for other in self.others:
            trigger = table(triggers(other), "workflow_run")
            follows = any(fnmatch.fnmatchcase(own, each) for each in names(trigger.get("workflows")))
            if not follows or _filters_out(trigger, occasion.branch):
                continue
            start = Trigger(occasion.forge, occasion.repo, "", "workflow_run", occasion.default_branch)
            facts = {
                **_facts(start, other),
                "github.event.repository.default_branch": occasion.default_branch,
            }
            facts["github.event.workflow_run.head_branch"] = occasion.branch or UNKNOWN
            facts["github.event.workflow_run.event"] = _facts(occasion, self.workflow)["github.event_name"]
            passed, failed = ({**facts, _CONCLUSION: each} for each in ("success", "failure"))
            jobs = read_jobs(other, self.read)
            green, red = _results(jobs, passed), _results(jobs, failed)
            asking: set[str] = set()
            for job in _in_order(jobs):
                conditions = (job.condition, *(each for step in job.steps for each in step.conditions))
                if "conclusion" in " ".join(conditions) or asking & set(job.needs):
                    asking.add(job.key)
                    ran = red[job.key] == "success" and "conclusion" not in " ".join(conditions[1:])
                    if green[job.key] != "skipped" and not ran and self._checks(job, passed):
                        yield f"The job `{_title(job)}` of the workflow `{text(other, 'name')}` never ran."

    def _checks(self, job: JobSpec, facts: Facts) -> bool:
        if is_gate(job) or self.ignores(_title(job)):
            return False
        if job.called:
            green = _results(job.called, facts)
            return any(self._checks(each, facts) for each in job.called if green[each.key] != "skipped")
        return bool(job.calls) or self._steps(job, None, facts).check_anything()

    def _steps(self, job: JobSpec, cell: MatrixCell | None, facts: Facts) -> Steps:
        return Steps(job.steps, {**facts, **(_of_cell(job, cell) if cell else {})}, self.coverage_has_floor)


def _results(jobs: Sequence[JobSpec], facts: Facts, failed: str = "") -> dict[str, Any]:
    """How each job ends if only that one fails: `success`, `failure`, `skipped` or unknown."""
    results: dict[str, Any] = dict.fromkeys((job.key for job in jobs), UNKNOWN)
    behind = _behind(jobs, failed)
    for job in _in_order(jobs):
        needed = {key: results.get(key, UNKNOWN) for key in job.needs}
        status: dict[str, Any] = dict(RED if job.key in behind else GREEN)
        if "skipped" in needed.values():
            status["success()"] = False
        elif status["success()"] and UNKNOWN in needed.values():
            status["success()"] = UNKNOWN
        status |= {f"needs.{key.lower()}.result": result for key, result in needed.items()}
        if UNKNOWN not in needed.values():
            status["needs.*.result"] = list(needed.values())
        runs = holds(job.condition, {**facts, **status})
        ends = UNKNOWN if runs is None else "success" if runs else "skipped"
        results[job.key] = "failure" if job.key == failed else ends
    return results


def _behind(jobs: Sequence[JobSpec], key: str) -> set[str]:
    """The jobs that need this one, at any remove."""
    found: set[str] = set()
    for job in _in_order(jobs):
        if {key, *found} & set(job.needs):
            found.add(job.key)
    return found


def _in_order(jobs: Sequence[JobSpec]) -> list[JobSpec]:
    """Each after those that it needs. A forge runs no workflow in which that cannot be."""
    done: dict[str, JobSpec] = {}
    while ready := {job.key: job for job in jobs if job.key not in done and done.keys() >= set(job.needs)}:
        done |= ready
    return list(done.values())


def _facts(occasion: Trigger, workflow: dict[str, Any]) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "github.repository": occasion.repo,
        "github.repository_owner": occasion.repo.partition("/")[0],
        "github.event.repository.default_branch": occasion.default_branch,
        "github.event_name": occasion.event,
    }
    if occasion.event == "pull_request":
        # The forges' other events about a pull request are all called this, and have other refs.
        if triggers(workflow).keys() & set(PULL_EVENTS) - {"pull_request"}:
            facts["github.event_name"] = UNKNOWN
        else:
            name = f"{occasion.pull}/{'head' if occasion.forge == 'gitea' else 'merge'}"
            facts |= {"github.ref": f"refs/pull/{name}", "github.ref_name": name, "github.event.ref": None}
            facts["github.ref_type"] = "branch"
        facts |= {"github.head_ref": occasion.branch or UNKNOWN, "github.base_ref": occasion.into or UNKNOWN}
        facts["github.event.pull_request.base.ref"] = facts["github.base_ref"]
    elif occasion.branch:
        facts |= {"github.ref": f"refs/heads/{occasion.branch}", "github.ref_name": occasion.branch}
        facts |= {"github.ref_type": "branch", "github.head_ref": "", "github.base_ref": ""}
        facts |= {"github.event.pull_request": None, "github.event.pull_request.*": None}
        facts |= {"github.event.ref": facts["github.ref"]} if occasion.event == "push" else {}
    return facts | {key.replace("github", "gitea", 1): value for key, value in facts.items()}


def _of_cell(job: JobSpec, cell: MatrixCell) -> dict[str, Any]:
    on_linux = "ubuntu" in cell.fill(job.machine).lower()
    return {"matrix.*": None, "runner.os": "Linux" if on_linux else UNKNOWN, **cell.facts()}


def _filters_out(trigger: dict[str, Any], branch: str | None) -> bool:
    """Only where that is sure: a pattern with a wildcard is taken to let the branch through."""
    wanted = names(trigger.get("branches"))
    plain = not any(set(each) & set("*?+[!") for each in wanted)
    unlisted = bool(wanted) and plain and branch not in wanted
    return branch is not None and (unlisted or branch in names(trigger.get("branches-ignore")))


def _title(job: JobSpec) -> str:
    return job.key if "${{" in job.name else job.name
