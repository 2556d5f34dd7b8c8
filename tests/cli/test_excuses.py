"""Real faults that look innocent, and innocent changes beside them, with a real pytest."""

import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.projects import Project

TEST = "tests/test_z.py::test_it"
FLAKY = """
    import random, app

    def test_it():
        assert random.random() >= app.NOISE
"""
APP = "NOISE = 0.1\n\ndef calibrate():\n    {}\n"
SUITE = {
    "conftest.py": "",
    "app.py": APP.format("pass"),
    "tests/test_a.py": "import app\n\ndef test_calibrates():\n    app.calibrate()\n",
    "tests/test_z.py": FLAKY,
}


def triage(project, *args, env=None):
    options = "--base", "HEAD~1", "--seed", 1, "--budget", 300, "--jobs", 1, "--json"
    return project.flakebot("triage", *args, *options, env=env, few_trials=True)


def ci_log(project, *options, env=""):
    log = project.folder.with_name("ci.log")
    project.sh(f"{env} {sys.executable} -m pytest -p no:cacheprovider {' '.join(options)} > {log}")
    return log


def requirements(result):
    return [gap["requirement"] for gap in result["gaps"]]


def test_a_flake_is_compared_in_cis_order_though_it_flakes_alone(tmp_path):
    usually_later = {"tests/test_a.py": "", "tests/test_zz.py": SUITE["tests/test_a.py"]}
    project = Project(
        tmp_path / "p", SUITE | usually_later, {"app.py": APP.format("global NOISE; NOISE = 1")}
    )
    result = triage(project, "--junit", ci_log(project, "-v tests/test_zz.py tests/test_z.py")).result
    assert (result["verdict"], result["causes"]) == ("regression", ["test-order"])


def test_a_harmless_change_to_code_that_runs_is_excused_after_trials_in_order(tmp_path):
    ran = triage(Project(tmp_path, SUITE, {"app.py": APP.format("return None")}), TEST)
    assert (ran.status, ran.result["verdict"]) == (0, "flake")


def test_a_flake_that_stopped_the_suite_blocks(tmp_path):
    later = {"tests/test_zz.py": "def test_later():\n    pass\n"}
    failing = {"app.py": "import os\nNOISE = float(os.environ.get('NOISE', 0.3))\ncalibrate = int\n"}
    project = Project(tmp_path / "p", SUITE | later | failing, {"NOTES": "a"})
    ran = triage(project, "--junit", ci_log(project, "-x", env="NOISE=1"))
    assert (ran.status, ran.result["verdict"], requirements(ran.result)) == (1, "flake", ["nothing-untested"])


@pytest.mark.parametrize(("in_ci", "verdict"), [("SERVICE=up", "inconclusive"), ("", "broken")])
def test_a_failure_for_want_of_a_service_does_not_stand_for_cis(tmp_path, in_ci, verdict):
    view = "import os\n\ndef health():\n    return {} if os.environ.get('SERVICE') else 503\n"
    test = "from app import health\n\ndef test_it():\n    assert health() == 200\n"
    base = {"conftest.py": "", "app.py": view.format(200), "tests/test_z.py": test}
    project = Project(tmp_path / "p", base, {"app.py": view.format(500)})
    result = triage(project, "--junit", ci_log(project, env=in_ci)).result
    assert (result["verdict"], requirements(result)) == (verdict, ["same-failure"] * bool(in_ci))


def test_cis_options_reach_the_trials_and_the_repro(tmp_path):
    test = "import app\n\ndef test_it():\n    app.calibrate()\n"
    warns = {"app.py": APP.format("import warnings; warnings.warn('old', DeprecationWarning)")}
    project = Project(tmp_path / "p", SUITE | {"tests/test_a.py": "", "tests/test_z.py": test}, warns)
    log = ci_log(project, "-W error")
    log.write_text("+ pytest -W error\n" + log.read_text())
    result = triage(project, "--junit", log).result
    assert result["verdict"] == "regression"
    assert "DeprecationWarning" in project.sh(result["repro"]).out


def test_a_test_that_is_often_skipped_is_not_new(tmp_path):
    test = FLAKY.replace(
        "    assert", "    random.random() < 0.3 or __import__('pytest').skip()\n        assert"
    )
    result = triage(Project(tmp_path, SUITE | {"tests/test_z.py": test}, {"NOTES": "a"}), TEST).result
    assert result["verdict"] == "flake" and result["base"] is not None


def test_a_failure_that_only_our_imports_ahead_make_is_not_counted(tmp_path):
    test = "import sys\n\ndef test_it():\n    assert 'wave' not in sys.modules\n    import wave\n"
    project = Project(tmp_path, {"tests/test_z.py": test})
    ran = project.flakebot("soak", TEST, "--runs", 20, "--isolation", "fork", "--json")
    assert ran.result["head"] == {"runs": 20, "failures": 0}


@pytest.mark.parametrize(("env", "spins"), [({}, "3000"), ({"OMP_WAIT_POLICY": "ACTIVE"}, None)])
def test_openmp_spins_briefly_unless_the_user_has_chosen(tmp_path, env, spins):
    test = f"import os\ndef test_it():\n    assert os.environ.get('GOMP_SPINCOUNT') == {spins!r}\n"
    ran = Project(tmp_path, {"tests/test_z.py": test}).flakebot("soak", TEST, "--runs", 1, "--json", env=env)
    assert ran.result["head"] == {"runs": 1, "failures": 0}


def test_a_change_that_keeps_conftest_from_loading_is_blamed_from_the_log(tmp_path):
    files = {
        "calc.py": "",
        "tests/conftest.py": "import calc\n",
        "tests/test_it.py": "def test_it():\n    pass\n",
    }
    project = Project(tmp_path / "project", files, {"calc.py": "import gone\n"})
    project.sh(f"python -m pytest > {tmp_path}/ci.log 2>&1")
    result = project.flakebot("triage", "--base", "HEAD~1", "--junit", tmp_path / "ci.log", "--json").result
    assert (result["test"], result["verdict"]) == ("tests/conftest.py", "regression")


def test_a_file_that_imports_only_on_other_days_has_its_cause_named_and_still_blocks(tmp_path):
    yesterday = datetime.now(UTC) - timedelta(days=1)
    expired = (
        f"import time\nassert time.time() < {yesterday.timestamp():.0f}, 'expired'\ndef test_it(): pass\n"
    )
    project = Project(tmp_path, {"tests/test_z.py": expired}, {"NOTES": "a"})
    result = triage(project, TEST).result
    assert (result["verdict"], result["causes"], result["blocks"]) == ("broken", ["clock"], True)
    assert "expired" in project.sh(result["repro"]).out

    project.commit({"tests/test_z.py": expired.replace("'expired'", "'a new fault'")})
    assert triage(project, TEST).result["verdict"] == "error"


def test_a_plugin_that_breaks_pytests_start_is_named(tmp_path):
    files = {"tests/test_z.py": "def test_it(): pass", "pytest.ini": "[pytest]\naddopts = -p odd"}
    ran = triage(Project(tmp_path, files | {"odd.py": "raise OSError('no licence')"}, {"NOTES": "a"}), TEST)
    assert ran.status == 2 and "no licence" in ran.err
