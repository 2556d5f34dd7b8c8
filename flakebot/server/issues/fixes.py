"""A pull request that says it fixes one of the bot's issues is verified unasked."""

import re
from dataclasses import replace
from typing import ClassVar

from flakebot.ci.cases import CaseState, IssueCase
from flakebot.ci.environments import environment_named
from flakebot.ci.lifecycle import is_proof
from flakebot.forges.values import Pull
from flakebot.model.question import Question
from flakebot.model.result import Result
from flakebot.render import escape
from flakebot.render.markdown import results_markdown
from flakebot.render.text import excerpt
from flakebot.server import experiments
from flakebot.server.context import Bot
from flakebot.server.engines import TrialConfig
from flakebot.server.issues.tracker import IssueTracker
from flakebot.server.jobs.task import Running, Task
from flakebot.server.queue.ticket import TRIALS, Ticket

MAX_CLAIMS = 10

_NOT_PROSE = re.compile(r"```.*?(?:```|\Z)|<!--.*?(?:-->|\Z)|`[^`\n]*`", re.DOTALL)
_CLAIM = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?[ \t]+"
    r"(?:(?P<repo>[\w.-]+/[\w.-]+)?#|https?://\S{1,200}?/(?P<linked>[\w.-]+/[\w.-]+)/issues/)(?P<number>\d{1,9})\b",
    re.IGNORECASE,
)


def claimed_issues(text: str, repo: str) -> list[int]:
    """By the closing keywords that both forges know."""
    found = _CLAIM.finditer(_NOT_PROSE.sub(" ", text))
    ours = (int(each["number"]) for each in found if (each["repo"] or each["linked"] or repo).lower() == repo)
    return list(dict.fromkeys(ours))[:MAX_CLAIMS]


def follow_fixes(bot: Bot, repo: str, pull: Pull) -> None:
    """Verify the pull request's claims, and once it is merged, close what is proven."""
    for number in claimed_issues(f"{pull.title}\n{pull.body}", repo) if pull.open or pull.merged_as else ():
        case = bot.store.cases.by_number(repo, number)
        if not case or not case.tests or case.state is CaseState.DISMISSED:
            continue
        if pull.open and case.state is not CaseState.OPEN:
            continue
        if pull.open and pull.from_fork:
            if not verifications(bot, repo, case, pull.head_sha):
                command = escape.code(f"{bot.settings.command_prefix} verify")
                said = (
                    f"This is offered as a cure for #{number}. "
                    f"A maintainer who has read it can comment {command}."
                )
                bot.publisher(repo).comment(pull.number, f"verify:{number}", said)
        elif not close_if_proven(bot, repo, case, pull):
            # Once merged, a fork's code is the repository's own.
            head = pull.merged_as if pull.from_fork and pull.merged_as else pull.head_sha
            for environment in case.environments:
                bot.queue.submit(
                    VerifyFix(
                        repo=repo,
                        pull=pull.number,
                        issue=number,
                        environment=environment,
                        head=head,
                        merged=head == pull.merged_as,
                    )
                )


def verifications(bot: Bot, repo: str, case: IssueCase, *commits: str | None) -> list[tuple[str, Result]]:
    """The latest for each of the case's tests and environments on these commits, whoever asked for it."""
    latest = {}
    for test in case.tests:
        for stored in reversed(bot.store.results.of_test(repo, test, kind="verify")):
            if stored.head in commits:
                latest[stored.environment, test] = (stored.environment, stored.result)
    return list(latest.values())


def close_if_proven(bot: Bot, repo: str, case: IssueCase, pull: Pull) -> bool:
    results = verifications(bot, repo, case, pull.head_sha, pull.merged_as)
    if not pull.merged_as or pull.base_branch != bot.default_branch(repo) or not is_proof(case, results):
        return False
    # CI has the last word: it may have failed with the fix in, while the trials ran.
    tracker, case = IssueTracker(bot, repo), bot.store.cases.get(repo, case.key) or case
    if case.sha and tracker.contains_fix(replace(case, fix=pull.merged_as), case.sha):
        return False
    proof = results_markdown(
        [result for _, result in results], bot.place(pull.merged_as, on_default_branch=True)
    )
    tracker.close(case.key, pull.merged_as, f"**Closed.** The fix came in #{pull.number}.\n\n{proof}")
    return True


class VerifyFix(Task):
    kind: ClassVar[str] = "verify-fix"
    pull: int
    issue: int
    environment: str
    head: str
    merged: bool = False
    """`head` is on the base branch, and is compared with the commit on which the test last failed."""

    def ticket(self) -> Ticket:
        key, title = (
            f"{self.pull}:{self.head}:{self.issue}:{self.environment}",
            f"Verify the fix for #{self.issue}",
        )
        return Ticket(key, title, TRIALS, number=self.pull, sha=None if self.merged else self.head)

    def run(self, job: Running) -> None:
        bot, reader = job.bot, job.bot.repo(self.repo)
        pull, case = reader.pull(self.pull), bot.store.cases.by_number(self.repo, self.issue)
        if case is None or not self._is_current(pull):
            raise job.cancel("the pull request has moved on")
        project = bot.project(self.repo)
        environment = environment_named(project, self.environment)
        base = case.sha if pull.merged_as else reader.merge_base(pull)
        config = TrialConfig(
            self.head, base, self.environment, environment, project.profile("default"), self.pull
        )
        if self._unanswered(bot, case):
            experiments.run(job, config, [experiments.Ask("verify", Question(test)) for test in case.tests])

        pull = reader.pull(self.pull)
        results = [result for _, result in verifications(bot, self.repo, case, self.head)]
        self._say(bot, pull, results_markdown(results, bot.place(self.head)))
        close_if_proven(bot, self.repo, case, pull)

    def abandon(self, job: Running, why: str) -> None:
        if not job.record.cancel:
            said = f"**The fix could not be checked** (`error`).\n\n{escape.block(excerpt(why))}"
            self._say(job.bot, job.bot.repo(self.repo).pull(self.pull), said)

    def _unanswered(self, bot: Bot, case: IssueCase) -> bool:
        done = verifications(bot, self.repo, case, self.head)
        return {result.test for name, result in done if name == self.environment} != set(case.tests)

    def _is_current(self, pull: Pull) -> bool:
        return self.head in (pull.head_sha, pull.merged_as)

    def _say(self, bot: Bot, pull: Pull, text: str) -> None:
        if self._is_current(pull):
            footer = f"<sub>For #{self.issue}, on commit {self.head}</sub>"
            bot.publisher(self.repo).comment(self.pull, f"verify:{self.issue}", f"{text}\n\n{footer}")
