import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakebot.model.result import Bin, Cause, Finding, Proof, Repro, Result, Verdict
from flakebot.model.trial import Tally
from flakebot.render.histogram import drawing
from flakebot.render.markdown import result_markdown, results_markdown
from flakebot.render.place import Place
from flakebot.render.text import number, odds
from flakebot.stats.intervals import percent
from tests.support.results import ERRORS, FLAKE, TEST, saying


def opening(markdown):
    first, second, *_ = markdown.split("\n")
    return first, second


@pytest.mark.parametrize("on_default_branch", [False, True])
@pytest.mark.parametrize("verdict", [*Verdict, *Proof])
def test_the_first_two_lines_give_the_verdict_and_the_next_step(verdict, on_default_branch):
    result = replace(FLAKE, verdict=verdict)
    first, second = opening(result_markdown(result, Place(on_default_branch)))
    assert f"`{verdict}`" in first and f"`{TEST}`" in first
    assert second.startswith("**Next:** ")
    assert ("not at fault" in first) == (verdict in (Verdict.FLAKE, Verdict.BROKEN) and not on_default_branch)


def test_on_the_default_branch_they_say_what_is_wrong_and_how_to_fix_it():
    seeds = Finding(Cause.UNSEEDED_RNG, "It follows the seed.", "Seed it.", ())
    result = replace(FLAKE, findings=(seeds, *FLAKE.findings))
    first, second = opening(markdown := result_markdown(result, Place(on_default_branch=True)))
    assert "too tight" in first and second == "**Next:** Widen it to `atol=0.15`."
    assert markdown.count("Widen it") == markdown.count("Seed it") == 1


def test_a_broken_test_opens_with_its_cause_where_one_is_known():
    clock = Finding(Cause.CLOCK, "It fails on the 31st.", "Freeze the clock.", ())
    broken = replace(FLAKE, verdict=Verdict.BROKEN, findings=(clock,))
    first, second = opening(markdown := result_markdown(broken, Place(on_default_branch=True)))
    assert "is broken: it depends on the date" in first and second == "**Next:** Freeze the clock."
    assert markdown.count("Freeze the clock") == 1

    _, second = opening(result_markdown(replace(broken, findings=()), Place(on_default_branch=True)))
    assert second == "**Next:** Fix the test or its code."


def test_the_repro_and_the_counts_come_before_the_fold():
    seen, folded = result_markdown(FLAKE).split("<details>")
    assert seen.index(f"```sh\n{FLAKE.repro.command}\n```") < seen.index("| 52/2,000 | 2.6% | 1.9% to 3.4% |")
    for evidence in ("0/3,000", "the bound, 0.08", "1 run in 10,000", "`hash-order`", "Max absolute"):
        assert evidence in folded and evidence not in seen


def test_an_amplified_count_is_kept_apart_from_the_rate_in_ci():
    markdown = result_markdown(replace(FLAKE, as_ci=Tally(0, 300), condition="beside 8 CPU burners"))
    assert "as CI runs it | 0/300 |" in markdown
    assert "more often than in CI, the test ran beside 8 CPU burners" in markdown


def test_a_soak_gives_its_count_at_once():
    assert "0/222" in opening(result_markdown(Result(TEST, head=Tally(0, 222))))[0]
    assert "1 of 2 tests failed" in results_markdown([Result("a", head=Tally(n, 9)) for n in (0, 1)])


def test_a_loosened_check_is_never_waved_through():
    fixed = replace(FLAKE, verdict=Proof.FIXED)
    loosened = replace(fixed, loosened=True)
    for results in ([loosened], [fixed, loosened]):
        first, second = opening(results_markdown(results))
        assert "weaker" in first and "merge" not in second


def test_an_error_shows_the_end_of_its_log():
    log = "\n".join(f"line {n}" for n in range(5000))
    markdown = result_markdown(Result(TEST, Verdict.ERROR, f"set-up failed:\n{log}"))
    assert "line 4999\n```" in markdown and len(markdown) < 2000


@pytest.mark.parametrize("grave", [verdict for verdict in Verdict if verdict.blocks])
def test_one_blocking_result_among_flakes_leads_the_comment(grave):
    results = [FLAKE] * 200 + [replace(FLAKE, test="test_last", verdict=grave)]
    markdown = results_markdown(results, remarks={"test_last": "see the notes"}, limit=8000)
    assert "not at fault" not in opening(markdown)[0]
    assert f"1 `{grave}`, 200 `flake`" in opening(markdown)[0]
    assert markdown.index("test_last") < markdown.index("see the notes") < markdown.index(TEST)


@given(st.integers(0, 70_000), st.sampled_from([0, 1, 2, 9]), st.sampled_from([1, 200, 3000]))
def test_the_limit_holds_and_nothing_is_left_open(limit, count, length):
    markdown = results_markdown([saying("é<\n" * length)] * count, limit=limit)
    assert len(markdown.encode()) <= limit
    assert markdown.count("\n```") % 2 == 0
    assert markdown.count("<details>") == markdown.count("</details>")


def test_a_command_that_does_not_fit_is_left_out_and_not_cut():
    markdown = result_markdown(replace(FLAKE, repro=Repro("pytest " + "x " * 5000, Tally(1, 1))), limit=3000)
    assert "pytest x" not in markdown and "Shortened" in markdown and "52/2,000" in markdown


def test_the_bound_is_drawn_once_wherever_it_lies():
    for bound, line in ((0.08, 4), (1e-9, 2), (5, 6)):
        lines = [text for text, _ in drawing(replace(ERRORS, bound=bound))]
        assert [index for index, text in enumerate(lines) if "the bound" in text] == [line]
    assert "█" in drawing(replace(ERRORS, histogram=(Bin(0, 1, 10**6), Bin(1, math.inf, 1))))[-1][0]


def test_numbers_are_short_and_never_round_to_a_certainty():
    rates = (0, 1e-9, 0.00012, 0.026, 0.5, 0.994, 0.99999, 1)
    assert [*map(percent, rates)] == ["0%", "under 0.0001%", "0.012%", "2.6%", "50%", "99%", "99.9%", "100%"]
    assert [*map(number, (1e-5, 0.15, 2.5e20, 1e-10, 1500))] == ["1e-5", "0.15", "2.5e20", "1e-10", "1.5e3"]
    assert [*map(odds, (0, 1e-4, 0.5))] == ["under 1 run in a million", "1 run in 10,000", "50% of runs"]
