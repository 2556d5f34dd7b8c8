import json
import subprocess
import sys
import threading
from dataclasses import replace

import pytest
from pydantic import TypeAdapter

from flakebot.diverge.diverge import ONE_THREAD, DivergeOptions, diverge, removes
from flakebot.diverge.first_operation import first_difference, in_words
from flakebot.diverge.results import Divergence
from flakebot.executors.local import LocalExecutor
from flakebot.model.condition import Condition
from flakebot.model.errors import CannotRun
from flakebot.model.profile import Profile
from flakebot.model.trial import Isolation, Tally
from flakebot.render.divergence.markdown import to_markdown
from flakebot.trials.trials import Trials
from tests.support.repository import Repository
from tests.support.trials import checkout_of

TEST = "test_model.py::test_it"
BUDGET = 600
MODEL = """
import os, pathlib, random

def runs():
    counter = pathlib.Path({counter!r})
    with counter.open("a") as file:
        file.write(".")
    return len(counter.read_text())

def threaded():
    return os.environ.get("OMP_NUM_THREADS") != "1"

def draw():
    return [random.random()]

def total():
    return [1.0 + {noise}]

def scale(values):
    return [value * {factor} for value in values]
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The noise follows a count of runs that is kept outside the tree, so that these tests are repeatable."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def files(noise="0", factor=2):
        return {
            "model.py": MODEL.format(counter=str(tmp_path / "runs"), noise=noise, factor=factor),
            "test_model.py": "from model import *\ndef test_it():\n    draw()\n    assert scale(total())\n",
        }

    def make(side="head", **settings):
        return checkout_of(tmp_path / side, files(**settings), python=sys.executable)

    make.files = files
    return make


def test_a_deterministic_test_has_no_difference(project):
    result = diverge(project(), None, "test_model.py", BUDGET, DivergeOptions(pairs=4))
    assert (result.test, result.first, result.pairs, result.comparison.compared) == (
        TEST,
        None,
        Tally(0, 4),
        3,
    )


def test_a_rare_difference_is_found_and_one_thread_removes_it(project):
    head = project(noise="2**-52 * (threaded() and (n := runs()) > 5 and n % 2 == 0)")
    result = diverge(head, None, TEST, BUDGET)
    assert (result.first.place.name, result.first.gap.ulps) == ("model.total", 1)
    assert (result.first.place.source, result.pairs.passes) == ("model.py:16", 2)
    assert [(remedy.label, remedy.removes) for remedy in result.remedies] == [(ONE_THREAD, True)]
    adapter = TypeAdapter(Divergence)
    assert adapter.validate_json(adapter.dump_json(result)) == result
    assert not list(head.scratch.glob("trace*"))

    place = replace(result.first.place, name="`@owner <!-- x --> |\n# y")
    comparison = replace(result.comparison, first=replace(result.first, place=place))
    markdown = to_markdown(replace(result, comparison=comparison))
    assert "<!--" not in markdown
    assert "`'@owner" in markdown
    assert "\n# y" not in markdown


def test_noise_does_not_hide_a_change(project):
    noise = "2**-52 * threaded() * runs()"
    result = diverge(project(noise=noise, factor=3), project("base", noise=noise), TEST, BUDGET)
    assert (result.first.place.name, result.first.gap.max_abs) == ("model.scale", 1.0)
    assert "differs from itself, first at `model.total`" in result.notes[0]


def test_the_sizes_of_a_large_array_are_exact(tmp_path):
    code = "import numpy\ndef big():\n    x = numpy.ones(2_000_000)\n    x[5:7] += {}\n    return x\n"
    code += "def test_it():\n    big()\n"
    head, base = (
        checkout_of(tmp_path / side, {"test_model.py": code.format(bump)}, python=sys.executable)
        for side, bump in (("head", 0.5), ("base", 0))
    )
    gap = diverge(head, base, TEST, BUDGET).first.gap
    assert (gap.exact, gap.max_abs) == (True, 0.5)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def test_it(): pass", "nothing to compare"),
        ("import pytest\ndef test_it(): pytest.skip('no GPU')", "no GPU"),
        ("def test_its(): pass", "did you mean"),
    ],
)
def test_what_cannot_be_traced_is_an_error(tmp_path, code, message):
    with pytest.raises(CannotRun, match=message):
        diverge(checkout_of(tmp_path, {"test_model.py": code}, python=sys.executable), None, TEST, BUDGET)


def test_an_interrupt_returns_what_is_known(project):
    stop = threading.Event()
    result = diverge(
        project(), None, TEST, BUDGET, stop=stop, watch=lambda now: now.head.runs == 2 and stop.set()
    )
    assert (result.interrupted, result.pairs) == (True, Tally(0, 2))


def test_a_remedy_needs_evidence():
    assert removes(Tally(5, 5), Tally(0, 5)) is True
    assert removes(Tally(1, 50), Tally(0, 50)) is None
    assert removes(Tally(50, 50), Tally(1, 50)) is False


def test_a_triage_can_name_the_first_difference(project):
    source = LocalExecutor(project(noise="2**-52 * runs()"), None, Profile(jobs=1))
    try:
        seeds = source.dice.seeds(1, Isolation.FORK)[0]
        first = first_difference(Trials(source, TEST, BUDGET), Condition(Isolation.FORK), seeds, BUDGET)
    finally:
        source.close()
    assert "`model.total`, at `model.py:16` (forward, step 0), by 2.2e-16" in in_words(first)


def test_the_command_compares_uncommitted_changes_with_base(project, tmp_path):
    repository = Repository(tmp_path / "repository")
    repository.commit(project.files())
    (repository.folder / "model.py").write_text(project.files(factor=2.5)["model.py"])
    command = [
        sys.executable,
        "-m",
        "flakebot",
        "diverge",
        TEST,
        "--base",
        "main",
        "--python",
        sys.executable,
    ]
    done = subprocess.run([*command, "--json"], cwd=repository.folder, capture_output=True, text=True)
    first = json.loads(done.stdout)["results"][0]["first"]
    expected = {
        "name": "model.scale",
        "phase": "forward",
        "step": 0,
        "rank": 0,
        "max_abs": 0.5,
        "max_rel": 0.2,
    }
    assert (done.returncode, {key: first[key] for key in expected}) == (1, expected)
    assert repository.git("status", "--short") == "M model.py"


def test_cleaning_up_follows_no_link_that_the_test_left(project, tmp_path):
    head, kept = project(), tmp_path / "outside" / "-2"
    kept.mkdir(parents=True)
    for name in ("traces", "trace--2"):
        (head.scratch / name).symlink_to(kept.parent)
    diverge(head, None, TEST, BUDGET, DivergeOptions(pairs=1))
    assert list(kept.parent.iterdir()) == [kept]
