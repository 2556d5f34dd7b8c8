"""Changes that add or remove an xfail."""

import pytest

from tests.support.projects import Project

FAILS = "def test_it():\n    assert 1 == 2\n"
MARKED = "import pytest\npytestmark = pytest.mark.xfail(strict={})\n" + FAILS


@pytest.mark.parametrize(
    ("command", "base", "head", "verdict", "status"),
    [
        ("triage", MARKED.format(False), FAILS, "inconclusive", 1),
        ("triage", "", MARKED.format(False), "broken", 0),
        ("verify", FAILS, MARKED.format(True), "unproven", 1),
    ],
    ids=["removed", "on a new test", "strict, as a fix"],
)
def test_only_what_turns_ci_red_is_the_changes_doing(tmp_path, command, base, head, verdict, status):
    project = Project(tmp_path, {"test_it.py": base}, {"test_it.py": head})
    options = "--base", "HEAD~1", "--seed", 1, "--jobs", 1, "--json"
    ran = project.flakebot(command, "test_it.py::test_it", *options, few_trials=True)
    assert (ran.result["verdict"], ran.status) == (verdict, status)
