import shlex
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakebot.model.errors import UserError
from flakebot.settings.project import Environment
from flakebot.workspaces.plan import WARM_CARGO, WARM_GO, plan_setup
from flakebot.workspaces.sandboxed.reuse import Depends, Effects, depends
from flakebot.workspaces.variables import for_installers, named_files

PACKAGE = '[build-system]\nrequires = ["x"]\n[project]\nname = "p"\n'
EXTRAS = "[project.optional-dependencies]\nTest = []\ndev = []\ndocs = []\n"
GROUPS = "[dependency-groups]\ndev = []\nlint = []\n"
POETRY = '[tool.poetry.group.test.dependencies]\nnumpy = "*"\nown = {path = "../own"}\n'
PIP = "uv pip install"
GLOBAL = "npm install --global"


def plan(files, **environment):
    return plan_setup(Environment(**environment), files, lambda p: files[p].encode() if p in files else None)


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"test_a.py": ""}, [f"{PIP} pytest"]),
        (
            {"Requirements.txt": "", "requirements-dev.txt": "", "tests/requirements.txt": ""},
            [f"{PIP} -r Requirements.txt -r tests/requirements.txt pytest"],
        ),
        (
            {"requirements/dev.txt": "", "docs/requirements.txt": ""},
            [f"{PIP} -r requirements/dev.txt pytest"],
        ),
        ({"pyproject.toml": "[tool.ruff]"}, [f"{PIP} pytest"]),
        ({"pyproject.toml": "tool = []\ndependency-groups = 1"}, [f"{PIP} pytest"]),
        ({"pyproject.toml": PACKAGE + EXTRAS + GROUPS}, [f"{PIP} -e '.[Test]' --group dev pytest"]),
        (
            {"pyproject.toml": "\ufeff" + (PACKAGE + EXTRAS).replace("\n", "\r\n")},
            [f"{PIP} -e '.[Test]' pytest"],
        ),
        ({"setup.py": ""}, [f"{PIP} -e '.[test,tests,testing]' pytest"]),
        ({"pyproject.toml": POETRY}, [f"{PIP} -e '.[test,tests,testing]' numpy pytest"]),
        (
            {"pyproject.toml": PACKAGE + EXTRAS, "uv.lock": ""},
            ["uv sync --frozen --extra Test", f"{PIP} pytest"],
        ),
        ({"Cargo.toml": "", "scripts/plot.py": ""}, ["cargo fetch", WARM_CARGO]),
        ({"go.mod": ""}, ["go mod download", WARM_GO]),
        ({"Cargo.toml": "", "tests/test_a.py": ""}, [f"{PIP} pytest", "cargo fetch"]),
    ],
)
def test_guesses(files, commands):
    assert list(plan(files).commands) == commands


@pytest.mark.parametrize(
    ("files", "root", "commands"),
    [
        ({}, ".", ["npm install"]),
        ({"package-lock.json": ""}, ".", ["npm ci"]),
        ({"yarn.lock": ""}, ".", [f"{GLOBAL} yarn@1", "yarn install --frozen-lockfile"]),
        (
            {"yarn.lock": "__metadata:"},
            ".",
            [f"{GLOBAL} @yarnpkg/cli-dist@4", "YARN_NODE_LINKER=node-modules yarn install"],
        ),
        (
            {"package.json": '\ufeff{"packageManager": "pnpm@9.1.0+sha512.0"}', "package-lock.json": ""},
            ".",
            [f"{GLOBAL} pnpm@9.1.0", "pnpm install --no-frozen-lockfile"],
        ),
        (
            {"a/b/package.json": "", "pnpm-workspace.yaml": "", "pnpm-lock.yaml": "lockfileVersion: '6.0'"},
            "a/b",
            [f"{GLOBAL} pnpm@8", "cd ../.. && pnpm install --frozen-lockfile"],
        ),
        ({"web/package.json": "[", "package-lock.json": ""}, "web", ["npm install"]),
    ],
)
def test_a_javascript_project_gets_its_package_manager_and_no_python(files, root, commands):
    guessed = plan({"package.json": "{}", "scripts/release.py": "", **files}, root=root)
    assert (list(guessed.commands), guessed.virtualenv) == (commands, False)


@pytest.mark.parametrize(
    ("files", "locked"),
    [
        ({"pyproject.toml": POETRY, "poetry.lock": ""}, "poetry install --no-interaction --with test"),
        ({"pyproject.toml": PACKAGE, "pdm.lock": ""}, "pdm sync"),
        ({"Pipfile": "", "Pipfile.lock": ""}, "pipenv sync --dev"),
    ],
)
def test_a_lock_is_installed_by_its_own_tool(files, locked):
    first, last = plan(files).commands
    assert (first.partition(" || ")[0], last) == (f"uv tool run {locked}", f"{PIP} pytest")


def test_conda():
    assert plan({"environment.yml": ""}, python="3.10").conda.endswith("--file environment.yml python=3.10")
    assert plan({"environment.yml": "", "setup.py": ""}).conda is None
    assert "--file conda-lock.yml --category" in plan({"conda-lock.yml": "", "setup.py": ""}).conda
    assert plan({"a/b": ""}, root="a", conda="ci/linux.lock").conda.endswith("--file ../ci/linux.lock")


