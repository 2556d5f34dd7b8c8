"""`flakebot bisect` on real histories. The search's own decisions are tested on simulated ones."""

import pytest

import flakebot
from tests.cases.case import TEST
from tests.support.programs import need
from tests.support.projects import Project

DRAWS = "import random\nfrom app import RATE\n\ndef test_it():\n    assert random.random() >= RATE\n"
OPTIONS = ("--jobs", 1, "--seed", 1, "--budget", 350)


def rate(share):
    return {"app.py": f"RATE = {share}\n"}


def head(project, ref="HEAD"):
    return project.git("rev-parse", ref).strip()


def test_a_merge_is_followed_past_a_commit_that_does_not_import(tmp_path):
    project = Project(tmp_path / "project", {"test_it.py": DRAWS, **rate(0)})
    project.git("checkout", "-qb", "topic")
    project.commit({"app.py": "RATE = \n"})
    project.commit(rate("0.0"))
    project.write(rate(0.5))
    project.git("commit", "-qam", "<b>Tune</b> it for @someone")
    project.git("checkout", "-q", "main")
    project.commit({"NOTES": "a"})
    project.git("merge", "-q", "topic", "-m", "Merge")
    before = {path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()}

    ran = project.flakebot("bisect", TEST, *OPTIONS, "--json", "--html", tmp_path / "page.html")

    assert (ran.status, ran.result["first_bad"]) == (0, head(project, "topic"))
    assert ran.result["bisection"]["merge"]["commit"] == head(project)
    assert ran.result["base"]["failures"] == 0 < ran.result["head"]["failures"]
    assert "&lt;b&gt;Tune" in (tmp_path / "page.html").read_text()
    assert before == {path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()}


def test_a_renamed_test_blames_nobody_and_a_shallow_clone_says_what_it_lacks(tmp_path):
    project = Project(tmp_path / "project", {"test_old.py": DRAWS, **rate(0.5)})
    project.commit({"test_old.py": None, "test_it.py": DRAWS})
    project.commit({})
    ran = project.flakebot("bisect", TEST, *OPTIONS)
    assert ran.status == 0 and "No commit is to blame" in ran.out and "first has this name" in ran.out

    project.git("clone", "-q", "--depth=2", project.folder.as_uri(), str(tmp_path / "clone"))
    result = flakebot.bisect(TEST, folder=tmp_path / "clone", jobs=1, seed=1)
    assert result.bisection.onset == "out-of-reach" and "git fetch --unshallow" in result.reason


def test_uncommitted_changes_can_be_the_answer_in_go(tmp_path):
    need("go")
    test = 'package a\nimport "testing"\nfunc TestIt(t *testing.T) { if Broken { t.Fatal("no") } }\n'
    files = {"go.mod": "module a\ngo 1.20\n", "a_test.go": test, "a.go": "package a\nconst Broken = false\n"}
    project = Project(tmp_path / "project", files)
    project.write({"a.go": "package a\nconst Broken = true\n"})
    result = project.flakebot("bisect", "TestIt", *OPTIONS, "--json").result
    assert (result["bisection"]["onset"], result["first_bad"]) == ("uncommitted", None)


@pytest.mark.parametrize(
    ("commits", "good", "said"),
    [
        (2, "nowhere", "--good nowhere: there is no such"),
        (2, "HEAD", "earlier"),
        (1, None, "only one commit"),
    ],
)
def test_a_history_with_nothing_to_search_is_refused(tmp_path, commits, good, said):
    project = Project(tmp_path / "project", *[{"test_it.py": DRAWS}] * commits)
    with pytest.raises(flakebot.UserError, match=said):
        flakebot.bisect(TEST, good=good, folder=project.folder)
