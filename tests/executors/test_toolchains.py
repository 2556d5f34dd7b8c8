import sys
from pathlib import Path

import pytest

from flakebot.sandbox.toolchains import find_python, find_toolchains, installation


def program(path, *beside):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o755)
    for name in beside:
        (path.parent.parent / name).mkdir(exist_ok=True)
    return path


def test_a_conda_or_pyenv_interpreter_brings_its_prefix(tmp_path):
    python = program(tmp_path / "miniforge/envs/ml/bin/python", "lib")
    assert installation(python, tmp_path) == [tmp_path / "miniforge/envs/ml"]


def test_a_virtual_environment_brings_the_interpreter_behind_it(tmp_path):
    base = program(tmp_path / ".pyenv/versions/3.9.1/bin/python3.9", "lib")
    (tmp_path / "venv/bin").mkdir(parents=True)
    (tmp_path / "venv/bin/python").symlink_to(base)
    (tmp_path / "venv/pyvenv.cfg").write_text(f"home = {base.parent}\n")
    assert set(installation(tmp_path / "venv/bin/python", tmp_path)) == {
        tmp_path / "venv",
        base.parent.parent,
    }


@pytest.mark.parametrize("folder", ["bin", ".local/bin", "downloads"])
def test_a_program_in_the_home_folder_brings_nothing_else(tmp_path, folder):
    node = program(tmp_path / folder / "node", "lib", "share")
    assert installation(node, tmp_path) == [node]


def test_rustup_comes_without_cargos_credentials(tmp_path):
    rustup = program(tmp_path / ".cargo/bin/rustup")
    rustup.with_name("cargo").symlink_to("rustup")
    (tmp_path / ".rustup").mkdir()
    tools = find_toolchains({"HOME": str(tmp_path), "PATH": f"{rustup.parent}:{tmp_path}/private:."})
    assert set(tools.paths) == {rustup, rustup.parent, tmp_path / ".rustup"}
    assert tools.environ["PATH"].startswith(f"{rustup.parent}:/usr/local/bin:")


def test_a_linked_toolchain_is_called_where_it_really_is(tmp_path):
    go = program(tmp_path / "sdk/go/bin/go", "pkg")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/go").symlink_to(go)
    tools = find_toolchains({"HOME": str(tmp_path), "PATH": f"{tmp_path}/bin"})
    assert tools.paths == (tmp_path / "sdk/go",)
    assert tools.environ["PATH"].startswith(f"{go.parent}:")


@pytest.mark.parametrize(
    ("wanted", "release"),
    [
        ("python3.9", "3.9.18"),
        ("3.9", "3.9.18"),
        (" Python 3.9 ", "3.9.18"),
        ("3.9.2", "3.9.2"),
        ("3.8", None),
    ],
)
def test_an_interpreter_is_found_behind_pyenvs_shims(tmp_path, wanted, release):
    shim = program(tmp_path / ".pyenv/shims/python3.9")
    made = {v: program(tmp_path / f".pyenv/versions/{v}/bin/python3.9") for v in ("3.9.2", "3.9.18")}
    assert find_python(wanted, {"HOME": str(tmp_path), "PATH": str(shim.parent)}) == made.get(release)


def test_the_default_interpreter_is_the_bots_own():
    assert find_python(None) == Path(sys.executable).resolve()
