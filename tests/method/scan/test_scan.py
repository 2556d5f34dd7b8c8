"""What a scan concludes, on simulated suites."""

import pytest

from flakebot.method.engine import Engine
from flakebot.model.failure import CRASH, HANG
from flakebot.model.result import Verdict
from tests.support.simulated_suite import SimulatedSuite, clears, minds, passes, scan, sets

VICTIM, POLLUTER = "a.py::victim", "z.py::polluter"


def filler(count, file="m.py", test=passes):
    return {f"{file}::test_{number}": test for number in range(count)}


def found(scanned):
    """Each test's verdict, causes and weaknesses, and culprits."""
    return {
        result.test: (
            result.verdict,
            (*result.causes, *result.weaknesses),
            tuple(culprit for finding in result.findings for culprit in finding.culprits),
        )
        for result in scanned.results
    }


def test_a_sound_suite_is_covered_and_the_scan_ends_early():
    scanned = scan(filler(6) | filler(5, "n.py"))
    assert not (scanned.entries or scanned.always_fail or scanned.not_covered)
    assert all(each.complete for each in scanned.covered)
    assert scanned.neighbours == 1 and scanned.seconds < 30


@pytest.mark.parametrize("seed", range(3))
def test_a_polluter_is_found_though_every_other_test_of_the_file_cleans_up(seed):
    polluter = "a.py::polluter"
    suite = {VICTIM: minds("x"), **filler(30, "a.py", clears("x")), polluter: sets("x"), **filler(200)}
    assert found(scan(suite, seed)) == {VICTIM: (Verdict.FLAKE, ("test-order",), (polluter,))}


def test_a_test_that_needs_two_earlier_ones():
    suite = {"a.py::one": sets(1), **filler(9, "a.py"), "a.py::two": sets(2)}
    suite[VICTIM] = lambda process: process.state >= {1, 2}
    assert found(scan(suite)) == {VICTIM: (Verdict.FLAKE, ("test-order",), ("a.py::one", "a.py::two"))}


def test_a_failure_in_the_usual_order_is_no_flake_and_comes_first():
    suite = {VICTIM: minds("x"), POLLUTER: sets("x"), "z.py::later": minds("x")}
    assert [(each.test, each.verdict) for each in scan(suite).results] == [
        ("z.py::later", Verdict.BROKEN),
        (VICTIM, Verdict.FLAKE),
    ]


def test_every_victim_gets_its_cause_though_few_get_a_triage():
    victims = filler(60, "a.py", minds("x"))
    scanned = scan(victims | filler(50) | {POLLUTER: sets("x")}, budget=20)
    assert {test: said[1:] for test, said in found(scanned).items()} == dict.fromkeys(
        victims, (("test-order",), (POLLUTER,))
    )
    assert all(bool(each.repro) == (each.verdict is Verdict.FLAKE) for each in scanned.results)


@pytest.mark.parametrize("seed", range(10))
def test_chance_is_not_taken_for_order_or_for_leftover_state(seed):
    suite = filler(8) | {VICTIM: lambda process: process.dice.random() > 0.2}
    assert found(scan(suite, seed)) == {VICTIM: (Verdict.FLAKE, (), ())}


def test_one_test_can_have_a_cause_and_a_weakness():
    suite = {VICTIM: lambda process: minds("x")(process) and sets("x")(process), POLLUTER: sets("x")}
    assert found(scan(suite)) == {VICTIM: (Verdict.FLAKE, ("test-order", "leftover-state"), (POLLUTER,))}


def test_of_many_changes_at_once_the_one_that_matters_is_named():
    assert found(scan(filler(3) | {VICTIM: lambda process: not process.zone}))[VICTIM][:2] == (
        Verdict.FLAKE,
        ("timezone",),
    )


