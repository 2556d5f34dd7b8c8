"""Checking a set-up from end to end, in the order in which the bot would meet each part."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime

from flakebot.ci.environments import environment_named, first_environment, host_of
from flakebot.forges.errors import ForgeError, TooLarge
from flakebot.forges.protocol import Repo
from flakebot.forges.values import Identity
from flakebot.model.errors import UserError
from flakebot.server.context import open_forge
from flakebot.server.engines import SandboxedEngines, TrialConfig, jobs_at, open_workspaces, sandbox_for
from flakebot.server.onboarding import forge_checks
from flakebot.server.onboarding.findings import SetupFinding
from flakebot.settings.bot import BotSettings
from flakebot.settings.project import FILE_NAME, ProjectSettings, parse_project
from flakebot.store import Store
from flakebot.workspaces.sandboxed import GitFailed, Mirror, SetupFailed, Workspaces
from flakebot.workspaces.sandboxed.images import find_engine

# A suite's first tests may all be skipped here.
TESTS_TRIED = 5


def examine(
    settings: BotSettings, *, run_test: bool, test: str | None = None, environment: str | None = None
) -> Iterator[SetupFinding]:
    yield _settings(settings)
    yield (database := _database(settings))
    yield (sandbox := _sandbox(settings))
    with closing(open_forge(settings)) as forge:
        yield (signed_in := forge_checks.sign_in(forge, settings))
        if signed_in.state == "failed":
            return

        def trial(repo: Repo, project: ProjectSettings) -> SetupFinding:
            if not run_test or "failed" in (database.state, sandbox.state):
                return SetupFinding(
                    "test", "skipped", "needs the checks above" if run_test else "not asked for"
                )
            return _trial(settings, repo, project, environment or first_environment(project), test)

        for repo in map(forge.repo, settings.repos):
            try:
                for finding in _repository(settings, repo, forge.me(), trial):
                    yield replace(finding, repo=repo.name)
            except (ForgeError, GitFailed) as error:
                fix = "check that the forge is up, and try again"
                yield SetupFinding("forge", "failed", str(error), fix, repo.name)


def _repository(
    settings: BotSettings, repo: Repo, me: Identity, trial: Callable[[Repo, ProjectSettings], SetupFinding]
) -> Iterator[SetupFinding]:
    yield (rights := forge_checks.rights(repo, me, settings))
    if rights.state == "failed":
        return
    yield forge_checks.webhook(repo, me, settings)
    yield forge_checks.reports(repo, settings.forge, datetime.now(UTC))
    branch = repo.info().default_branch
    try:
        content = repo.file(FILE_NAME, branch)
        project = parse_project(content or b"")
    except (UserError, TooLarge) as error:
        yield SetupFinding("project", "failed", str(error), f"correct {FILE_NAME} on {branch}")
        return
    found = f"{FILE_NAME} is sound" if content is not None else f"no {FILE_NAME}, so the set-up is guessed"
    yield SetupFinding("project", "ok", found)
    yield from _containers(settings, repo, project)
    yield trial(repo, project)


def _settings(settings: BotSettings) -> SetupFinding:
    if unset := [name for name in settings.setup_env if name not in os.environ]:
        detail = f"setup_env names variables that are not set: {', '.join(unset)}"
        return SetupFinding("settings", "warning", detail, "set them for the bot, or take them off the list")
    return SetupFinding("settings", "ok", f"watching {', '.join(settings.repos)}")


def _database(settings: BotSettings) -> SetupFinding:
    try:
        settings.data.mkdir(parents=True, exist_ok=True, mode=0o700)
        Store(settings.database).close()
    except OSError as error:
        fix = "set FLAKEBOT_DATA to a folder that this user may write"
        return SetupFinding("database", "failed", f"cannot use {error.filename}: {error.strerror}", fix)
    except UserError as error:
        fix = "check FLAKEBOT_DATABASE_URL and FLAKEBOT_DATA, and that the database is up"
        return SetupFinding("database", "failed", str(error), fix)
    return SetupFinding(
        "database", "ok", "PostgreSQL" if settings.database_url else f"SQLite in {settings.data}"
    )


def _sandbox(settings: BotSettings) -> SetupFinding:
    try:
        sandbox_for(settings).check()
    except UserError as error:
        fix = "install bubblewrap and allow user namespaces, as docs/trust.md describes"
        return SetupFinding("sandbox", "failed", str(error), fix)
    if settings.sandbox == "none":
        detail = "switched off, so any code that the bot tests can read its token"
        return SetupFinding("sandbox", "warning", detail, "unset FLAKEBOT_SANDBOX")
    return SetupFinding("sandbox", "ok", "bubblewrap starts a process")


def _containers(settings: BotSettings, repo: Repo, project: ProjectSettings) -> Iterator[SetupFinding]:
    """Nothing for a repository whose jobs have no image and no services."""
    names = []
    with suppress(OSError, UserError, GitFailed):  # Other checks say why.
        workspaces = open_workspaces(settings)
        mirror = _mirror(workspaces, repo)
        jobs = jobs_at(mirror, mirror.tip(repo.info().default_branch))
        local = {n: e for n, e in project.environments.items() if e.containers and e.executor == "local"}
        hosts = [host_of(jobs, name, environment) for name, environment in local.items()]
        if not project.environments:
            hosts = [each.host for job in jobs for each in job.variants or (job.whole,) if each.on_linux]
        names = sorted({name for host in hosts for name in host.images})
    if names and (lack := workspaces.lacks_for_images()):
        fix = f"install podman and keep the sandbox on, or set `containers = false` in {FILE_NAME}"
        yield SetupFinding("images", "failed", f"{', '.join(names)}: images need {lack}", fix)
    elif names:
        yield SetupFinding("images", "ok", f"{find_engine()} is there to fetch {', '.join(names)}")


def _mirror(workspaces: Workspaces, repo: Repo) -> Mirror:
    return workspaces.mirror(repo.name, repo.git_access().url, lambda: repo.git_access().secrets[0])


def _trial(
    settings: BotSettings, repo: Repo, project: ProjectSettings, name: str, test: str | None
) -> SetupFinding:
    """One trial on the default branch, by the same path as a triage: fetch, set up, run in the sandbox."""
    environment = environment_named(project, name)
    if environment.executor == "ci":
        fix = "comment `/bot soak` on a pull request to try them"
        return SetupFinding(
            "test", "skipped", f"the trials of {name} run on the repository's own runners", fix
        )
    branch, workspaces = repo.info().default_branch, open_workspaces(settings)
    mirror = _mirror(workspaces, repo)
    config = TrialConfig(
        repo.tip(branch), None, name, environment, replace(project.profile("default"), runs=1)
    )
    fix = f"check `root`, `runner` and `setup` in {FILE_NAME}, or name a test with --test"
    try:
        with SandboxedEngines(workspaces).open(
            mirror, branch, config, lambda _: None, threading.Event()
        ) as engine:
            reason = "no test was found"
            for candidate in engine.tests([test] if test else [])[:TESTS_TRIED]:
                result = engine.soak(candidate)
                if result.head.passes:
                    return SetupFinding("test", "ok", f"{candidate} passed in the environment {name}")
                if result.head.runs:
                    said = f": {result.failure.message[:300]}" if result.failure else ""
                    fix = f"if it passes in CI, match CI's `setup` and `env` in {FILE_NAME}"
                    return SetupFinding("test", "warning", f"{candidate} ran, and failed{said}", fix)
                reason = f"{candidate} did not run: {result.reason}"
    except SetupFailed as error:
        fix = (
            f"set `setup` or `python` in {FILE_NAME}; name a package index's variables in FLAKEBOT_SETUP_ENV"
        )
        return SetupFinding("test", "failed", str(error), fix)
    except UserError as error:
        reason = str(error)
    return SetupFinding("test", "failed", reason, fix)
