"""Noticing that an issue's test is gone. A look at the source comes first; the runner has the last word."""

import re
from typing import ClassVar

from flakebot.ci.cases import CaseState
from flakebot.ci.environments import environment_named
from flakebot.model.errors import UserError
from flakebot.server import experiments
from flakebot.server.engines import TrialConfig
from flakebot.server.issues.tracker import IssueTracker
from flakebot.server.jobs.task import Running, Task
from flakebot.server.queue.ticket import TRIALS, Ticket


def may_be_gone(test: str, source: bytes | None) -> bool:
    """`source` is the test's file, or None if there is none."""
    names = re.findall(r"\w+", test.partition("[")[0])
    return source is None or not names or not re.search(rf"\b{names[-1]}\b", source.decode(errors="replace"))


class CheckPush(Task):
    kind: ClassVar[str] = "push"
    branch: str
    sha: str

    def ticket(self) -> Ticket:
        return Ticket(f"{self.branch}:{self.sha}", "Look for deleted tests", priority=20)

    def run(self, job: Running) -> None:
        bot = job.bot
        cases = [
            case for case in bot.store.cases.all(self.repo, CaseState.OPEN, CaseState.WAITING) if case.tests
        ]
        if not cases or self.branch != bot.default_branch(self.repo):
            return
        mirror, tracker = bot.mirror(self.repo), IssueTracker(bot, self.repo)
        tip = mirror.tip(self.branch)
        files = mirror.files(tip)
        for case in cases:
            path = tracker.path(case)
            try:
                gone = may_be_gone(case.tests[0], mirror.read(tip, path))
            except UserError:  # Too large to read.
                continue
            if gone:
                version = f"{case.sha}:{files.get(path, '')}"
                bot.queue.submit(ConfirmDeleted(repo=self.repo, case=case.key, sha=tip, version=version))


class ConfirmDeleted(Task):
    kind: ClassVar[str] = "deleted"
    case: str
    sha: str
    version: str
    """Of the test's file. A test that is inherited looks gone on every push, and is asked about once."""

    def ticket(self) -> Ticket:
        return Ticket(f"{self.case}:{self.version}", "Check that a test was deleted", TRIALS, priority=20)

    def run(self, job: Running) -> None:
        bot, project = job.bot, job.bot.project(self.repo)
        case = bot.store.cases.get(self.repo, self.case)
        if case is None or case.state not in (CaseState.OPEN, CaseState.WAITING):
            return
        for name in case.environments:
            config = TrialConfig(
                self.sha, None, name, environment_named(project, name), project.profile("default")
            )
            with experiments.open_engine(job, config) as engine:
                present = {test.partition("[")[0] for test in engine.tests()}
            job.check()
            if any(test.partition("[")[0] in present for test in case.tests):
                return
        said = (
            f"**Closed: the test no longer exists** as of {self.sha}. That is not a fix. "
            "If it was renamed and fails again, it gets a new issue."
        )
        IssueTracker(bot, self.repo).close(case.key, self.sha, said, CaseState.DELETED)
