"""What each page shows. The HTML and the JSON are two views of these values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator

from flakebot.model.result import Cause
from flakebot.model.trial import Tally
from flakebot.server.nightly.last_scan import LastScan, last_scan
from flakebot.server.queue.ticket import QUICK
from flakebot.server.web.standing import Standing, standing
from flakebot.store import Store
from flakebot.store.flaky_tests import ACTIVE, CommitOutcome, FlakyTest, FlakyTests
from flakebot.store.jobs import JobRecord, JobState
from flakebot.store.results import StoredResult

PAGE_SIZE = 50
DAYS = 30
_ENDED_JOBS = 20
_OF_EACH_KIND = 10

Days = Annotated[int, Field(ge=1, le=3650)]
State = Literal["active", "open", "waiting", "no-issue", "closed", "dismissed", "deleted", "all"]


class PageNotFound(Exception):
    """The message says what is missing."""


class Filters(BaseModel, frozen=True):
    repo: str | None = None
    cause: Cause | None = None
    state: State = "active"
    q: str = ""
    """Part of the test's id, in any letter case."""
    days: Days = DAYS
    page: int = Field(1, ge=1, le=1_000_000)

    @model_validator(mode="before")
    @classmethod
    def _blank_means_any(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value != ""}

    def but(self, **changes: Any) -> dict[str, Any]:
        """As an address's query, with these changes."""
        return self.model_copy(update=changes).model_dump(exclude_defaults=True)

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
    older: int
    """How many more match, but last failed before those days."""
    pulls: int
    seconds: float

    @property
    def pages(self) -> int:
        return max(math.ceil(self.total / PAGE_SIZE), 1)

    @property
    def has_more(self) -> bool:
        return self.filters.page < self.pages


@dataclass(frozen=True, slots=True)
class HistoryPage:
    flaky: FlakyTest
    days: int
    ci: Tally
    commits: Sequence[CommitOutcome]
    results: Sequence[StoredResult]
    """The latest."""
    known: Sequence[StoredResult]
    """Those, and the older ones that its standing may rest on."""
    standing: Standing
    scan: LastScan | None

    def result(self, result_id: int) -> StoredResult:
        if found := next((each for each in self.known if each.id == result_id), None):
            return found
        raise PageNotFound(f"Result {result_id} is not among this test's latest results.")


@dataclass(frozen=True, slots=True)
class ScanPage:
    repo: str
    last: LastScan | None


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
        since = now - timedelta(filters.days)
        admitted = list(filter(filters.admit, self._flaky_tests.ranked(repos, since)))
        ranked = [each for each in admitted if each.last_failed and each.last_failed >= since]
        shown = ranked[(filters.page - 1) * PAGE_SIZE : filters.page * PAGE_SIZE]
        rates = {}
        for repo in {each.repo for each in shown}:
            names = [each.test for each in shown if each.repo == repo]
            rates[repo] = dict(zip(names, self._store.runs.rates(repo, names), strict=True))
        return Ranking(
            filters,
            rows=[(each, rates[each.repo][each.test]) for each in shown],
            total=len(ranked),
            older=len(admitted) - len(ranked),
            pulls=len({(each.repo, pull) for each in ranked for pull in each.pulls}),
            seconds=sum(each.seconds for each in ranked),
        )

    def history(self, repo: str, test: str, days: int, now: datetime) -> HistoryPage:
        repo = self._watched(repo)
        flaky = self._flaky_tests.of_test(repo, test, now - timedelta(days))
        commits = self._flaky_tests.commits(repo, test)
        results = self._store.results.of_test(repo, test)
        if not (flaky.case or commits or results):
            raise PageNotFound(f"flakebot has never seen a test called {test} in {repo}.")
        known = self._with_older(flaky, results)
        ci, scan = self._store.runs.rate(repo, test), last_scan(self._store, repo)
        return HistoryPage(flaky, days, ci, commits, results, known, standing(flaky.case, known), scan)

    def _with_older(self, flaky: FlakyTest, latest: Sequence[StoredResult]) -> list[StoredResult]:
        """A busy test's soaks and retries soon push the results that matter out of its latest."""
        stored, found = self._store.results, list(latest)
        for kind in ("triage", "verify", "bisect", "fix"):
            found += stored.of_test(flaky.repo, flaky.test, kind=kind, limit=_OF_EACH_KIND)
        if flaky.case and flaky.case.result_id and (shown := stored.get(flaky.case.result_id)):
            found.append(shown)
        return sorted({each.id: each for each in found}.values(), key=lambda each: -each.id)

    def scan(self, repo: str) -> ScanPage:
        """With no repository named, the first that has been scanned."""
        repos = [self._watched(repo)] if repo else self._repos
        last = next(filter(None, (last_scan(self._store, each) for each in repos)), None)
        return ScanPage(last.repo if last else repos[0], last)

    def queue(self) -> QueuePage:
        unfinished = [job for job in self._store.jobs.unfinished() if job.repo in self._repos]
        queued = [job for job in unfinished if job.state is JobState.QUEUED]
        return QueuePage(
            running=[job for job in unfinished if job.state is JobState.RUNNING],
            queued=sorted(queued, key=lambda job: job.priority),
            ended=self._store.jobs.ended(self._repos, QUICK, _ENDED_JOBS),
        )

    def _watched(self, repo: str) -> str:
        if repo.lower() not in self._repos:
            raise PageNotFound(f"flakebot does not watch {repo}.")
        return repo.lower()
