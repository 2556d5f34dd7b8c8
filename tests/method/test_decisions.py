import pytest

from flakebot.method.proof import judge
from flakebot.method.verdict import Counted, decide
from flakebot.model.result import Proof
from flakebot.model.trial import Tally as T

ALWAYS = {"head_passes": False}


@pytest.mark.parametrize(
    ("counted", "verdict", "words"),
    [
        (Counted(T(60, 60), T(2, 60), **ALWAYS), "regression", "all 60 trials"),
        (Counted(T(6, 6), T(0, 6), **ALWAYS), "regression", "all 6 trials"),
        (Counted(T(3, 3), T(0, 3), **ALWAYS), "inconclusive", "6 trials a side would settle it"),
        (Counted(T(60, 60), T(58, 60), **ALWAYS), "inconclusive", "may be chance"),
        (Counted(T(60, 60), T(0, 60), base_passes=False, **ALWAYS), "regression", "0/60 on base"),
        (Counted(T(60, 60), T(60, 60), base_passes=False, **ALWAYS), "broken", "the same way"),
        (Counted(T(60, 60), None, **ALWAYS), "broken", "all 60"),
        (Counted(T(60, 60), None, new_test=True, **ALWAYS), "regression", "is new"),
        (Counted(T(1, 1), None, **ALWAYS), "inconclusive", "no time"),
        (Counted(T(3, 60), None, new_test=True), "new-flake", "is new"),
        (Counted(T(3, 60), None), "flake", "passes and fails"),
        (Counted(T(40, 200), T(4, 200)), "new-flake", "more often"),
        (Counted(T(3, 30), T(2, 30)), "flake", "cannot rule out a rise of up to"),
        (Counted(T(1, 900), T(0, 900)), "inconclusive", "0/900 on base"),
        (Counted(T(1, 900), T(0, 900), known_on_base=True), "flake", "too rare"),
        (Counted(T(5, 900), T(0, 900), known_on_base=True), "inconclusive", "may be chance"),
        (Counted(T(0, 0), T(0, 0), known_on_base=True), "inconclusive", "budget"),
    ],
)
def test_verdicts_at_the_end_of_the_budget(counted, verdict, words):
    decision = decide(counted, last=True)
    assert decision.verdict == verdict
    assert words in decision.reason


def test_every_time_needs_60_trials_while_there_is_time():
    assert not decide(Counted(T(32, 32), T(0, 32), **ALWAYS)).final
    assert decide(Counted(T(60, 60), T(0, 60), **ALWAYS)).final


def test_47_passes_do_not_prove_a_fix_of_1_in_55():
    judgement = judge(T(1, 55), T(0, 47), last=True)
    assert judgement.proof is Proof.UNPROVEN
    assert "42% of the time" in judgement.reason
    assert "About 283 more runs" in judgement.reason
    assert judge(T(6, 330), T(0, 330), last=True).proof is Proof.FIXED


def test_one_failure_refutes_a_fix():
    assert judge(T(500, 1000), T(1, 1000)).proof is Proof.STILL_FAILING
