import pytest

from flakebot.model.condition import Condition, InOrder
from flakebot.model.interventions import WholeSuite
from flakebot.model.second_run import SecondRun
from flakebot.model.trial import Isolation, Outcome

FORK = Condition(Isolation.FORK)
FILES = {
    "pytest.ini": "[pytest]\naddopts = --doctest-modules\n",
    "test_it.py": '''
    """
    >>> SEEN is not None
    True
    """
    import os, unittest, uuid, pytest

    SEEN = []

    @pytest.fixture(scope="module")
    def wide():
        return []

    @pytest.fixture
    def narrow():
        return []

    def test_global():
        SEEN.append(1)
        assert len(SEEN) == 1

    def test_wide_fixture(wide):
        wide.append(1)
        assert len(wide) == 1

    def test_folder():
        os.mkdir("out")

    def test_sound(narrow, tmp_path):
        narrow.append(1)
        os.mkdir(tmp_path / "out")
        os.mkdir(uuid.uuid4().hex)
        assert len(narrow) == 1

    class TestPlain:
        def test_self(self):
            assert not hasattr(self, "ran")
            self.ran = True

    class TestCase(unittest.TestCase):
        test_self = TestPlain.test_self
    ''',
}


@pytest.fixture(scope="module")
def made(project):
    return project(FILES)


def test_a_second_run_fails_only_the_tests_that_leave_something(made):
    suite = WholeSuite({1: tuple(made.runner.tests([]))})
    trial = made.trial("", FORK.plus(InOrder(scope=(".",)), suite, SecondRun()))
    results = {test.partition("::")[2]: result for test, result in trial.parts}
    assert len(results) == 7
    assert {result.seen["second_run"] for result in results.values()} == {"passed"}
    failed = {name for name, result in results.items() if result.failure}
    assert failed == {"test_global", "test_wide_fixture", "test_folder"}


@pytest.mark.parametrize(
    ("name", "outcome"),
    [("test_global", Outcome.PASSED), ("test_sound", Outcome.PASSED), ("test_folder", Outcome.FAILED)],
)
def test_a_new_process_has_only_the_files_of_the_first_run(made, name, outcome):
    before = set(made.tree.iterdir())
    trial = made.trial(f"test_it.py::{name}", FORK.plus(SecondRun(new_process=True)))
    assert (trial.seen["second_run"], trial.outcome) == ("passed", outcome)
    assert {path.name for path in set(made.tree.iterdir()) - before} <= {"__pycache__", ".pytest_cache"}
