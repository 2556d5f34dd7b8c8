"""The tests that are worth a night's time."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from flakebot.ci.cases import CaseState
from flakebot.ci.commit_status import blames
from flakebot.ci.lifecycle import family
from flakebot.ci.suspects import choose, is_mass, suspects
from flakebot.model.failure import Failure
from flakebot.model.scan import Scan
from flakebot.server.context import Bot
from flakebot.server.nightly.plan import Log, NightCandidate, Why, rank
from flakebot.store.flaky_tests import FlakyTests

LATELY = timedelta(days=7)
COST_WINDOW = timedelta(days=30)
MOST_CANDIDATES = 500
MASS_SAMPLE = 3


def candidates(bot: Bot, repo: str, log: Log, changed: Sequence[str]) -> list[NightCandidate]:
    scan, cases = log.sweep or Scan(), bot.store.cases.all(repo)
    live = [case for case in cases if case.state in (CaseState.OPEN, CaseState.WAITING)]
    swept = sample(scan.failures, bot.settings.mass_failure)
    found = [
        *((each.signature.test, log.environment, Why.SWEPT) for each in swept),
        *((test, name, Why.OPEN) for case in live for test in case.tests for name in case.environments),
        *((test, name, Why.FAILED) for test, name in _failed(bot, repo, log.began - LATELY)),
        *((margin.test, log.environment, Why.NEAR) for margin in scan.margins),
        *((test, log.environment, Why.CHANGED) for test in changed),
    ]
    unwanted = {test for case in cases if case.state is CaseState.DISMISSED for test in case.tests}
    unwanted -= {test for case in live for test in case.tests}
    flaky_tests = FlakyTests(bot.store.db, bot.settings.mass_failure).ranked([repo], log.began - COST_WINDOW)
    lost = {each.test: each.seconds for each in flaky_tests}
    return rank(
        NightCandidate(test, name, why, lost.get(test, 0.0), _soaked_at(bot, repo, test))
        for test, name, why in [each for each in dict.fromkeys(found) if each[0] not in unwanted][
            :MOST_CANDIDATES
        ]
    )


def is_crowd(failures: Sequence[Failure], threshold: int) -> bool:
    return len({family(each.signature) for each in failures}) >= threshold


def sample(failures: Sequence[Failure], threshold: int) -> list[Failure]:
    """One variant of each test, and of many tests only a few: they will share a cause."""
    first = list({family(each.signature): each for each in reversed(failures)}.values())[::-1]
    return first[:MASS_SAMPLE] if is_crowd(failures, threshold) else first


def _failed(bot: Bot, repo: str, since: datetime) -> Iterator[tuple[str, str]]:
    """Not what a change was blamed for, nor what fell with many others, nor ids that a fork made up."""
    threshold = bot.settings.mass_failure
    for run in bot.store.runs.failed_since(repo, since):
        found = suspects(run)
        for each in () if run.from_fork or is_mass(found, threshold) else choose(found, threshold):
            blamed = run.pull and blames(each.first.result)
            if each.environment and not blamed:
                yield each.signature.test, each.environment


def _soaked_at(bot: Bot, repo: str, test: str) -> float:
    soaks = bot.store.results.of_test(repo, test, kind="soak", limit=1)
    return soaks[0].created_at.timestamp() if soaks else 0.0
