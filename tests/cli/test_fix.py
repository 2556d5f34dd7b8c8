"""`flakebot fix`, and the parts of its proof, on real processes."""

from contextlib import closing

import pytest

from flakebot.causes.evidence import Evidence
from flakebot.executors.local import LocalExecutor
from flakebot.method.fix.faults import Fault
from flakebot.method.fix.prover import Prover, Rejected
from flakebot.model.condition import After, Condition
from flakebot.model.errors import UserError
from flakebot.model.patch import FileChange
from flakebot.model.result import Cause
from flakebot.model.trial import Isolation
from flakebot.trials.counts import Counts
from flakebot.trials.trials import Trials
from flakebot.workspaces.applying import apply
from flakebot.workspaces.local import LocalProject
from tests.support.projects import Project

TEST = "test_shop.py::test_it"
TESTS = """\
import shop

def test_it():
    assert shop.price(2) == 6

def test_sale():
    shop.RATE = 1
    assert shop.price(2) == 2

def test_gift():
    shop.RATE = 0
    assert not shop.price(2)
"""
FILES = {"shop.py": "RATE = 3\n\ndef price(n):\n    return n * RATE\n", "test_shop.py": TESTS}
QUICK = ("--jobs", 1, "--seed", 1, "--budget", 300)


def test_every_polluter_is_patched_and_the_files_are_written(tmp_path):
    project = Project(tmp_path / "project", FILES)
    ran = project.flakebot("fix", TEST, "--apply", "--json", *QUICK, few_trials=True)
    assert ran.status == 0 and ran.result["repair"]["applied"]
    assert ran.result["patch"].count('+    monkeypatch.setattr(shop, "RATE"') == 2
    assert "catches the same now" in ran.result["repair"]["proof"][-1]
    assert project.git("status", "--short") == " M test_shop.py\n"
    assert project.sh(f"python -m pytest test_shop.py::test_gift test_shop.py::test_sale {TEST}").status == 0


def test_a_regression_is_never_patched(tmp_path):
    project = Project(tmp_path / "project", FILES | {"test_shop.py": TESTS.partition("def test_sale")[0]})
    project.write({"test_shop.py": TESTS.replace("import shop", "import shop\nshop.RATE = 4")})
    ran = project.flakebot("fix", TEST, "--base", "HEAD", *QUICK, few_trials=True)
    assert ran.status == 1 and "No patch." in ran.out and "The change is at fault." in ran.out


def test_a_fault_in_the_code_is_not_seeded_away(tmp_path):
    code = "import random\n\ndef price(n):\n    return 6 // (random.randrange(5) > 0)\n"
    project = Project(
        tmp_path / "project", {"shop.py": code, "test_shop.py": TESTS.partition("def test_sale")[0]}
    )
    result = project.flakebot("fix", TEST, "--json", *QUICK, few_trials=True).result
    assert result["patch"] is None and "`ZeroDivisionError` at `shop.py:4" in result["repair"]["why_not"]


def test_each_part_of_the_proof_refuses_its_bad_patch(tmp_path):
    local = LocalProject.at(Project(tmp_path / "project", FILES).folder, [TEST], "default", None, None)
    profile = local.overridden(jobs=1, seed=1).profile
    with local.copies(None) as copies, closing(LocalExecutor(copies.head, None, profile)) as source:
        trials, after = (
            Trials(source, TEST, 600),
            Condition(Isolation.FORK).plus(After(("test_shop.py::test_sale",))),
        )
        counts = Counts.of(trials.run(after, 1))
        evidence = Evidence.of(trials, trials.budget, after, counts, counts.signatures()[0])
        prover = Prover(trials, [Fault(evidence, (Cause.TEST_ORDER,))])
        for old, new, why in (
            ("== 6", "== 3 * 2", "still fails"),
            ("assert shop.price(2) == 6", "import pytest; pytest.skip()", "no longer runs"),
            ("    shop.RATE = 1\n", "", "breaks `test_shop.py::test_sale`"),
            ("== 6", "> 0", "no longer notices when `n . RATE` becomes `n / RATE`"),
        ):
            with pytest.raises(Rejected, match=why):
                prover.prove([FileChange("test_shop.py", TESTS, TESTS.replace(old, new))])


def test_nothing_is_written_over_a_file_that_has_changed(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name)
    with pytest.raises(UserError, match="b changed while"):
        apply(tmp_path, [FileChange("a", "a", "new"), FileChange("b", "old", "new")])
    assert (tmp_path / "a").read_text() == "a"
