"""Each commit runs its own code, and the user's checkout is only read."""

import subprocess
import sys
import sysconfig

import pytest

from flakebot.executors.cores import usable_cores
from flakebot.runners.protocol import Checkout
from flakebot.workspaces.repository import Repository
from flakebot.workspaces.snapshots import snapshots
from tests.support.projects import Project

TEST = "tests/test_it.py::test_it"
PACKAGE = {
    "src/shop/__init__.py": "PRICE = 1\n",
    "tests/test_it.py": "import shop\n\ndef test_it():\n    assert shop.PRICE == 1\n",
}
FINDER = """
import importlib.util, sys
class EditableFinder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name == "shop":
            return importlib.util.spec_from_file_location(name, {init!r})
sys.meta_path.append(EditableFinder)
"""


@pytest.mark.parametrize("install", ["path", "finder", "copy"])
def test_base_imports_its_own_code_however_the_project_is_installed(tmp_path, install):
    project = Project(tmp_path / "shop", {**PACKAGE, ".gitignore": ".venv\n"})
    project.write({"src/shop/__init__.py": "PRICE = 2\n"})
    venv = project.folder / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "pytest.pth").write_text(sysconfig.get_path("purelib"))
    if install == "path":
        (site / "shop.pth").write_text(str(project.folder / "src"))
    elif install == "finder":
        (site / "shop_finder.py").write_text(FINDER.format(init=str(project.folder / "src/shop/__init__.py")))
        (site / "shop.pth").write_text("import shop_finder")
    else:
        (site / "shop").mkdir()
        (site / "shop/__init__.py").write_text("PRICE = 2\n")

    options = "--jobs", 1, "--json"
    result = project.flakebot("triage", TEST, *options, env={"VIRTUAL_ENV": ""}, few_trials=True).result

    assert result["verdict"] == "regression"
    assert result["base"]["failures"] == 0
    assert result["repro"] == f".venv/bin/python -m pytest {TEST}"
    assert not list((project.folder / "src").rglob("__pycache__"))


def test_head_has_uncommitted_files_and_both_have_ignored_ones(tmp_path):
    files = {".gitignore": "built.txt\n", ".gitattributes": "kept export-ignore\n", "kept": "1", "gone": "1"}
    project = Project(tmp_path, files)
    project.write({"built.txt": "b", "new": "n", "kept": "2", "gone": None})
    repository = Repository(tmp_path)

    with snapshots(repository, repository.commit("HEAD"), Checkout(tmp_path, tmp_path)) as copies:
        head, base = (
            {p.name: p.read_text() for p in c.tree.glob("[!.]*")} for c in (copies.head, copies.base)
        )

    assert head == {"built.txt": "b", "new": "n", "kept": "2"}
    assert base == {"built.txt": "b", "gone": "1", "kept": "1"}
    assert copies.changed == ("gone", "kept", "new")
    assert not copies.head.tree.exists()


def test_a_quota_on_any_enclosing_cgroup_limits_the_jobs(tmp_path):
    (tmp_path / "slice/job").mkdir(parents=True)
    (tmp_path / "slice/cpu.max").write_text("50000 100000\n")
    (tmp_path / "slice/job/cpu.max").write_text("max 100000\n")
    (tmp_path / "membership").write_text("0::/slice/job\n")
    assert usable_cores(tmp_path, tmp_path / "membership") == 1