TOX = """
[tox]
envlist = py{39, 312}-dj{42,50}, lint  # all
[base]
deps = -r{toxinidir}/tests/needs.txt
[testenv]
extras = speed
deps =
    {[base]deps}
    dj42: Django<5  # the old one
    py{39,310}-!dj42, lint: backport
    {env:UNKNOWN}
setenv =
    SETTINGS = {env:SETTINGS:tests.settings}
    dj50: PYTHONPATH={toxinidir}
[testenv:{lint,docs}]
deps = ruff
"""


@pytest.mark.parametrize("text", [TOX, "\ufeff" + TOX.replace("\n", "\r\n")])
@pytest.mark.parametrize(
    ("environment", "deps"),
    [
        ({"tox": "py39-dj50"}, "-r ./tests/needs.txt backport"),
        ({"tox": "py", "python": "python3.12"}, "-r ./tests/needs.txt 'Django<5'"),
        ({"tox": "lint"}, "ruff"),
        ({"python": "3.9"}, "-r ./tests/needs.txt 'Django<5'"),
    ],
)
def test_an_environment_of_tox(text, environment, deps):
    commands = plan({"setup.py": "", "tox.ini": text}, **environment).commands
    assert commands == (f"{PIP} -e '.[speed]' {deps} pytest",)


def test_a_tox_environment_that_installs_the_project_by_a_command():
    files = {"tox.ini": "[testenv]\ncommands = uv pip install -e .[dev]\n  pytest"}
    assert plan(files, tox="py").commands == (f"{PIP} -e '.[dev]' pytest",)


def test_tox_sets_variables_and_may_be_written_in_toml():
    wanted = {"SETTINGS": "tests.settings", "PYTHONPATH": "$GITHUB_WORKSPACE/a"}
    assert plan({"a/tox.ini": TOX}, root="a", tox="py39-dj50").env == wanted
    toml = '[tool.tox.env_run_base]\ndependency_groups = ["unit"]\n[tool.tox.env.old]\ndeps = ["a<2"]'
    assert plan({"pyproject.toml": toml}, tox="old").commands == (f"{PIP} --group unit 'a<2' pytest",)


@given(st.lists(st.sampled_from([*TOX.split(), "{[testenv]deps}", "'", "--x", "\n", "\n ", "{"])))
def test_a_tox_file_of_any_shape_is_read_or_named(words):
    with suppress(UserError):
        (command,) = plan({"tox.ini": "[testenv]\ndeps = " + " ".join(words)}, tox="py").commands
        assert shlex.split(command)[:3] == ["uv", "pip", "install"]


def test_the_settings_win_over_a_guess():
    given = plan({"pyproject.toml": "not toml"}, setup=["pip install ."], python="3.9")
    assert (given.commands, given.python, given.virtualenv) == (("pip install .",), "3.9", True)
    assert not plan({"CMakeLists.txt": ""}, runner="command", command="ctest", setup=["cmake ."]).virtualenv


@pytest.mark.parametrize("text", ["3.10", "\ufeff3.10.4\r\n", "# why\n\n 3.10 \n"])
def test_the_pinned_interpreter(text):
    assert plan({".python-version": text}).python == "3.10"


@pytest.mark.parametrize(
    ("setup", "effects", "expected"),
    [
        (None, Effects(("src/p.egg-info", "src/p/_version.py")), Depends.MANIFESTS),
        (["python -m pip install -e '.[test]'"], Effects(()), Depends.MANIFESTS),
        (None, Effects(("p/schema_pb2.py",)), Depends.SOURCES),
        (None, Effects((), compiled=True), Depends.SOURCES),
        (None, Effects((), copied=True), Depends.EVERYTHING),
        (None, Effects((), altered=True), Depends.EVERYTHING),
        (["pip install x && make install"], Effects(()), Depends.EVERYTHING),
    ],
)
def test_what_a_build_depends_on(setup, effects, expected):
    assert depends(plan({}, setup=setup), effects) is expected


def test_uv_learns_what_pip_was_told():
    told = for_installers({"PIP_INDEX_URL": "pip's", "PIP_FIND_LINKS": "/a /b", "UV_INDEX_URL": "uv's"})
    assert (told["UV_INDEX_URL"], told["UV_FIND_LINKS"]) == ("uv's", "/a,/b")


def test_files_that_variables_name(tmp_path):
    (tmp_path / "a b").mkdir()
    values = [f"{tmp_path}/a b", f"https://example.invalid file://{tmp_path}", "/", "/tmp", "/no/such/file"]
    assert named_files(dict(enumerate(values))) == [tmp_path / "a b", tmp_path]


NAMES = st.sampled_from(
    [
        "project",
        "optional-dependencies",
        "dependency-groups",
        "build-system",
        "build-backend",
        "requires",
        "tool",
        "poetry",
        "group",
        "test",
        "dependencies",
        "package-mode",
        "mesonpy",
    ]
)
TOML = st.recursive(
    st.sampled_from(["1", "false", '"mesonpy"', "[1]", """["a'; b"]"""]),
    lambda inner: st.dictionaries(NAMES, inner).map(lambda d: "{" + ",".join(map("=".join, d.items())) + "}"),
)


@given(st.dictionaries(NAMES, TOML))
def test_a_pyproject_of_any_shape_gives_only_install_commands(tables):
    for command in plan({"pyproject.toml": "\n".join(map("=".join, tables.items()))}).commands:
        assert shlex.split(command)[:3] == ["uv", "pip", "install"]
