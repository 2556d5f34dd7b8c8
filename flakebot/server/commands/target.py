"""What a command is about: the commit, and the tests that it means when it names none."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from flakebot.ci.cases import IssueCase
from flakebot.ci.suspects import suspects
from flakebot.model.errors import UserError
from flakebot.server.context import Bot
from flakebot.server.forks import approved_commit
from flakebot.server.issues.fixes import claimed_issues
from flakebot.server.pulls import current_pull, out_of_date


@dataclass(frozen=True, slots=True)
class Target:
    """Fixed when the command is taken, so that no later push can change what runs."""

    number: int
    head: str
    pull: int | None = None
    fork: bool = False


@dataclass(frozen=True, slots=True)
class Subject:
    environment: str
    test: str


def approve(bot: Bot, repo: str, number: int, on_pull: bool, named: str | None, at: datetime) -> Target:
    """`at` is when the comment was written. Raises `UserError` if the fork rules forbid it."""
    if not on_pull:
        if named:
            raise UserError("`--commit` is for a pull request. On an issue, the default branch's tip is run")
        return Target(number, bot.repo(repo).tip(bot.default_branch(repo)))
    seen = bot.store.heads.before(repo, number, at)
    pull = current_pull(bot, repo, number)
    if why := out_of_date(pull, pull.head_sha):
        raise UserError(why)
    return Target(number, approved_commit(pull, named, seen), number, pull.from_fork)


def failed_in_ci(bot: Bot, repo: str, sha: str) -> list[Subject]:
    """Failures in a job that no environment matches cannot be run, and are left out."""
    found = (each for run in reversed(bot.store.runs.on_commit(repo, sha)) for each in suspects(run))
    return list(dict.fromkeys(Subject(s.environment, s.signature.test) for s in found if s.environment))


def claimed_cases(bot: Bot, repo: str, number: int) -> list[IssueCase]:
    pull = bot.repo(repo).pull(number)
    claims = claimed_issues(f"{pull.title}\n{pull.body}", repo)
    return [case for issue in claims if (case := bot.store.cases.by_number(repo, issue))]


def of_cases(cases: Iterable[IssueCase]) -> list[Subject]:
    return [Subject(name, test) for case in cases for test in case.tests for name in case.environments]


def implied(bot: Bot, repo: str, target: Target) -> list[Subject]:
    """An issue's tests; a pull request's failed tests, or else those of the issues that it says it fixes."""
    if target.pull:
        return failed_in_ci(bot, repo, target.head) or of_cases(claimed_cases(bot, repo, target.pull))
    case = bot.store.cases.by_number(repo, target.number)
    return of_cases([case] if case else [])
