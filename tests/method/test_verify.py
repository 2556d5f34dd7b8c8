from dataclasses import replace

import pytest

from flakebot.method.loosening import weaker
from flakebot.method.strictness import strictness
from tests.cases.case import TEST
from tests.cases.catalogue import CASES
from tests.support.projects import Project

NOISY = """
import random

BOUND = 0.15

def mean(n=100):
    return sum(random.gauss(0, 1) for _ in range(n)) / n
"""
CHECK = "import sampler\n\ndef test_it():\n    assert abs(sampler.mean()) < sampler.BOUND\n"


def verify(project):
    options = "--base", "HEAD~1", "--seed", 1, "--budget", 120, "--jobs", 1, "--json"
    return project.flakebot("verify", TEST, *options)


@pytest.mark.parametrize(
    ("fix", "verdict", "loosened"),
    [
        ({"sampler.py": NOISY.replace("n=100", "n=2000")}, "fixed", False),
        ({"sampler.py": NOISY.replace("0.15", "0.9")}, "fixed", True),
        (
            {"sampler.py": NOISY.replace("    return", "    random.random()\n    return")},
            "still-failing",
            False,
        ),
        (
            {"test_it.py": "import pytest\n" + CHECK.replace("def ", "@pytest.mark.skip\ndef ")},
            "unproven",
            True,
        ),
        ({"test_it.py": None}, "unproven", True),
    ],
    ids=["less noise", "wider bound", "shifted stream", "skipped", "deleted"],
)
def test_a_fix_of_a_noisy_check(tmp_path, fix, verdict, loosened):
    ran = verify(Project(tmp_path, {"sampler.py": NOISY, "test_it.py": CHECK}, fix))
    assert (ran.result["verdict"], ran.result["loosened"]) == (verdict, loosened)
    assert ran.status == (verdict != "fixed")


@pytest.mark.parametrize("case", [case for case in CASES if case.fix], ids=lambda case: case.name)
def test_a_fix_is_proven_under_the_condition_that_fails_most(tmp_path, case):
    faulty = replace(case, base=case.base | case.head)
    result = verify(faulty.project(tmp_path, case.fix)).result
    assert (result["verdict"], result["loosened"]) == ("fixed", False)
    assert result["base"]["failures"] >= 8


def changes(before, after, file="test_it.py"):
    def read(body):
        source = (
            body
            if file != "test_it.py"
            else "TOL = 1e-3\ndef test_it():\n    " + body.replace("\n", "\n    ")
        )
        return strictness(source, file, ["test_it"])

    return " ".join(words for kind in weaker(read(before), read(after)) for words in kind)


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("assert_allclose(a, b, atol=1e-6)", "assert_allclose(a, b, atol=TOL)", "`atol` from 1e-06 to 0.001"),
        (
            "self.assertAlmostEqual(a, b, places=5)",
            "self.assertAlmostEqual(a, b, places=2)",
            "`places` from 5 to 2",
        ),
        ("assert score > 0.9", "assert score > 0.8", "a lower bound"),
        ("assert done.wait(0.1)", "assert done.wait(timeout=5)", "`timeout`"),
        ("assert a == b", "assert a == approx(b)", "approximate"),
        ("assert_array_equal(a, b)", "assert_allclose(a, b)", "approximate"),
        ("assert a\nassert b", "assert a", "removes a check"),
        ("assert a", "assert True", "removes a check"),
        ("assert f()", "for _ in range(3):\n    if f():\n        break\nassert f()", "a retry"),
        ("assert f()", "assert any(f() for _ in range(3))", "a retry"),
        ("assert f()", "try:\n    assert f()\nexcept AssertionError:\n    pass", "`try`"),
        ("assert f()", "if not f():\n    pytest.skip()\nassert True", "a skip"),
    ],
)
def test_a_weaker_check_is_noticed(before, after, words):
    assert words in changes(before, after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("assert abs(f(100)) < 0.1", "random.seed(0)\nassert abs(f(9000)) < 0.1"),
        ("assert done.wait(0.1)", "assert done.wait()"),
        ("time.sleep(0.1)\nassert done", "worker.join()\nassert done"),
        ("assert_allclose(a, b, atol=1e-3)", "assert_allclose(a, b, atol=1e-6)"),
    ],
)
def test_removing_the_noise_is_not_loosening(before, after):
    assert not changes(before, after)


def test_rust_and_go_are_read_as_text():
    rust = "#[test]\nfn test_it() {{ assert!((a - b).abs() < {}); }}"
    assert "from 0.0001 to 0.1" in changes(rust.format("1e-4"), rust.format("0.1"), "it.rs")
    go = 'func test_it(t *testing.T) {{ {}if bad() {{ t.Fatal("bad") }} }}'
    assert "a skip" in changes(go.format(""), go.format("t.Skip(); "), "it_test.go")
