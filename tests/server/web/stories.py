"""Tests with a past, one for each thing that a page can say of a test."""

from dataclasses import replace
from datetime import date, timedelta

from flakebot.ci.cases import CaseState
from flakebot.model.bisection import Bisection, CommitChance, LoggedCommit, Onset, Visit
from flakebot.model.failure import Signature
from flakebot.model.patch import FileChange, Patch, Repair
from flakebot.model.quarantine import QuarantineEntry
from flakebot.model.result import Proof, Repro, Result, Verdict
from flakebot.model.scan import Covered, Entry, Margin, Scan
from flakebot.model.trial import Tally
from flakebot.server.nightly.last_scan import LastScan, keep_scan
from flakebot.store.jobs import JobState
from tests.support.history import Scribe
from tests.support.results import FLAKE

REPO = "owner/lab"
BUSY, FROM_A_PULL, CURED, MENDING, QUIET, LISTED, RELAPSED = (
    f"tests/test_orders.py::test_{name}"
    for name in ("busy", "from_a_pull", "cured", "mending", "quiet", "listed", "relapsed")
)
PATCH = Patch(
    "Widen the bound to `atol=0.15`.",
    (
        FileChange(
            "tests/test_orders.py",
            "def test():\n    check(atol=0.08)\n",
            "def test():\n    check(atol=0.15)\n",
        ),
    ),
    ("It failed 52/2,000 without the patch, and 0/3,000 with it.",),
)
FIRST_BAD = LoggedCommit("ab12cd34" * 5, author="writer", subject="Sample fewer points")


def flake(test):
    return replace(FLAKE, test=test, base=None, reason="It both passes and fails on the same commit.")


def tell(store):
    _busy(Scribe(store, REPO, days_ago=45))
    ci = Scribe(store, REPO)
    ci.issue(ci.result(replace(FLAKE, test=FROM_A_PULL), ci.run(FROM_A_PULL, pull=30)), 11)

    for number, (test, state) in enumerate({CURED: CaseState.CLOSED, MENDING: CaseState.OPEN}.items(), 12):
        broken = Result(test, Verdict.BROKEN, "It failed all 60 trials.", Tally(60, 60), repro=FLAKE.repro)
        ci.issue(broken, number, state, fix="f1" * 20 if state is CaseState.CLOSED else None)
        ci.result(Result(test, Proof.FIXED, "", Tally(0, 60), Tally(60, 60)), ci.run(pull=31), "verify")

    ci.result(Result(RELAPSED, Proof.FIXED, "", Tally(0, 900), FLAKE.base), ci.run(pull=32), "verify")
    ci.run()
    ci.issue(flake(RELAPSED), 14, fixed_at=ci.now)

    entry = QuarantineEntry(Signature(LISTED), date(2031, 1, 31), 15)
    ci.result(
        Result(LISTED, Verdict.QUARANTINED, head=Tally(0, 1), quarantine=entry), ci.run(LISTED, pull=33)
    )
    Scribe(store, REPO, days_ago=59).issue(flake(QUIET), 16)

    scan = Scan(
        entries=(Entry(flake(BUSY), Tally(2, 14)),),
        margins=(Margin(LISTED, "tests/test_orders.py:40", "atol", 0.09, 0.1, 14),),
        tests=212,
        covered=(Covered("shuffled", "shuffled", 212, 6, True),),
        seconds=240,
    )
    keep_scan(store, LastScan(REPO, "5e1f0c2d" * 5, "default", ci.now, scan))

    # The job that came first ends last.
    ci.job("Nightly triage", state=JobState.DONE, ended_at=ci.now + timedelta(hours=9))
    ci.run()
    ci.job("Triage CI run 4", number=31, state=JobState.DONE, ended_at=ci.now + timedelta(hours=1))
    for run in range(30):
        ci.job(
            f"Read CI run {run}", queue="quick", state=JobState.DONE, ended_at=ci.now + timedelta(hours=10)
        )
    ci.job("Read a command", queue="quick", state=JobState.ERROR, ended_at=ci.now + timedelta(hours=2))


def _busy(ci):
    """A flake whose diagnosis is followed by results that say nothing of it."""
    for pull in range(1, 10):
        ci.run(BUSY, pull=pull, seconds=600)
    ci.now += timedelta(days=40)
    for index in range(24):
        run = ci.run(*[BUSY] * (index % 8 == 2), passed=[BUSY])
        if index == 10:
            ci.run(passed=[BUSY], again=run)
    ci.issue(flake(BUSY), 10)
    good = LoggedCommit("0c" * 20, subject="Add the slope's test")
    visits = (Visit(FIRST_BAD, Tally(28, 200)), Visit(good, Tally(0, 200)))
    found = Bisection(Onset.FOUND, (CommitChance(FIRST_BAD, 0.98),), good, FIRST_BAD, pull=4, visits=visits)
    ci.result(Result(BUSY, head=Tally(28, 200), base=Tally(0, 200), bisection=found), kind="bisect")
    ci.result(replace(flake(BUSY), repair=Repair(PATCH)), kind="fix")
    regression = Result(BUSY, Verdict.REGRESSION, "It failed all 60 trials on head, and 0/60 on base.")
    regression = replace(regression, head=Tally(60, 60), base=Tally(0, 60), repro=Repro("false", Tally(3, 3)))
    ci.result(regression, ci.run(BUSY, pull=20))
    ci.result(Result(BUSY, Verdict.ERROR, "set-up failed:\nNo matching numpy"))
