import random

import pytest
import yaml

from flakebot.ci.workflows import read_workflow
from flakebot.model.errors import UserError
from flakebot.server.onboarding.wrapping import wrap_test_steps
from tests.support.repository import Repository

ADDRESS = "tools/flakebot@v1"
BEFORE = """\
on: push  # Mine.
defaults:
  run:
    working-directory: lib
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - run: pip install pytest
      - name: Test
        run: pytest -x  # Quick.

      - run: echo done
"""
AFTER = BEFORE.replace(
    "run: pytest -x  # Quick.\n",
    f"uses: {ADDRESS}\n        with:\n          run: pytest -x  # Quick.\n          working-directory: lib\n",
)


def job(step, **more):
    return yaml.safe_dump({"jobs": {"test": {"steps": [step], **more}}})


def test_init_offers_the_change_first_and_makes_it_only_when_asked(flakebot, tmp_path, monkeypatch):
    repository = Repository(tmp_path / "project")
    repository.commit({".github/workflows/ci.yml": BEFORE})
    monkeypatch.chdir(repository.folder)
    workflow = repository.folder / ".github/workflows/ci.yml"
    settings = flakebot("init", "--print").stdout

    offered = flakebot("init").stdout
    assert offered.index("+        uses: OWNER/flakebot@REF") < offered.index("Wrote")
    for wrong in ("OWNER/flakebot@REF", "flakebot", "a/b@c\nd: e"):
        with pytest.raises(UserError, match="address"):
            flakebot("init", "--add-action", wrong)
    assert workflow.read_text() == BEFORE

    flakebot("init", "--add-action", ADDRESS)
    assert workflow.read_text() == AFTER
    assert "Nothing was changed" in flakebot("init", "--add-action", ADDRESS).stdout
    assert "uses: OWNER" not in flakebot("init").stdout
    assert flakebot("init", "--print").stdout == settings


@pytest.mark.parametrize(
    ("source", "why"),
    [
        (job({"run": "pytest", "shell": "bash -l {0}"}), "its shell"),
        (job({"run": "pytest"}, **{"runs-on": "windows-latest"}), "PowerShell"),
        (job({"run": "pytest\necho a=b >> $GITHUB_OUTPUT"}), "outputs"),
        ("jobs: {test: {steps: [{run: pytest}]}}", "braces"),
        ("x: &x pytest\njobs:\n  test:\n    steps:\n      - run: *x\n", "anchor"),
    ],
)
def test_a_step_that_would_behave_differently_is_left(source, why):
    wrapped = wrap_test_steps(source, "ci.yml", ADDRESS)
    assert wrapped.text == source
    assert why in wrapped.left[0]


def test_a_step_is_wrapped_however_it_is_laid_out():
    draw = random.Random(1)
    runs = ["run: pytest", "run: 'go test ./...'", "run: |\n  make\n\n  pytest", "run: >-\n  pytest\n  -x"]
    others = ["name: Test", "shell: bash", "working-directory: lib # Here.", "env:\n  A: b"]
    for _ in range(100):
        entries = [draw.choice(runs), *draw.sample(others, draw.randrange(5))]
        draw.shuffle(entries)
        step = "    - " + "\n".join(entries).replace("\n", "\n      ").replace("      \n", "\n") + "\n"
        source = f"jobs:\n  test:\n    steps:\n{step * draw.randint(1, 2)}"
        source = source.replace("\n", draw.choice(["\n", "\r\n"]))
        wrapped = wrap_test_steps(source, "ci.yml", ADDRESS)
        assert not wrapped.left, source
        assert all(each["uses"] == ADDRESS for each in yaml.safe_load(wrapped.text)["jobs"]["test"]["steps"])
        before, after = (read_workflow(text.encode(), "ci.yml", "github") for text in (source, wrapped.text))
        assert before == after
