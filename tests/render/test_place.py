"""Words fit the place where they are read."""

import re
from dataclasses import replace

import pytest

from flakebot.model.bisection import Bisection, Onset
from flakebot.model.failure import HANG, Signature
from flakebot.model.result import Proof, Result, Verdict
from flakebot.render.markdown import result_markdown, results_markdown
from flakebot.render.place import Place, fitted
from flakebot.stats.tails import fit_tail
from tests.support.results import FLAKE, TEST

EVERY_KIND = [
    *(replace(FLAKE, verdict=verdict) for verdict in (None, *Verdict, *Proof)),
    *(Result(TEST, bisection=Bisection(onset)) for onset in Onset if onset is not Onset.FOUND),
    replace(FLAKE, verdict=Proof.STILL_FAILING, loosened=True),
]


@pytest.mark.parametrize("result", EVERY_KIND, ids=range(len(EVERY_KIND)))
def test_nothing_is_named_that_the_place_lacks(result):
    for place in (Place(), Place(on_default_branch=True, prefix="/bot")):
        for said in (result_markdown(result, place), results_markdown([result, result], place)):
            assert not re.search(r"\b(CI|head|base)\b(?! branch)", said)
            assert not (place.on_default_branch and "this change" in said.lower())
            assert not (place.prefix and "`flakebot " in said)


def test_in_ci_the_next_step_says_what_a_rerun_would_do():
    steps = {
        Verdict.FLAKE: "Rerun CI if",
        Verdict.REGRESSION: "not help",
        Verdict.NOT_REPRODUCED: "the CI log",
    }
    for verdict, step in steps.items():
        assert step in result_markdown(replace(FLAKE, verdict=verdict), Place(in_ci=True))


def test_the_default_branch_s_commits_are_named():
    said = result_markdown(
        replace(FLAKE, verdict=Verdict.REGRESSION), Place(True, head="b" * 40, base="a" * 40)
    )
    assert said.startswith("**A commit in aaaaaaaaaa..bbbbbbbbbb broke this test.**")
    assert "| Commit `bbbbbbbbbb` |" in said and "| Last green commit, `aaaaaaaaaa` |" in said


def test_the_sides_are_renamed_but_no_code_path_or_log():
    kept = "`--base`, `base = 1`, base.py, tests/base, database, no base, the base branch, a head start."
    kept += "\nimport base on head"
    reason = fitted(replace(FLAKE, reason=f"Base fails on head. {kept}"), Place()).reason
    assert reason == f"The earlier code fails with this change. {kept}"
    error = Result(TEST, Verdict.ERROR, "cannot import name base")
    assert fitted(error, Place()) == error


def test_a_hang_needs_no_place():
    assert Signature(TEST, HANG).in_words == "a hang"
    assert Signature(TEST, HANG, "test_slope").in_words == "a hang in `test_slope`"


def test_one_trial_is_singular():
    assert fit_tail([0.1]).caveat.endswith("to 1 trial")
