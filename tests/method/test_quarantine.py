from dataclasses import replace
from datetime import date

import pytest

from flakebot.model.failure import BUILD, Signature
from flakebot.model.gap import Requirement
from flakebot.model.quarantine import QuarantineEntry
from flakebot.model.question import Question, Replay
from flakebot.model.result import Verdict
from tests.support.simulation import EARLIER, TEST, Commit, SimulatedRunner, triage

SEEN = Signature(TEST, "AssertionError", "test_it", "check()")
ENTRY = QuarantineEntry(SEEN, date.max, 12, "@org/team")
ASKED = Question(TEST, SEEN, quarantine=ENTRY)


def test_a_listed_failure_passes_at_its_first_passing_retry():
    result = triage(Commit(), Commit(), question=ASKED)
    assert (result.verdict, result.blocks, result.quarantine) == (Verdict.QUARANTINED, False, ENTRY)
    assert (result.head.runs, result.base) == (1, None)
    assert "#12" in result.reason


def test_what_the_failure_left_unrun_still_blocks():
    result = triage(Commit(), Commit(), question=replace(ASKED, unrun=("Some tests never ran.",)))
    assert result.verdict is Verdict.QUARANTINED
    assert result.blocks
    assert [gap.requirement for gap in result.gaps] == [Requirement.NOTHING_UNTESTED]


@pytest.mark.parametrize(
    ("head", "changes", "why"),
    [
        (Commit(fails=1), {}, "failed every retry (5/5)"),
        (Commit(raises=1), {}, "a retry had another kind of failure, KeyError"),
        (Commit(skips=1), {}, "skipped"),
        (Commit(), {"quarantine": replace(ENTRY, until=date(2020, 1, 31))}, "ran out on 2020-01-31"),
        (Commit(), {"signature": replace(SEEN, kind="KeyError")}, "another kind of failure, KeyError"),
        (Commit(), {"signature": replace(SEEN, statement="other()")}, "another kind of failure"),
        (Commit(), {"signature": Signature(TEST)}, "does not say how the test failed"),
        (
            Commit(),
            {"signature": Signature(TEST, BUILD), "quarantine": QuarantineEntry(Signature(TEST), date.max)},
            "never quarantined",
        ),
        (Commit(polluted=1), {"replay": Replay(before=(EARLIER,))}, "failed every retry"),
    ],
)
def test_anything_else_is_triaged_and_says_why(head, changes, why):
    base = Commit(polluted=head.polluted and 0)
    result = triage(head, base, budget=5, question=replace(ASKED, **changes))
    assert result.blocks
    assert result.quarantine is None
    assert why in result.notes[0]


def test_an_order_that_takes_too_long_is_left_out_and_the_report_says_so():
    asked = replace(ASKED, replay=Replay(before=(EARLIER,), seconds_before=3600))
    result = triage(Commit(polluted=0), Commit(polluted=0), question=asked)
    assert result.verdict is Verdict.QUARANTINED
    assert "no time" in result.notes[0]


def test_a_compiled_test_is_retried_with_the_rest_of_its_binary(monkeypatch):
    monkeypatch.setattr(SimulatedRunner, "serial", False)
    result = triage(Commit(polluted=1), Commit(polluted=0), budget=5, question=ASKED)
    assert result.blocks
    assert "failed every retry" in result.notes[0]