def test_what_never_passes_stands_apart_and_hides_nothing():
    hopeless = {
        "m.py::fails": lambda _: False,
        "n.py::crashes": lambda _: CRASH,
        "o.py::hangs": lambda _: HANG,
    }
    scanned = scan({VICTIM: minds("x"), **hopeless, POLLUTER: sets("x")})
    assert list(found(scanned)) == [VICTIM]
    assert {each.signature.test for each in scanned.always_fail} == {"m.py::fails", "n.py::crashes"}
    assert [gap for gap in scanned.not_covered if "o.py::hangs" in gap and "--timeout" in gap]


def test_a_crash_does_not_make_the_next_test_look_broken():
    suite = {
        "a.py::first": sets("x"),
        "a.py::crashes": lambda _: CRASH,
        VICTIM: lambda process: "x" in process.state,
    }
    assert found(scan(suite)) == {VICTIM: (Verdict.FLAKE, ("test-order",), ("a.py::first",))}


def test_a_file_whose_tests_all_hang_is_given_up():
    source = SimulatedSuite(
        {VICTIM: minds("x"), **filler(40, test=lambda _: HANG), POLLUTER: sets("x")}, 0, 120, {}
    )
    scanned = Engine(source).scan()
    assert list(found(scanned)) == [VICTIM]
    assert len({test for test in source.ran if test.startswith("m.py")}) <= 4
    assert any(gap.startswith("Never reached") for gap in scanned.not_covered)


def test_a_hang_that_follows_the_order_is_a_flake():
    suite = {VICTIM: lambda process: minds("x")(process) or HANG, POLLUTER: sets("x")}
    assert found(scan(suite, budget=600))[VICTIM][1:] == (("test-order",), (POLLUTER,))


def test_a_suite_too_slow_for_the_budget_says_what_it_left_out():
    suite = filler(400) | {"z.py::victim": minds("x"), POLLUTER: sets("x")}
    scanned = scan(suite, budget=60, seconds=dict.fromkeys(filler(400), 1.0))
    assert list(found(scanned)) == ["z.py::victim"]
    assert scanned.seconds <= 60 and scanned.not_covered[0].startswith("Never reached")
    assert not any(each.complete and each.tests for each in scanned.covered)


def test_a_suite_too_slow_for_the_budget_still_runs_in_other_surroundings():
    suite = {VICTIM: lambda process: not process.zone} | filler(400)
    scanned = scan(suite, budget=120, seconds=dict.fromkeys(filler(400), 1.0))
    assert found(scanned)[VICTIM][1] == ("timezone",)


def test_tests_that_share_a_hopeless_error_do_not_crowd_the_table():
    offline = filler(600, test=lambda _: "ConnectionError")
    scanned = scan(offline, budget=60, seconds=dict.fromkeys(offline, 0.5))
    assert not scanned.entries and len(scanned.always_fail) > 50


def test_a_slow_test_does_not_keep_the_quick_ones_from_their_orders():
    polluter = "a.py::polluter"
    suite = {VICTIM: minds("x"), **filler(20, "a.py", clears("x")), polluter: sets("x"), "a.py::slow": passes}
    assert list(found(scan(suite, seconds={"a.py::slow": 2.0}))) == [VICTIM]


def test_a_narrowed_scan_reports_what_its_tests_suffer_and_cause_and_no_more():
    suite = {VICTIM: minds("x"), "a.py::old": minds("y"), "a.py::new": sets("x"), "a.py::older": sets("y")}
    source = SimulatedSuite(suite | filler(3), 0, 120, {})
    assert list(found(Engine(source).scan(narrow=lambda _: ["a.py::new"]))) == [VICTIM]
    assert set(source.ran) == set(suite)


def test_a_scan_that_is_stopped_gives_what_it_has():
    source = SimulatedSuite({VICTIM: minds("x"), POLLUTER: sets("x")}, 0, 120, {})
    scanned = Engine(source, lambda progress: progress.head.failures and source.stop.set()).scan()
    assert scanned.interrupted and found(scanned) == {VICTIM: (Verdict.INCONCLUSIVE, (), ())}
