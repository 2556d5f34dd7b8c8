"""Many tests share their imports, and one investigation of a change, without sharing their answers."""

import json

from tests.support.projects import Project

IMPORTED = "open({notes!r}, 'a').write('.')\n"


def results(ran):
    assert ran.out, ran.err
    return {result["test"].partition("::")[2]: result for result in json.loads(ran.out)["results"]}


def test_a_soak_of_many_tests_imports_them_a_few_times(tmp_path):
    source = IMPORTED.format(notes=str(tmp_path / "notes")) + (
        "import pytest\n@pytest.mark.parametrize('n', range(5))\ndef test_it(n): pass\n"
    )
    project = Project(tmp_path / "project", {"test_a.py": source, "test_b.py": "def test_b(): pass\n"})
    ran = project.flakebot("soak", ".", "--runs", 21, "--jobs", 2)
    assert ran.status == 0 and "6 tests never failed" in ran.out and ran.out.count("0/21 ") == 6
    assert len((tmp_path / "notes").read_text()) == 5


def test_sharing_neither_makes_nor_hides_a_failure(tmp_path):
    source = """
    import functools, random

    STATE, SEEN = {}, []
    draw = functools.cache(lambda: random.random())

    def test_pollutes(): STATE["dirty"] = True
    def test_victim(): assert not STATE
    def test_brittle(): assert STATE
    def test_cached(): assert draw() < 0.8

    def test_leaves_state():
        SEEN.append(1)
        assert len(SEEN) == 1
    """
    project = Project(tmp_path / "project", {"test_it.py": source})
    found = results(project.flakebot("soak", "test_it.py", "--runs", 100, "--jobs", 2, "--seed", 1, "--json"))
    assert all(result["head"]["runs"] == 100 for result in found.values())
    failures = {name: result["head"]["failures"] for name, result in found.items()}
    assert 6 <= failures.pop("test_cached") <= 38
    assert failures == {"test_pollutes": 0, "test_victim": 0, "test_brittle": 100, "test_leaves_state": 0}


def test_a_seed_fixes_a_count_whatever_the_jobs_and_even_if_batches_cache_a_draw(tmp_path):
    source = """
    import functools, random
    draw = functools.cache(random.random)
    def test_it(): assert draw() < 0.5
    """
    project = Project(tmp_path / "project", {"test_it.py": source})
    soak = "soak", "test_it.py::test_it", "--runs", 60, "--seed", 1, "--json"
    one, two = (results(project.flakebot(*soak, "--jobs", jobs))["test_it"] for jobs in (1, 2))
    assert one["head"] == two["head"] and 15 < one["head"]["failures"] < 45


def test_what_forks_leave_in_their_services_does_not_excuse_a_regression(tmp_path):
    source = f"""
    import os, pathlib
    from app import WORKS

    def test_it():
        database = pathlib.Path({str(tmp_path)!r}, str(os.getsid(0)))
        new = not database.exists()
        os.system(f"touch {{database}}")
        assert new and WORKS
    """
    base = {"test_it.py": source, "app.py": "WORKS = True"}
    project = Project(tmp_path / "project", base, {"app.py": "WORKS = False"})
    ran = project.flakebot(
        "triage", "test_it.py", "--base", "HEAD~1", "--budget", 300, "--json", few_trials=True
    )
    result = results(ran)["test_it"]
    assert (result["verdict"], result["base"]["failures"]) == ("regression", 0)


def test_one_change_that_breaks_many_tests_gets_one_investigation(tmp_path):
    tests = """
    import random
    from app import double, half

    def test_one(): assert double(1) == 2
    def test_two(): assert double(2) == 4
    def test_half(): assert half(4) == 2
    def test_flaky(): assert random.random() < 0.5
    """
    base = {"test_it.py": tests, "app.py": "def double(n): return 2 * n\ndef half(n): return n // 2\n"}
    head = {"app.py": "def double(n): return 2 * m\ndef half(n): return n // 3\n"}
    project = Project(tmp_path / "project", base, head)
    options = "--base", "HEAD~1", "--jobs", 1, "--seed", 1, "--budget", 180, "--json"
    ran = project.flakebot("triage", "test_it.py", *options, few_trials=True)
    found = results(ran)

    assert [result["verdict"] for result in found.values()] == ["regression"] * 3 + ["flake"]
    leader = "test_it.py::test_one"
    assert [result["together_with"] for result in found.values()] == [None, leader, leader, None]
    assert found["test_two"]["repro"] == found["test_one"]["repro"]
    assert "assert 1 == 2" in project.sh(found["test_half"]["repro"]).out
    assert f"{leader}: the change is at fault (it failed 8/8 with the change and 0/8 without)" in ran.err
