"""From commits and an environment to an engine that is ready to run trials."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Protocol

from pydantic import BeforeValidator

from flakebot.ci.environments import host_of
from flakebot.ci.workflows import TestJob, read_workflow
from flakebot.model.errors import CannotRun, UserError
from flakebot.model.profile import Profile
from flakebot.model.question import Question
from flakebot.model.result import Progress, Result
from flakebot.model.scan import Scan
from flakebot.runners.protocol import Checkout
from flakebot.sandbox import GIB, Limits, Sandbox
from flakebot.settings.bot import BotSettings
from flakebot.settings.project import Environment
from flakebot.trials.commit_source import CommitSource
from flakebot.workspaces.sandboxed import DEFAULT_BRANCH, Mirror, TrustScope, Workspaces

WORKFLOW = re.compile(r"\.git(ea|hub)/workflows/[^/]+\.ya?ml")
Watch = Callable[[Progress], None]


def _with_entries(stored: Any) -> Any:
    """Earlier releases stored and sent only the failures that their sweep had seen."""
    if not isinstance(stored, dict) or "failures" not in stored:
        return stored
    results = (
        {"test": failure["signature"]["test"], "verdict": "inconclusive", "failure": failure}
        for failure in stored["failures"]
    )
    return {**stored, "entries": [{"result": result, "seen": {}} for result in results]}


StoredScan = Annotated[Scan, BeforeValidator(_with_entries)]


@dataclass(frozen=True, slots=True)
class TrialConfig:
    """Where trials run: these commits, in this environment, under this profile."""

    head: str
    base: str | None
    name: str
    """The environment's name. Evidence from one never counts for another."""
    environment: Environment
    profile: Profile
    pull: int | None = None
    fork: bool = False
    """Head is a fork's code. Set it only for a commit that `forks.approved_commit` gave."""
    merge: bool = False
    """Head is to be merged with base first, as CI did."""


class TrialEngine(Protocol):
    def tests(self, selection: Sequence[str] = ()) -> list[str]: ...

    def triage(self, question: Question) -> Result: ...

    def soak(self, test: str, until_fail: bool = False) -> Result: ...

    def verify(self, test: str) -> Result: ...

    def fix(self, question: Question) -> Result: ...

    def scan(self) -> Scan: ...


class EngineFactory(Protocol):
    def open(
        self, mirror: Mirror, default_branch: str, config: TrialConfig, watch: Watch, stop: threading.Event
    ) -> AbstractContextManager[TrialEngine]:
        """Raises `CannotRun` if a commit is gone or its set-up fails."""

    def bisect(
        self,
        mirror: Mirror,
        default_branch: str,
        config: TrialConfig,
        question: Question,
        watch: Watch,
        stop: threading.Event,
    ) -> Result:
        """Base, if there is one, is the good commit. Raises `CannotRun`."""


class SandboxedEngines:
    def __init__(self, workspaces: Workspaces) -> None:
        self._workspaces = workspaces

    @contextmanager
    def open(
        self, mirror: Mirror, default_branch: str, config: TrialConfig, watch: Watch, stop: threading.Event
    ) -> Iterator[TrialEngine]:
        from flakebot import api  # Its numerical imports would delay the first webhook.

        with (
            checkouts(self._workspaces, mirror, default_branch, config, stop) as (new, old, changed),
            api.open_engine(new, old, config.profile, changed=changed, watch=watch, stop=stop) as opened,
        ):
            yield opened

    def bisect(
        self,
        mirror: Mirror,
        default_branch: str,
        config: TrialConfig,
        question: Question,
        watch: Watch,
        stop: threading.Event,
    ) -> Result:
        from flakebot.executors.local import LocalExecutor
        from flakebot.method.engine import Engine

        @contextmanager
        def source(commit: str) -> Iterator[LocalExecutor]:
            alone = replace(config, head=commit, base=None)
            with (
                checkouts(self._workspaces, mirror, default_branch, alone, stop) as (checkout, _, _),
                closing(LocalExecutor(checkout, None, config.profile, stop=stop)) as opened,
            ):
                yield opened

        mirror.fetch(*filter(None, (config.head, config.base)))
        if len(line := mirror.lineage(config.head, config.base)) < 2:
            raise CannotRun(f"there is no commit before {config.head[:10]} to compare it with")
        history = CommitSource(line, mirror.lineage, source, bounded=bool(config.base))
        with source(config.head) as head:
            return Engine(head, watch).bisect(question.test, history, question.signature)


@contextmanager
def checkouts(
    workspaces: Workspaces, mirror: Mirror, default_branch: str, config: TrialConfig, stop: threading.Event
) -> Iterator[tuple[Checkout, Checkout | None, list[str]]]:
    """Head and base, set up in their sandboxes, and the paths that differ."""
    tip = mirror.tip(default_branch)
    mirror.fetch(*filter(None, (config.head, config.base)))
    head = mirror.merge(config.base, config.head) if config.merge and config.base else config.head
    change = TrustScope(f"pull/{config.pull}" if config.pull else f"commit/{head}", config.fork)
    # Both commits are on the same branch, so that a test which asks git meets the same conditions.
    branch = default_branch if mirror.is_ancestor(head, tip) else change.change
    host = host_of(jobs_at(mirror, tip), config.name, config.environment)
    with ExitStack() as stack:

        def checkout(commit: str, otherwise: TrustScope) -> Checkout:
            scope = DEFAULT_BRANCH if mirror.is_ancestor(commit, tip) else otherwise
            opened = workspaces.checkout(
                mirror, commit, config.environment, scope, stop=stop, branch=branch, host=host, trusted=tip
            )
            return stack.enter_context(opened)

        old = checkout(config.base, TrustScope(f"commit/{config.base}")) if config.base else None
        yield checkout(head, change), old, mirror.changed_paths(config.base, head) if config.base else []


def jobs_at(mirror: Mirror, commit: str) -> list[TestJob]:
    """Under the names that either forge would give them. Gitea's own folder comes first."""
    jobs: list[TestJob] = []
    for path in sorted(filter(WORKFLOW.fullmatch, mirror.files(commit))):
        with suppress(UserError):  # The forge cannot run that one either.
            content = mirror.read(commit, path) or b""
            jobs += [*read_workflow(content, path, "github"), *read_workflow(content, path, "gitea")]
    return jobs


def sandbox_for(settings: BotSettings) -> Sandbox:
    return Sandbox(
        Limits(memory=int(settings.sandbox_memory * GIB), processes=settings.sandbox_processes),
        hidden=[path for path in (settings.data, settings.app_key, settings.config) if path],
        visible=[Path(path) for path in settings.sandbox_paths],
        devices=[Path(path) for path in settings.sandbox_devices],
        trial_network=settings.trial_network,
        enabled=settings.sandbox != "none",
    )


def open_workspaces(settings: BotSettings) -> Workspaces:
    return Workspaces(
        settings.data / "workspaces",
        sandbox_for(settings),
        setup_env=settings.setup_variables(),
        fork_safe=settings.fork_setup_env,
        setup_timeout=settings.setup_timeout,
        private_submodules=settings.private_submodules,
    )
