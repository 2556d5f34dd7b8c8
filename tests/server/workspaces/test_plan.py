import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakebot.settings.project import Environment
from flakebot.workspaces.plan import WARM_CARGO, WARM_GO, plan_setup
from flakebot.workspaces.sandboxed.reuse import Depends, Effects, depends
from flakebot.workspaces.variables import for_installers, named_files

PACKAGE = '[build-system]\nrequires = ["x"]\n[project]\nname = "p"\n'
EXTRAS = "[project.optional-dependencies]\nTest = []\ndev = []\ndocs = []\n"
GROUPS = "[dependency-groups]\ndev = []\nlint = []\n"
POETRY = '[tool.poetry.group.test.dependencies]\nnumpy = "*"\nown = {path = "../own"}\n'
PIP = "uv pip install"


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
