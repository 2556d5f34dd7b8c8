"""The pages as JSON. Later releases may add keys, and never remove or rename one.

Every answer has `"schema": 1`, and times are ISO 8601. A mistake gets 400, 401, 404 or 429 with `error`.

`api/tests` takes `repo`, `cause`, `q` (part of an id), `days` (1 to 3650; 30), `page` (of 50 tests) and
`state`: `open`, `waiting` (in the digest), `no-issue`, `closed`, `dismissed`, `deleted`, `all`, or `active`
for the first three, which is the default. `api/test` takes `repo`, `test` and `days`; `api/scan`, `repo`.

A test has `repo`, `test`, `state`, `evidence`, `verdict`, `causes`, `issue`, `blocked_pulls`, `lost_seconds`,
`failed_jobs`, `let_through_by_quarantine`, `last_failed`, `ci` and `ci_interval`. `evidence` is `experiment`,
`rerun` (one job failed and passed it on one tree) or `recurs` (it came and went on the default branch).
The functions below give the other keys. Commits and results are newest first.
"""

from typing import Any

from flakebot.render.json import SCHEMA, counts, to_object
from flakebot.render.scan.json import scan_object
from flakebot.server.ranking import flaky_test_object
from flakebot.server.web.pages import HistoryPage, QueuePage, Ranking, ScanPage
from flakebot.store.flaky_tests import CommitOutcome
from flakebot.store.jobs import JobRecord
from flakebot.store.results import StoredResult


def ranking(page: Ranking) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "total": page.total,
        "next_page": page.filters.page + 1 if page.has_more else None,
        "tests": [flaky_test_object(each, ci) for each, ci in page.rows],
    }


def history(page: HistoryPage) -> dict[str, Any]:
    names = ("diagnosis", "proof", "patch", "bisection", "quarantine")
    current = {name: getattr(page.standing, name) for name in names}
    return {
        "schema": SCHEMA,
        **flaky_test_object(page.flaky, page.ci),
        "commits": [_commit(commit) for commit in page.commits],
        "results": [_result(stored) for stored in page.results],
        "current": {name: stored and _result(stored) for name, stored in current.items()},
    }


def scan(page: ScanPage) -> dict[str, Any]:
    found = None
    if last := page.last:
        found = {"sha": last.commit, "environment": last.environment, "at": last.at.isoformat()}
        found |= scan_object(last.scan)
    return {"schema": SCHEMA, "repo": page.repo, "scan": found}


def queue(page: QueuePage) -> dict[str, Any]:
    return {"schema": SCHEMA, "jobs": [_job(job) for job in (*page.running, *page.queued, *page.ended)]}


def _commit(commit: CommitOutcome) -> dict[str, Any]:
    return {
        "sha": commit.sha,
        "on_default_branch": commit.on_default,
        "pull": commit.pull,
        "at": commit.at.isoformat(),
        "url": commit.url,
        "runs": commit.tally.runs,
        "failures": commit.tally.failures,
    }


def _result(stored: StoredResult) -> dict[str, Any]:
    return {
        "id": stored.id,
        "kind": stored.kind,
        "environment": stored.environment,
        "head_sha": stored.head,
        "base_sha": stored.base,
        "pull": stored.pull,
        "at": stored.created_at.isoformat(),
        "result": to_object(stored.result),
    }


def _job(job: JobRecord) -> dict[str, Any]:
    now = job.progress
    return {
        "id": job.id,
        "kind": job.kind,
        "repo": job.repo,
        "title": job.title,
        "number": job.number,
        "state": job.state,
        "note": job.cancel or job.note,
        "created_at": job.created_at.isoformat(),
        "started_at": job.started_at and job.started_at.isoformat(),
        "ended_at": job.ended_at and job.ended_at.isoformat(),
        "progress": now
        and {"test": now.test, "step": now.step, "done": now.done}
        | {"head": counts(now.head), "base": counts(now.base)},
    }
