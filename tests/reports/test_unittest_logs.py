import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakebot.model.trial import Outcome
from flakebot.runners.reading import parse_log, resolve

THICK, THIN = "=" * 70, "-" * 70
FAILURE = f"""\
{THICK}
FAIL: test_b (shop.tests.Cart.test_b)
{THIN}
Traceback (most recent call last):
  File "/ci/shop/tests.py", line 9, in test_b
    self.assertEqual(total, 2)
AssertionError: 1 != 2

{THIN}
Ran 2 tests in 0.1s

FAILED (failures=1)
"""
VERBOSE = "test_a (shop.tests.Cart.test_a) ... ok\ntest_b (shop.tests.Cart.test_b) ... FAIL\n\n"
CART = "shop/tests.py::Cart::test_"


def read(text):
    return resolve(parse_log(io.BytesIO(text.encode())), ["shop/__init__.py", "shop/tests.py"])


@pytest.mark.parametrize(
    "saved",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("Cart.test_b", "Cart"),
    ],
    ids=["plain", "BOM and CRLF", "before Python 3.11"],
)
def test_a_verbose_run_gives_its_order(saved):
    report = read(saved(VERBOSE + FAILURE))
    assert {case.test: case.outcome for case in report.cases} == {
        CART + "a": Outcome.PASSED,
        CART + "b": Outcome.FAILED,
    }
    assert (report.failures[0].replay.before, report.cut_short) == ((CART + "a",), "")


@pytest.mark.parametrize(("source", "drawn"), [("given", False), ("generated", True)])
def test_the_shuffle_and_the_workers_are_kept(source, drawn):
    command = "$ python manage.py test --shuffle --parallel --tag=slow --testrunner=evil.Runner\n"
    [case] = read(f"{command}Using shuffle seed: 9876543210 ({source})\n{FAILURE}").failures
    replay = case.replay
    assert replay.options == ("--tag=slow", "--shuffle=9876543210")
    assert (replay.distribution, replay.drawn_order) == ("loadscope", drawn)


@pytest.mark.parametrize(
    "text",
    [
        "$ python manage.py test --failfast\nFound 3 test(s).\n" + FAILURE,
        "$ python runtests.py\nFound 3 test(s).\n" + FAILURE,
        "$ python -m unittest -vf\n" + FAILURE,
        FAILURE.replace("failures=1", "failures=1, errors=1"),
        FAILURE.partition("Ran ")[0],
    ],
)
def test_a_run_that_left_tests_out_says_so(text):
    assert read(text).cut_short


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.sampled_from((VERBOSE + FAILURE).split("\n")) | st.text(max_size=20), max_size=30))
def test_any_mix_of_lines_is_read(lines):
    assert all(case.failure.signature.test == case.test for case in read("\n".join(lines)).failures)
