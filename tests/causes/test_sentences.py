"""What findings say follows from their evidence."""

import json
import re
import sys
from contextlib import closing, contextmanager

from flakebot.causes.inquiry import Inquiry
from flakebot.causes.registry import explain
from flakebot.model.profile import Profile
from flakebot.model.trial import Condition, Isolation, Tally
from flakebot.soak.bench import Bench
from flakebot.soak.lab import Lab
from flakebot.triage.repro import find_repro
from tests.cases.case import TEST
from tests.support.projects import Project
from tests.support.trials import checkout_of


def triage(project, env=None):
    options = "--base", "HEAD~1", "--json", "--seed", 1, "--budget", 120
    return project.flakebot("triage", TEST, *options, env=env).result


def numbers(result):
    return set(re.findall(r"\b\d{5,}\b", json.dumps(result["findings"])))


def test_a_librarys_generator_is_named_with_a_seed_that_a_person_can_set(tmp_path):
    (tmp_path / "dice.py").write_text("import random\nshared = random.Random()\n")
    test = """
        import random, dice
        UNUSED = random.random()
        def test_it():
            random.random()
            dice.shared.random()
            assert dice.shared.randrange(4)
    """
    project = Project(tmp_path / "project", {"test_it.py": test}, {"NOTES": "changed"})
    result = triage(project, {"PYTHONPATH": str(tmp_path)})
    [finding] = result["findings"]
    assert re.findall(r"test_it.py:\d", json.dumps(finding)) == ["test_it.py:6"]
    call = re.search(r"It fails with `(dice.shared.seed\((\d+)\))` before the test", finding["summary"])
    assert numbers(result) == {call[2]}
    assert call[1] in result["repro"]
    project.write({"conftest.py": f"import dice\n{call[1]}\n"})
    assert "1 failed" in project.sh(f"PYTHONPATH={tmp_path} python -m pytest").out


def test_an_earlier_tests_draw_is_not_blamed_and_entropy_has_no_seed_to_name(tmp_path):
    test = """
        import os, random
        STATE = []
        def test_earlier():
            STATE.append(random.random())
        def test_it():
            assert not STATE or os.urandom(1)[0] > 128
    """
    result = triage(Project(tmp_path, {"test_it.py": test}, {"NOTES": "changed"}))
    assert result["causes"] == ["test-order", "unseeded-rng"]
    assert re.findall(r"test_it.py:\d", json.dumps(result["findings"])) == ["test_it.py:6"]
    assert not numbers(result)


@contextmanager
def inquiry_into(folder, test):
    """Without the comparison of commits, which would take most of the time."""
    checkout = checkout_of(folder, {"test_it.py": test}, python=sys.executable)
    with closing(Lab(checkout, None, Profile(seed=1))) as lab:
        bench, forked = Bench(lab, TEST, 300), Condition(Isolation.FORK)
        trials = bench.run(forked, 40)
        failing = [trial for trial in trials if trial.failure]
        passed = next((trial for trial in trials if not trial.failure), None)
        tally = Tally(len(failing), len(trials))
        yield Inquiry(bench, failing[0].failure.signature, failing[0], passed, forked, forked, tally)


def test_a_generator_that_no_seed_reaches_is_not_ruled_out(tmp_path):
    test = """
        def test_it():
            with open("/dev/urandom", "rb", 0) as source:
                assert source.read(1)[0] > 128
    """
    with inquiry_into(tmp_path, test) as inquiry:
        explain(inquiry)
    assert not [line for line in inquiry.ruled_out if "unseeded-rng" in line or "/" not in line]


def test_an_error_in_a_cause_rules_nothing_out(tmp_path):
    def broken(inquiry):
        raise KeyError("site")

    with inquiry_into(tmp_path, "def test_it(): assert 0") as inquiry:
        explain(inquiry, [("reading", broken)])
    assert not inquiry.ruled_out
    assert "KeyError" in inquiry.notes[0]


def test_a_crash_that_follows_a_seed_has_a_repro_that_sets_it(tmp_path):
    test = """
        import os, random
        def test_it():
            if random.random() < 0.5:
                os._exit(3)
    """
    with inquiry_into(tmp_path, test) as inquiry:
        explain(inquiry)
        assert not re.search(r"\d{5}", str(inquiry.findings))
        repro = find_repro(inquiry)
    [call] = re.findall(r"random.seed\(\d+\)", inquiry.findings[0].summary)
    assert call in repro.command
