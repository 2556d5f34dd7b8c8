"""unittest's own runner, beyond the contract."""

import io
import sys
import venv
from dataclasses import replace

import pytest

from flakebot.model.condition import After, Condition
from flakebot.model.failure import BUILD
from flakebot.model.profile import Profile
from flakebot.model.trial import Isolation, Outcome
from flakebot.reports.sites import files_of
from flakebot.runners.protocol import Recipe
from flakebot.runners.pytest.runner import PytestRunner
from flakebot.runners.reading import parse_log, resolve
from flakebot.runners.registry import runner_of
from flakebot.runners.unittest.ids import as_typed
from flakebot.runners.unittest.runner import UnittestRunner
from tests.support.ci_job import ADD, SUBTRACT, Job
from tests.support.trials import Project, checkout_of

FILES = {
    "tests/test_kinds.py": """
        import doctest, random, sys, unittest
        events = []
        def setUpModule(): events.append("module")
        def double(x):
            '''
            >>> double(2)
            4
            '''
            return 2 * x
        def load_tests(loader, tests, pattern):
            tests.addTests(doctest.DocTestSuite(sys.modules[__name__]))
            return tests
        class Kinds(unittest.TestCase):
            @classmethod
            def setUpClass(cls): events.append("class")
            @classmethod
            def tearDownClass(cls): events.clear()
            def test_set_up_once(self): self.assertEqual(events, ["module", "class"])
            def test_draws(self): self.assertLess(random.random(), 0.5)
            def test_many_lines(self):
                self.assertEqual(
                    [1],
                    [{}["key"]],
                )
            def test_subtests(self):
                for n in range(3):
                    with self.subTest(n=n):
                        self.assertNotEqual(n, 1)
            def test_chained(self):
                try:
                    1 / 0
                except ZeroDivisionError as error:
                    raise ValueError("first\\nsecond") from error
            @unittest.expectedFailure
            def test_expected(self): self.fail()
            @unittest.expectedFailure
            def test_unexpected(self): pass
        class Unready(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                raise OSError("no server")
            def test_never(self): pass
    """,
    "tests/test_unloadable.py": "import absent_module\n",
}
KINDS = "tests/test_kinds.py::Kinds::test_"


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """It has no pytest."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return str(folder / "bin/python")


@pytest.fixture(scope="module")
def project(tmp_path_factory, bare_python):
    return Project(UnittestRunner, tmp_path_factory.mktemp("unittest"), FILES, python=bare_python)


@pytest.mark.parametrize("flags", ["", "-v", "-b --locals"])
def test_logs_and_trials_agree(project, bare_python, flags):
    output = project.shell(f"{bare_python} -m unittest discover -s tests {flags}").stdout
    report = resolve(parse_log(io.BytesIO(output.encode())), FILES, source=files_of(project.tree))
    logged = {case.test: case.failure.signature for case in report.failures if "draws" not in case.test}
    assert {test.rpartition("::")[2]: signature.kind for test, signature in logged.items()} == {
        "test_many_lines": "KeyError",
        "test_subtests": "AssertionError",
        "test_chained": "ValueError",
        "test_unexpected": "XPASS",
        "test_never": "OSError",
        "tests/test_unloadable.py": BUILD,
    }
    assert report.cut_short
    with project.worker() as trial:
        for test, signature in logged.items():
            assert trial(test, Condition(Isolation.FORK)).failure.signature == signature


def test_a_class_is_set_up_once_for_the_tests_that_share_it(project):
    after = Condition(Isolation.FORK).plus(After((KINDS + "expected",)))
    assert project.trial(KINDS + "set_up_once", after).outcome is Outcome.PASSED


def test_a_doctest_has_an_id_and_a_repro(project):
    [test] = [test for test in project.runner.tests(["tests/test_kinds.py"]) if "double" in test]
    assert project.trial(test).outcome is Outcome.PASSED
    assert "Ran 1 test" in project.shell(repro(project, Recipe(test, Condition()))).stdout


def test_a_repro_replays_a_trials_draws(project):
    trials = project.trials(KINDS + "draws", Condition(Isolation.BATCH), runs=8)
    by_outcome = {trial.outcome: trial for trial in trials}
    assert set(by_outcome) == {Outcome.PASSED, Outcome.FAILED}
    for trial in by_outcome.values():
        done = project.shell(repro(project, Recipe(KINDS + "draws", Condition(), trial.seeds, {"random"})))
        assert bool(done.returncode) == bool(trial.failure)
        assert not trial.failure or trial.failure.message in done.stdout


def test_neither_python_runner_takes_the_others_options(project):
    ours, theirs = ["--start-directory=tests", "--reverse"], ["-Werror", "-pno:randomly", "--timeout=5"]
    under_pytest = PytestRunner(project.checkout, Profile())
    assert project.runner.with_options(ours) and under_pytest.with_options(theirs)
    assert project.runner.with_options(theirs) == under_pytest.with_options(ours) == {}


def repro(project, recipe):
    return f"PATH={project.checkout.python.rpartition('/')[0]}:$PATH; {project.runner.repro(recipe)}"


@pytest.mark.parametrize(
    ("typed", "test"),
    [
        ("app.tests.Cart.test_add", "app/tests.py::Cart::test_add"),
        ("test_add (app.tests.Cart.test_add)", "app/tests.py::Cart::test_add"),
        ("test_add (app.tests.Cart)", "app/tests.py::Cart::test_add"),
        ("app.tests", "app/tests.py"),
        ("test_a.A", "tests/test_a.py::A"),
        ("app.absent", "app.absent"),
        ("app/tests.py::Cart", "app/tests.py::Cart"),
    ],
)
def test_dotted_names(typed, test):
    assert as_typed(typed, {"app/__init__.py", "app/tests.py", "tests/test_a.py"}.__contains__) == test


CASES = {"test_a.py": "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n"}
FUNCTIONS, MANAGE = {"test_a.py": "def test_a(): pass\n"}, {"manage.py": "import django\n"}


@pytest.mark.parametrize(
    ("files", "with_pytest", "without"),
    [
        (CASES, "pytest", "unittest"),
        (FUNCTIONS, "pytest", "pytest"),
        (CASES | MANAGE, "unittest", "unittest"),
        (FUNCTIONS | MANAGE, "pytest", "unittest"),
        (CASES | {"tests/settings.py": "INSTALLED_APPS = []"}, "unittest", "unittest"),
        (CASES | MANAGE | {"requirements-dev.txt": "pytest-django\n"}, "pytest", "pytest"),
    ],
)
def test_which_runner_a_project_gets(tmp_path, bare_python, files, with_pytest, without):
    checkout = checkout_of(tmp_path, files)
    found = [runner_of(replace(checkout, python=python)) for python in (sys.executable, bare_python)]
    assert found == [with_pytest, without]


def test_a_step_blocks_a_regression_beside_an_old_failure(tmp_path, bare_python):
    tests = """
        import unittest
        from calc import add
        class Calc(unittest.TestCase):
            def test_add(self): self.assertEqual(add(2, 3), 5)
            def test_a_known_fault(self): self.fail()
    """
    job = Job(tmp_path, {**ADD, "test_calc.py": tests}, SUBTRACT)
    step = job.run(bare_python, "-m", "unittest", "--failfast")
    assert (step.status, step.verdicts) == (1, {"test_a_known_fault": "broken", "test_add": "regression"})
