"""Gathering the files and log lines from which `jobs` tells what never ran, and which jobs count."""

import re
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from flakebot.ci.attribution import FAILED
from flakebot.ci.untested.jobs import Trigger, UnrunFinder
from flakebot.ci.untested.steps import Failed
from flakebot.ci.workflows import load_workflow
from flakebot.forges.values import QUEUE_EVENTS, QUEUE_PUSH, Job, Kind, Run, Tested
from flakebot.model.errors import CannotRun, UserError
from flakebot.server.context import Bot
from flakebot.settings.project import CiSettings
from flakebot.workspaces.sandboxed import Mirror

MAX_SENTENCES = 50
MAX_WORKFLOWS = 200

_COVERAGE_SETTINGS = (".coveragerc", ".coveragerc.toml", "pyproject.toml", "setup.cfg", "tox.ini")
_STARTED = re.compile(rb"^\S* ?(?:##\[group]Run|::group::Run|\xe2\xad\x90 Run Main) (.{1,500})")
_STEP_FAILED = re.compile(
    rb"^\S* ?(?:##\[error]Process completed with exit code|\s*\xe2\x9d\x8c +Failure - Main)"
)


def steps_in(log: Path) -> tuple[tuple[str, ...], int]:
    """How the log calls each step that began, and how many steps failed."""
    started, failed = [], 0
    with log.open("rb") as lines:
        for line in lines:
            if found := _STARTED.match(line):
                started.append(found[1].decode(errors="replace").strip())
            failed += bool(_STEP_FAILED.match(line))
    return tuple(started), failed


class WorkflowSurvey:
    """What a red run's workflow says about its jobs. The workflow is read once, when first needed."""

    def __init__(self, bot: Bot, repo: str, run: Run, tested: Tested, settings: CiSettings) -> None:
        self._bot, self._repo, self._run, self._tested, self._settings = bot, repo, run, tested, settings

    def never_ran(self, failed: Failed) -> tuple[str, ...]:
        try:
            return tuple(map(self._bot.mask, self._finder.unrun(failed)[:MAX_SENTENCES]))
        except UserError as error:
            return (self._bot.mask(f"What follows the tests of `{failed.name}` is not known: {error}."),)

    def uncounted(self) -> list[str]:
        """The names of the red jobs that are a gate, or allowed to fail, or ignored by the settings."""
        red = [job.name for job in self._jobs if job.conclusion in (*FAILED, "cancelled")]
        ends = {job.conclusion for job in self._jobs}
        try:
            passed = self._run.conclusion == "success" and "cancelled" not in ends
            return self._finder.uncounted(red, run_passed=passed)
        except UserError:  # Runs that GitHub itself starts, as for CodeQL, have no workflow file.
            return [] if "skipped" in ends else list(filter(self._settings.ignores, red))

    @cached_property
    def _jobs(self) -> list[Job]:
        return self._bot.repo(self._repo).jobs(self._run)

    @cached_property
    def _finder(self) -> UnrunFinder:
        bot, repo, run, tested = self._bot, self._repo, self._run, self._tested
        kind, default, mirror = bot.forge.kind, bot.default_branch(repo), bot.mirror(repo)
        commit = tested.head
        mirror.fetch(commit)
        if tested.merge_with_base and tested.base:
            mirror.fetch(tested.base)
            with suppress(CannotRun):
                commit = mirror.merge(tested.base, commit)
        read = cache(lambda path: mirror.read(commit, path))
        paths = (each for each in _workflow_paths(mirror, commit, kind) if each.name == run.workflow)
        if (path := next(paths, None)) is None:
            raise UserError(f"the commit has no workflow `{run.workflow}`")
        pull = bot.repo(repo).pull(run.pull) if run.pull and run.event not in QUEUE_EVENTS else None
        branch, into = (pull.head_branch, pull.base_branch) if pull else (run.branch, "")
        event = "push" if run.event == QUEUE_PUSH else run.event
        return UnrunFinder(
            Trigger(kind, repo, default, event, branch, run.pull, into),
            load_workflow(read(str(path)) or b"", str(path)),
            read,
            others=_chained(mirror, mirror.tip(default), kind),
            skipped=[job.name for job in self._jobs if job.conclusion == "skipped"],
            ran=[job.name for job in self._jobs if job.conclusion != "skipped"],
            coverage_has_floor=any(b"fail_under" in (read(name) or b"") for name in _COVERAGE_SETTINGS),
            ignores=self._settings.ignores,
        )


def _workflow_paths(mirror: Mirror, commit: str, kind: Kind) -> list[PurePosixPath]:
    paths = [PurePosixPath(path) for path in mirror.files(commit) if path.endswith((".yml", ".yaml"))]
    folders = (".gitea/workflows", ".github/workflows") if kind == "gitea" else (".github/workflows",)
    found = ([path for path in paths if path.is_relative_to(folder)] for folder in folders)
    return next(filter(None, found), [])[:MAX_WORKFLOWS]


def _chained(mirror: Mirror, commit: str, kind: Kind) -> list[dict[str, Any]]:
    workflows = []
    for path in map(str, _workflow_paths(mirror, commit, kind)):
        # The forge does not run a file that it cannot read.
        with suppress(UserError):
            if b"workflow_run" in (content := mirror.read(commit, path) or b""):
                workflows.append(load_workflow(content, path))
    return workflows
