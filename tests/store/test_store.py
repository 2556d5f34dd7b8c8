"""The same store on both databases."""

import math
import threading
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from flakebot.ci.cases import CaseState, IssueCase
from flakebot.ci.runs import CiFailure, CiJob, CiRun
from flakebot.model.errors import UserError
from flakebot.model.failure import Failure, Signature
from flakebot.model.question import Replay
from flakebot.model.result import Bin, Progress, Proof, Verdict
from flakebot.model.trial import Tally
from flakebot.store import Store
from flakebot.store.jobs import JobRecord, JobState
from flakebot.store.results import StoredResult
from flakebot.store.tables import metadata
from tests.support.results import ERRORS, FLAKE, TEST

REPO = "owner/shop"
NOON = datetime(2026, 5, 1, 12, tzinfo=UTC)
FAILURE = CiFailure(FLAKE.failure)


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    url = (
        f"sqlite:///{tmp_path}/a.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    )
    with closing(Store(url)) as opened:
        yield opened


def run(number, *jobs, **changes):
    ended = NOON + timedelta(hours=number)
    made = CiRun(REPO, 5_000_000_000 + number, 1, "ci.yml", f"sha{number}", "failure", ended, on_default=True)
    return replace(made, jobs=jobs, **changes)


def red(environment="default"):
    return CiJob("test", environment, "failure", failures=(FAILURE,))


def stored(result, ask="a"):
    return StoredResult(REPO, "job", ask, "triage", "default", "head", None, None, result, NOON)


def test_the_migrations_make_the_tables_that_the_code_expects(store):
    with store.db.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    Store(store.db.url).close()


def test_a_newer_release_s_database_is_refused(store):
    store.db.write(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UserError, match="newer flakebot"):
        Store(store.db.url)


def test_a_run_is_stored_once_with_its_failures_and_their_results(store):
    assert store.runs.add(run(1, red()))
    assert not store.runs.add(run(1, red()))
    (failure,) = store.runs.on_commit(REPO, "sha1")[0].jobs[0].failures
    assert failure.failure == FLAKE.failure and failure.result is None

    store.runs.explain([failure.id], store.results.add(stored(FLAKE)).id)
    assert store.runs.get(REPO, 5_000_000_001, 1).jobs[0].failures[0].result == FLAKE
    assert [each.sha for each in store.runs.failed_since(REPO, NOON)] == ["sha1"]
    assert store.runs.on_commit("owner/other", "sha1") == []


def test_a_rate_counts_the_default_branch_and_green_jobs_without_a_report(store):
    green = CiJob("test", "default", "success")
    store.runs.add(run(0, green))  # Before the test was first seen.
    store.runs.add(run(1, red()))
    store.runs.add(run(2, replace(green, reported=True, passed=[TEST])))
    store.runs.add(run(3, green, replace(green, name="lint")))
    store.runs.add(run(4, replace(green, reported=True, passed=["another"])))
    store.runs.add(run(5, red(), on_default=False, pull=7))
    assert store.runs.rate(REPO, TEST) == Tally(1, 3)
    assert [(each.sha, each.failed) for each in store.runs.history(REPO, TEST)] == [
        ("sha5", True),
        ("sha2", False),
        ("sha1", True),
    ]


def test_history_is_of_one_signature_that_came_and_went_on_the_default_branch(store):
    signature = FLAKE.failure.signature

    def history(wanted=signature, since=NOON):
        return {each.sha for each in store.runs.intermittent_on_default(REPO, wanted, since)}

    def judged(number, result, **changes):
        store.runs.add(run(number, red(), **changes))
        (failure,) = store.runs.on_commit(REPO, f"sha{number}")[0].jobs[0].failures
        store.runs.explain([failure.id], store.results.add(stored(result, str(number))).id)

    store.runs.add(run(1, red()))
    judged(2, replace(FLAKE, verdict=Verdict.NOT_REPRODUCED, head=Tally(0, 60)))
    judged(3, replace(FLAKE, verdict=Verdict.INCONCLUSIVE, head=Tally(60, 60)))
    judged(4, replace(FLAKE, verdict=Verdict.REGRESSION))
    judged(5, replace(FLAKE, failure=Failure(replace(signature, kind="KeyError"))))
    judged(6, FLAKE, on_default=False)
    store.runs.add(run(7, replace(red(), failures=(CiFailure(Failure(Signature(TEST)), retried=True),))))
    assert history() == set()

    judged(8, FLAKE)
    store.runs.add(run(9, replace(red(), failures=(replace(FAILURE, retried=True),))))
    store.runs.add(run(1, CiJob("test", "default", "success"), attempt=2))
    assert history() == {"sha1", "sha8", "sha9"}
    assert history(since=NOON + timedelta(days=1)) == set()
    for other in (replace(signature, kind="KeyError"), Signature(TEST), Signature(TEST, signature.kind)):
        assert history(other) == set()


def test_how_ci_ran_a_test_and_what_it_left_out_come_back_whole(store):
    replay = Replay(("a",), 1, 2, ("-Werror",), 3.5, 4.5)
    store.runs.add(
        run(1, replace(red(), failures=(replace(FAILURE, replay=replay),), unrun=("One.", "Two.")))
    )
    (job,) = store.runs.on_commit(REPO, "sha1")[0].jobs
    assert (job.failures[0].replay, job.unrun) == (replay, ("One.", "Two."))


def test_a_large_run_takes_a_few_statements_and_a_history_takes_one(store):
    statements = []
    sa.event.listen(store.db.engine, "before_execute", lambda *args: statements.append(args[1]))
    store.runs.add(run(1, CiJob("test", "default", "success", passed=[f"t::{n}" for n in range(10_000)])))
    assert len(statements) == 4
    assert len(store.runs.history(REPO, "t::9999")) == 1 and len(statements) == 5
    if store.db.is_sqlite:
        query = statements[-1].compile(store.db.engine, compile_kwargs={"literal_binds": True})
        plan = " ".join(row[3] for row in store.db.rows(sa.text(f"EXPLAIN QUERY PLAN {query}")))
        assert "SCAN" not in plan and "TEMP" not in plan


def test_results_come_back_as_they_went_in(store):
    endless = replace(ERRORS, histogram=(Bin(1, math.inf, 2),))
    odd = replace(FLAKE, verdict=Proof.FIXED, findings=(replace(FLAKE.findings[0], errors=endless),))
    first = store.results.add(stored(FLAKE))
    store.results.add(stored(odd, "b"))
    assert [each.result for each in store.results.of_test(REPO, TEST)] == [odd, FLAKE]
    assert store.results.of_test(REPO, TEST)[0].result.verdict is Proof.FIXED
    assert store.results.add(stored(odd)).id == first.id and len(store.results.of_job("job")) == 2


def test_whatever_a_test_prints_can_be_stored(store):
    name = "t::nul\0 half\ud800 '; DROP TABLE runs; --" + "long" * 5000
    failure = CiFailure(Failure(Signature(name), name))
    store.runs.add(run(1, CiJob("test", None, "failure", failures=(failure,))))
    assert "DROP TABLE" in store.runs.on_commit(REPO, "sha1")[0].jobs[0].failures[0].failure.message
    assert len(store.runs.history(REPO, name)) == 1


def test_cases_are_found_by_key_number_and_state(store):
    tokyo = NOON.astimezone(timezone(timedelta(hours=9)))
    case = IssueCase("k", NOON, NOON, (FLAKE.failure.signature,), causes=FLAKE.causes)
    store.cases.save(REPO, case)
    assert store.cases.all(REPO, CaseState.OPEN) == [] and store.cases.get(REPO, "k") == case
    opened = replace(case, state=CaseState.OPEN, number=4, opened_at=tokyo)
    store.cases.save(REPO, opened)
    assert store.cases.all(REPO) == [store.cases.by_number(REPO, 4)] == [opened]
    assert [store.cases.opened_since(REPO, NOON + timedelta(minutes=n)) for n in (0, 1)] == [1, 0]


def test_only_the_current_turn_may_change_a_job(store):
    job = JobRecord("j", "triage", REPO, "Triage", {"run_id": 1}, "trials", 10, NOON, number=3)
    assert store.jobs.add(job) and not store.jobs.add(job)
    progress = Progress(TEST, "soak", Tally(1, 2), None, 0.5)
    assert store.jobs.update(job, state=JobState.RUNNING, progress=progress)
    assert [each.progress for each in store.jobs.unfinished(REPO, 3)] == [progress]
    assert store.jobs.update(job, turn=1) and not store.jobs.update(job, state=JobState.DONE)
    assert [store.jobs.cancel(["j"], why) for why in ("first", "second")] == [1, 0]
    assert store.jobs.get("j").cancel == "first"


def test_the_head_before_a_moment_is_the_last_one_seen(store):
    for minute, sha in enumerate("aaba"):
        store.heads.saw(REPO, 1, sha, NOON + timedelta(minutes=minute))
    seen = [store.heads.before(REPO, 1, NOON + timedelta(minutes=n)) for n in range(5)]
    assert seen == [None, "a", "a", "b", "a"]


def test_a_lock_loses_no_update(store):
    def count():
        for _ in range(10):
            with store.db.lock(REPO, "count"):
                store.notes.set(REPO, "count", (store.notes.get(REPO, "count") or 0) + 1)

    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert store.notes.get(REPO, "count") == 40
