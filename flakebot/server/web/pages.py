"""What each page shows. The HTML and the JSON are two views of these values."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import BaseModel, Field, model_validator

from flakebot.model.result import Cause
from flakebot.model.trial import Tally
from flakebot.store import Store
from flakebot.store.flaky_tests import ACTIVE, CommitOutcome, FlakyTest, FlakyTests
from flakebot.store.jobs import UNFINISHED, JobRecord, JobState
from flakebot.store.results import StoredResult

PAGE_SIZE = 50
DAYS = 30
_ENDED_JOBS = 20

State = Literal["active", "open", "waiting", "no-issue", "closed", "dismissed", "deleted", "all"]


class PageNotFound(Exception):
    """The message says what is missing."""


class Filters(BaseModel, frozen=True):
    repo: str | None = None
    cause: Cause | None = None
    state: State = "active"
    q: str = ""
    """Part of the test's id, in any letter case."""
    days: int = Field(DAYS, ge=1, le=3650)
    page: int = Field(1, ge=1, le=1_000_000)

    @model_validator(mode="before")
    @classmethod
    def _blank_means_any(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value != ""}

    def admit(self, flaky: FlakyTest) -> bool:
        in_state = flaky.state in ACTIVE if self.state == "active" else self.state in (flaky.state, "all")
        has_cause = self.cause is None or self.cause in flaky.causes
        return in_state and has_cause and self.q.strip().casefold() in flaky.test.casefold()


@dataclass(frozen=True, slots=True)
class Ranking:
    filters: Filters
    rows: Sequence[tuple[FlakyTest, Tally]]
    """One page of tests, each with its count in the default branch's CI."""
    total: int
    pulls: int
    seconds: float

    @property
    def has_more(self) -> bool:
        return self.filters.page * PAGE_SIZE < self.total


@dataclass(frozen=True, slots=True)
class HistoryPage:
    flaky: FlakyTest
    ci: Tally
    commits: Sequence[CommitOutcome]
    results: Sequence[StoredResult]
    shown: StoredResult | None

    @property
    def bisected(self) -> StoredResult | None:
        """The latest bisection of the default branch."""
        return next((each for each in self.results if each.result.bisection and not each.pull), None)


@dataclass(frozen=True, slots=True)
class QueuePage:
    running: Sequence[JobRecord]
    queued: Sequence[JobRecord]
    ended: Sequence[JobRecord]


class Pages:
    """Shows only the repositories that are watched now, whatever else the database still holds."""

    def __init__(self, store: Store, repos: Sequence[str], mass_failure: int) -> None:
        self._store = store
        self._repos = repos
        self._flaky_tests = FlakyTests(store.db, mass_failure)

    def ranking(self, filters: Filters, now: datetime) -> Ranking:
        repos = [self._watched(filters.repo)] if filters.repo else self._repos
        ranked = list(filter(filters.admit, self._flaky_tests.ranked(repos, now - timedelta(filters.days))))
        shown = ranked[(filters.page - 1) * PAGE_SIZE : filters.page * PAGE_SIZE]
        return Ranking(
            filters,
            rows=[(each, self._store.runs.rate(each.repo, each.test)) for each in shown],
            total=len(ranked),
            pulls=len({(each.repo, pull) for each in ranked for pull in each.pulls}),
            seconds=sum(each.seconds for each in ranked),
        )

    def history(self, repo: str, test: str, result_id: int | None, now: datetime) -> HistoryPage:
        repo = self._watched(repo)
        flaky = self._flaky_tests.of_test(repo, test, now - timedelta(DAYS))
        commits = self._flaky_tests.commits(repo, test)
        results = self._store.results.of_test(repo, test)
        if not (flaky.case or commits or results):
            raise PageNotFound(f"flakebot has never seen a test called {test} in {repo}.")
        if result_id is None:
            # What a pull request does to the test says less about it than what the default branch does.
            shown = max(
                results,
                key=lambda each: (
                    each.kind == "triage" or bool(each.result.patch),
                    not each.result.quarantine,
                    each.pull is None,
                ),
                default=None,
            )
        elif not (shown := next((each for each in results if each.id == result_id), None)):
            raise PageNotFound(f"Result {result_id} is not among this test's latest results.")
        return HistoryPage(flaky, self._store.runs.rate(repo, test), commits, results, shown)

    def queue(self) -> QueuePage:
        unfinished = [job for job in self._store.jobs.unfinished() if job.repo in self._repos]
        queued = [job for job in unfinished if job.state is JobState.QUEUED]
        recent = self._store.jobs.recent(limit=len(unfinished) + 5 * _ENDED_JOBS)
        ended = [job for job in recent if job.repo in self._repos and job.state not in UNFINISHED]
        return QueuePage(
            running=[job for job in unfinished if job.state is JobState.RUNNING],
            queued=sorted(queued, key=lambda job: job.priority),
            ended=ended[:_ENDED_JOBS],
        )

    def _watched(self, repo: str) -> str:
        if repo.lower() not in self._repos:
            raise PageNotFound(f"flakebot does not watch {repo}.")
        return repo.lower()
