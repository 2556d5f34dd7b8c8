"""Fills a store with CI history, without a forge."""

import hashlib
import itertools
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from flakebot.ci.cases import CaseState, IssueCase
from flakebot.ci.runs import CiFailure, CiJob, CiRun
from flakebot.model.failure import Failure, Signature
from flakebot.store.jobs import JobRecord
from flakebot.store.results import StoredResult


class Scribe:
    """Each thing that it records happens a minute after the one before."""

    _numbers = itertools.count(1)

    def __init__(self, store, repo="owner/shop", days_ago=3):
        self.store, self.repo = store, repo
        self.start = self.now = datetime.now(UTC) - timedelta(days_ago)

    def run(self, *failed, sha=None, pull=None, again=None, retried=False, **job):
        """A run of one job, on the default branch unless `pull` is given. `again` is a run that it reruns."""
        number, self.now = next(self._numbers), self.now + timedelta(minutes=1)
        conclusion = "failure" if failed and not retried else "success"
        failures = tuple(CiFailure(Failure(Signature(test)), retried=retried) for test in failed)
        job = {"name": "test", "environment": "default", "seconds": 60, "reported": "passed" in job, **job}
        sha = sha or hashlib.sha1(b"%d" % number).hexdigest()
        run = CiRun(self.repo, number, 1, "ci.yml", sha, "", self.now, f"https://forge.invalid/runs/{number}")
        run = replace(run, pull=pull, event="pull_request") if pull else replace(run, on_default=True)
        if again:
            run = replace(again, attempt=again.attempt + 1, ended_at=self.now)
        jobs = (CiJob(conclusion=conclusion, failures=failures, **job),)
        self.store.runs.add(replace(run, conclusion=conclusion, jobs=jobs))
        return self.store.runs.get(self.repo, run.forge_id, run.attempt)

    def result(self, result, run=None, kind="triage"):
        """With a run, it explains that run's failures."""
        head, pull = (run.sha, run.pull) if run else ("5e1f0c2d" * 5, None)
        base = "ba5e" * 10 if pull else None
        job = f"job-{next(self._numbers)}"
        stored = StoredResult(self.repo, job, "", kind, "default", head, base, pull, result, self.now)
        stored = self.store.results.add(stored)
        if run:
            self.store.runs.explain([each.id for each in run.jobs[0].failures], stored.id)
        return stored

    def issue(self, result, number, state=CaseState.OPEN, **fields):
        """`result` may be stored already."""
        stored = result if isinstance(result, StoredResult) else self.result(result)
        result = stored.result
        case = IssueCase(
            key=f"case-{number}",
            first_seen=self.start,
            last_seen=self.now,
            signatures=(Signature(result.test),),
            verdict=result.verdict,
            causes=result.causes,
            result_id=stored.id,
            state=state,
            number=number,
            url=f"https://forge.invalid/{self.repo}/issues/{number}",
            **fields,
        )
        self.store.cases.save(self.repo, case)

    def job(self, title, queue="trials", **fields):
        job = JobRecord(
            f"job-{next(self._numbers)}", "triage", self.repo, title, {}, queue, 1, self.now, **fields
        )
        self.store.jobs.add(job)
        return job
