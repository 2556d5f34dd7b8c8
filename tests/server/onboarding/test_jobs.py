"""What is read from a job about its interpreter, its packages and its surroundings."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakebot.ci.environments import environment_named, environment_of, host_of
from flakebot.ci.workflows import read_workflow
from flakebot.model.job_host import JobHost, Service
from flakebot.server.onboarding.starter import not_run_here
from flakebot.settings.project import Environment, ProjectSettings
from tests.server.onboarding.test_workflows import one_job, settings_for

NAMED_BY_EXPRESSION = """\
jobs:
  tests:
    name: ${{ matrix.name || matrix.python }}
    runs-on: ${{ matrix.os || 'ubuntu-latest' }}
    strategy:
      matrix:
        include:
          - {python: '3.13'}
          - {python: '3.13t'}
          - {name: Windows, python: '3.13', os: windows-latest}
          - {name: PyPy, python: 'pypy-3.11', tox: pypy3.11}
          - {name: Arm, python: '3.9', os: ubuntu-24.04-arm}
    steps:
      - uses: actions/setup-python@v5
        with: {python-version: "${{ matrix.python }}"}
      - run: uv run --locked tox run -e ${{ matrix.tox || format('py{0}', matrix.python) }}
"""
WITH_SERVICES = """\
env: {LEVEL: workflow, DB: shop, PATH: /nowhere, UV_LOCKED: 1}
jobs:
  test:
    strategy: {matrix: {pg: ['16']}}
    container: {image: 'python:3.12', env: {INSIDE: yes}}
    env: {LEVEL: job, TOKEN: '${{ secrets.TOKEN }}', PYTHONPATH: '${{ github.workspace }}/src'}
    services:
      db:
        image: postgres:${{ matrix.pg }}
        env: {POSTGRES_PASSWORD: '${{ secrets.PG }}', POSTGRES_DB: '${{ env.DB }}'}
        ports: ['127.0.0.1:5433:5432', 8080/tcp, '70000:1']
        options: --health-cmd "pg_isready -q" --health-retries=5 --privileged -v /:/host
      off: {image: "${{ matrix.cache && 'redis' || '' }}"}
    steps:
      - run: pytest
        env: {URL: 'x:${{ secrets.PG }}@db:${{ job.services.db.ports[5432] }}'}
"""


def variant(workflow):
    (job,) = read_workflow(workflow.encode(), "ci.yml", "github")
    return job.variants[0]


def test_a_matrix_named_by_expressions_is_several_environments():
    project = settings_for(NAMED_BY_EXPRESSION)
    assert [(each.jobs, each.python, each.tox, each.labels) for each in project.environments.values()] == [
        (("3.13",), "python3.13", "py3.13", ()),
        (("3.13t",), "python3.13t", "py3.13t", ()),
        (("PyPy",), "pypy3.11", "pypy3.11", ()),
        (("Arm",), "python3.9", "py3.9", ("arm64",)),
    ]
    assert environment_of(project, "Windows") is None


def test_a_wildcard_takes_neither_another_environments_job_nor_one_on_another_system():
    def job(name, machine="ubuntu-latest"):
        return {"name": name, "runs-on": machine, "steps": [{"run": "pytest"}]}

    jobs = {"a": job("unit ${{ vars.A }}"), "b": job("unit old"), "c": job("${{ vars.B }}")}
    workflow = json.dumps({"jobs": jobs | {"d": job("mac", "macos-14")}})
    project = settings_for(workflow)
    assert [environment_of(project, name) for name in ("unit old", "unit x", "mac")] == [
        "unit-old",
        "unit",
        None,
    ]
    assert not_run_here(read_workflow(workflow.encode(), "ci.yml", "github")) == ["*", "mac"]


@pytest.mark.parametrize(("job", "python"), [("a (pypy-3.10)", "pypy3.10"), ("a (3.13t)", "python3.13t")])
def test_other_interpreters_in_a_jobs_name(job, python):
    assert environment_named(ProjectSettings(), job).python == python


@pytest.mark.parametrize(
    ("step", "commands"),
    [
        ({"run": 'pip install -U pip "Django~=${{ matrix.django }}"'}, ["uv pip install 'Django~=4.2'"]),
        ({"run": "python -m pip install .[all] -r ci.txt # why"}, ["uv pip install -e '.[all]' -r ci.txt"]),
        ({"run": "uv sync --locked --all-extras -p 3.9"}, ["uv sync --inexact --frozen --all-extras"]),
        ({"run": "poetry install -E a --no-root\nuv sync"}, ["uv tool run poetry install -E a"]),
        ({"run": "pnpm install && pnpm -r build"}, ["pnpm -r build"]),
        ({"run": "pip install --upgrade pip setuptools tox tox-gh-actions\npip install -e ."}, []),
        ({"run": "pip install a", "if": "matrix.django == '5.0'"}, []),
        ({"run": "pip install a", "if": "runner.os == 'Windows'"}, []),
        ({"run": "pip install a==$VERSION\npip install --target b c\npip install dist/*.whl"}, []),
        ({"run": "cd docs\npip install -r requirements.txt"}, []),
    ],
)
def test_what_a_job_installs_itself(step, commands):
    steps = [step, {"run": "pytest"}, {"run": "pip install later"}]
    workflow = one_job(steps=steps, strategy={"matrix": {"django": ["4.2"]}})
    (environment,) = settings_for(workflow).environments.values()
    assert list(environment.extra_setup) == commands


def test_an_image_services_and_variables():
    password = "flakebot-password"
    env = {"POSTGRES_PASSWORD": password, "POSTGRES_DB": "shop"}
    assert variant(WITH_SERVICES).host == JobHost(
        "python:3.12",
        (Service("db", "postgres:16", env, ((5433, 5432), (8080, 8080)), "pg_isready -q"),),
        {
            "LEVEL": "job",
            "DB": "shop",
            "PYTHONPATH": "$GITHUB_WORKSPACE/src",
            "INSIDE": "yes",
            "URL": f"x:{password}@db:5433",
        },
    )


@pytest.mark.parametrize(
    ("name", "jobs", "image"),
    [
        ("test (b)", ["*"], "b"),
        ("mine", ["Test (b)"], "b"),
        ("mine", ["test (*)"], "a"),
        ("later (x)", ["*"], "late"),
        ("mine", ["later (*)"], "late"),
        ("default", ["*"], None),
        ("mine", ["lint"], None),
    ],
)
def test_whose_image_an_environment_gets(name, jobs, image):
    def job(matrix, container):
        return {"strategy": {"matrix": matrix}, "container": container, "steps": [{"run": "pytest"}]}

    listed = {"test": job({"in": ["a", "b"]}, "${{ matrix.in }}"), "later": job("${{ needs.a.b }}", "late")}
    found = read_workflow(json.dumps({"jobs": listed}).encode(), "ci.yml", "github")
    assert host_of(found, name, Environment(jobs=jobs)).image == image


KEYS = st.sampled_from(["image", "env", "ports", "options", "command", "with", "run", "if", "python-version"])
WORDS = st.sampled_from(["x", "'", "1:2", "${{ format('{3}') }}", "-e", "pip install -r", "${{ secrets.A }}"])
SHAPES = st.recursive(
    WORDS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=8
)


@given(SHAPES, SHAPES, SHAPES)
def test_surroundings_of_any_shape_are_read(container, service, step):
    steps = [step, {"run": "pytest"}]
    host = variant(one_job(container=container, env=step, services={"a": service}, steps=steps)).host
    assert all(isinstance(each, str) for each in (*host.images, *host.env.values()))
