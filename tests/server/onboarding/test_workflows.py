import json
import tomllib
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from flakebot.ci.environments import environment_of
from flakebot.ci.workflows import read_workflow
from flakebot.model.errors import UserError
from flakebot.server.onboarding.schema import schema_text
from flakebot.server.onboarding.starter import starter
from flakebot.server.onboarding.uploads import upload_advice
from flakebot.settings.project import parse_project

MATRIX = """\
on: push
jobs:
  lint:
    runs-on: ubuntu-latest
    steps: [{run: pip install ruff pytest && ruff check}]
  test:
    runs-on: ${{ matrix.os }}
    strategy:
      matrix:
        python: [3.9, "3.10"]
        os: [ubuntu-latest, windows-latest]
        exclude: [{python: 3.9, os: windows-latest}]
        include: [{python: "3.10", os: ubuntu-latest, cover: true}]
    defaults: {run: {working-directory: ./lib}}
    steps:
      - uses: actions/setup-python@v5
        with: {python-version: "${{ matrix.python }}"}
      - run: |
          python -m pytest \\
            -x
"""


def settings_for(workflow, forge="github"):
    text = starter(read_workflow(workflow.encode(), "ci.yml", forge), lambda _: ["make"])
    return parse_project(text.encode())


def one_job(**job):
    return json.dumps({"jobs": {"test": {"steps": [{"run": "pytest"}], **job}}}, ensure_ascii=False)


def test_each_linux_job_of_a_matrix_gets_an_environment():
    project = settings_for(MATRIX)
    found = {
        job: (name := environment_of(project, job)) and project.environments[name].python
        for job in (
            "test (3.9, ubuntu-latest)",
            "test (3.10, ubuntu-latest)",
            "test (3.10, ubuntu-latest, true)",
            "test (3.10, windows-latest)",
            "lint",
        )
    }
    assert list(found.values()) == ["python3.9", "python3.10", "python3.10", None, None]
    assert {(each.runner, each.root) for each in project.environments.values()} == {("pytest", "lib")}


def test_the_names_are_those_that_gitea_gives_its_jobs(gitea_world):
    workflow = MATRIX.replace("${{ matrix.os }}", "ubuntu-latest").replace("3.9", "2.0")
    sha = gitea_world.commit({".gitea/workflows/ci.yml": workflow})
    repo = gitea_world.forge().repo(gitea_world.repo)
    jobs = repo.jobs(repo.run(gitea_world.take_job(sha).run_id))
    written = [each.jobs for each in settings_for(workflow, "gitea").environments.values()]
    assert sorted(written) == sorted((job.name,) for job in jobs if job.name != "lint")


@pytest.mark.parametrize(
    ("command", "runner"),
    [
        ("uv run pytest -q", "pytest"),
        ("pip install -e . && coverage run -m pytest", "pytest"),
        ("cargo +nightly nextest run", "cargo"),
        ("go test -race ./...", "go"),
        ("ctest --test-dir build", "command"),
        ("tox -e py", None),
        ("make test", None),
    ],
)
def test_the_runner_is_known_from_the_command(command, runner):
    (job,) = read_workflow(one_job(steps=[{"run": command}]).encode(), "ci.yml", "github")
    assert job.runner == runner


@pytest.mark.parametrize("command", ["pip install pytest tox", "echo pytest", "cat pytest.ini", "go vet"])
def test_a_mention_of_a_runner_is_no_test_job(command):
    assert not read_workflow(one_job(steps=[{"run": command}]).encode(), "ci.yml", "github")


@pytest.mark.parametrize(
    "matrix", ["${{ fromJSON(needs.a.outputs.b) }}", dict.fromkeys("abcdefgh", [1] * 99)]
)
def test_a_matrix_that_cannot_be_known_is_left_unmapped(matrix):
    assert not settings_for(one_job(strategy={"matrix": matrix})).environments


@given(st.text(st.characters(categories=("L", "N", "P", "S", "Zs"), exclude_characters="$"), min_size=1))
def test_any_job_name_makes_a_sound_file_that_covers_it(name):
    name = f"a{name}z"
    assert environment_of(settings_for(one_job(name=name)), name)


KEYS = st.sampled_from(
    ["name", "strategy", "matrix", "include", "exclude", "runs-on", "defaults", "run", "a"]
)
SHAPES = st.recursive(
    st.just("x"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, SHAPES, max_size=3), SHAPES)
def test_a_workflow_of_any_shape_is_read(job, matrix):
    assert (
        len(read_workflow(one_job(**job | {"strategy": {"matrix": matrix}}).encode(), "ci.yml", "gitea")) == 1
    )


def test_a_file_saved_on_windows_reads_alike():
    saved = MATRIX.replace("\n", "\r\n").encode("utf-8-sig")
    assert read_workflow(saved, "ci.yml", "github") == read_workflow(MATRIX.encode(), "ci.yml", "github")


@pytest.mark.parametrize("content", [b"jobs: [", b"\xff\x00\xff", b"- " * 5000, b"#" * 600_000], ids=range(4))
def test_a_broken_workflow_is_named(content):
    with pytest.raises(UserError, match=r"ci\.yml"):
        read_workflow(content, "ci.yml", "github")


@pytest.mark.parametrize("forge", ["github", "gitea"])
def test_the_advised_step_can_be_pasted_and_then_no_more_is_advised(forge):
    (job,) = read_workflow(MATRIX.encode(), "ci.yml", forge)
    advice, _, step = upload_advice(job, forge).partition("\n\n")
    assert "--junitxml" in advice
    (parsed,) = yaml.safe_load(step)
    assert parsed["with"]["name"] == "junit-test-${{ matrix.python }}-${{ matrix.os }}"
    assert parsed["with"]["path"] == "lib/junit.xml"
    (after,) = read_workflow((MATRIX + step).encode(), "ci.yml", forge)
    assert upload_advice(after, forge) is None
    if forge == "github":
        assert "Replace" in upload_advice(after, "gitea")


def test_the_committed_schema_is_current_and_judges_as_the_bot_does():
    committed = (Path(__file__).parents[3] / "config/flakebot.schema.json").read_text()
    assert committed == schema_text(), "run: flakebot init --schema > config/flakebot.schema.json"
    schema = jsonschema.Draft202012Validator(json.loads(committed))
    text = starter(read_workflow(MATRIX.encode(), "ci.yml", "github"), lambda _: ["make"])
    assert schema.is_valid(tomllib.loads(text))
    for wrong in ("[issues]\ndaily_caps = 1", "[profiles.a]\nruns = 0", "[environments.a]\nrunner = 'jest'"):
        assert not schema.is_valid(tomllib.loads(wrong))
