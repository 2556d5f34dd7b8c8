"""Gathering the files and log lines from which `jobs` tells what never ran."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from flakebot.ci.untested.jobs import Trigger, UnrunFinder
from flakebot.ci.untested.steps import Failed
from flakebot.ci.workflows import load_workflow
from flakebot.forges.values import Kind, Run, Tested
from flakebot.model.errors import CannotRun, UserError
from flakebot.server.context import Bot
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


def never_ran(
    bot: Bot, repo: str, run: Run, tested: Tested, failed: Sequence[Failed]
) -> list[tuple[str, ...]]:
    """The sentences for each of these jobs."""
    try:
        survey = _survey(bot, repo, run, tested)
        return [tuple(map(bot.mask, survey.unrun(each)[:MAX_SENTENCES])) for each in failed]
    except UserError as error:
        return [
            (bot.mask(f"What follows the tests of `{each.name}` is not known: {error}."),) for each in failed
        ]


def _survey(bot: Bot, repo: str, run: Run, tested: Tested) -> UnrunFinder:
    mirror, kind, default = bot.mirror(repo), bot.forge.kind, bot.default_branch(repo)
    commit = tested.head
    mirror.fetch(commit)
    if tested.merge_with_base and tested.base:
        mirror.fetch(tested.base)
        with suppress(CannotRun):
            commit = mirror.merge(tested.base, commit)
    read = cache(lambda path: mirror.read(commit, path))
    path = next((each for each in _workflow_paths(mirror, commit, kind) if each.name == run.workflow), None)
    if path is None:
        raise UserError(f"the commit has no workflow `{run.workflow}`")
    jobs, pull = bot.repo(repo).jobs(run), bot.repo(repo).pull(run.pull) if run.pull else None
    branch, into = (pull.head_branch, pull.base_branch) if pull else (run.branch, "")
    return UnrunFinder(
        Trigger(kind, repo, default, run.event, branch, run.pull, into),
        load_workflow(read(str(path)) or b"", str(path)),
        read,
        others=_chained(mirror, mirror.tip(default), kind),
        skipped=[job.name for job in jobs if job.conclusion == "skipped"],
        ran=[job.name for job in jobs if job.conclusion != "skipped"],
        coverage_has_floor=any(b"fail_under" in (read(name) or b"") for name in _COVERAGE_SETTINGS),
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
