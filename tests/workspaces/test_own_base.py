"""Base gets what the change concerns of its own, borrows the rest, and says when it cannot."""

import inspect
import shutil
import subprocess
import sys

import pytest
import uv

from flakebot.settings.project import Environment
from tests.support.copies import copies_of, says, state_of, write_large
from tests.support.projects import Project
from tests.support.repository import write_wheel

VERSIONS = (
    'python -c "import importlib.metadata as m; '
    'print(*sorted(d.name + d.version for d in m.distributions()))"'
)
# A build backend that needs no download. It compiles native.c, and installs a pointer to the tree.
BACKEND = """
import os, subprocess, zipfile

def build_editable(folder, config_settings=None, metadata_directory=None):
    subprocess.run("cc -shared -o native.so native.c".split(), check=True)
    with zipfile.ZipFile(f"{folder}/shop-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("shop.pth", os.getcwd())
        wheel.writestr("shop-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: shop\\nVersion: 1\\n")
        wheel.writestr("shop-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("shop-1.dist-info/RECORD", "shop.pth,,\\nshop-1.dist-info/RECORD,,\\n")
    return "shop-1-py3-none-any.whl"
"""
BUILD = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
GENERATED = {
    ".gitignore": "table.py\n",
    "price.json": "1",
    "tools/emit.py": "open('table.py', 'w').write(open('price.json').read())",
}


class Shop(Project):
    def install(self, *words):
        self.python = str(self.folder / ".venv/bin/python")
        for command in (
            ["venv", "-p", sys.executable, "--allow-existing"],
            ["pip", "install", "-p", self.python, *words],
        ):
            subprocess.run([uv.find_uv_bin(), "-q", *command], cwd=self.folder, check=True)

    def copies(self, **wishes):
        self.said = []
        return copies_of(
            self.folder, "HEAD", getattr(self, "python", sys.executable), say=self.said.append, **wishes
        )


@pytest.fixture
def shop(tmp_path, monkeypatch):
    wheels = tmp_path / "wheels"
    wheels.mkdir()
    for name in ("lib", "plugin", "helper"):
        for version in "12":
            write_wheel(wheels, name, {f"{name}.py": f"print({version})"}, version)
    write_wheel(wheels, "extra", {"extra.py": ""}, "1", requires=["helper"])
    (tmp_path / "uv.toml").write_text(f'no-index = true\nfind-links = ["{wheels}"]')
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return Shop(tmp_path / "shop")


def lock(version):
    return f'[[package]]\nname = "lib"\nversion = "{version}"\n'


@pytest.mark.parametrize(
    ("file", "old", "new", "head", "base"),
    [
        ("requirements.txt", "lib==1\nplugin", "lib>=2\nplugin", "lib==2", "lib1"),
        ("requirements.txt", "lib", "lib<2", "lib==1", "lib2"),
        ("requirements.txt", "lib", "lib\nextra", "lib==1 extra", "lib1"),
        ("requirements.txt", "lib\nhelper==1", "lib", "lib==1", "helper1 lib1"),
        ("uv.lock", lock(1), lock(2), "lib==2", "lib1"),
    ],
)
def test_base_has_its_own_version_of_what_changed_and_heads_of_the_rest(shop, file, old, new, head, base):
    # Many projects keep such a file, for a job that tries their dependencies' next releases.
    shop.commit({file: old, "requirements/next.txt": "plugin @ file:///nowhere/plugin.tar.gz"})
    shop.write({file: new})
    shop.install("plugin==1", *head.split())
    before = state_of(shop.folder)
    with shop.copies() as copies:
        assert (copies.base.flaws, copies.base.lent) == ((), False), shop.said
        assert says(copies.base, VERSIONS) == says(copies.base, f".venv/bin/{VERSIONS}") == f"{base} plugin1"
    assert state_of(shop.folder) == before


def test_a_second_run_installs_nothing_until_heads_environment_changes(shop):
    shop.commit({"requirements.txt": "lib==1"})
    shop.write({"requirements.txt": "lib==2"})
    for installed, says_so in ("plugin==1", True), ("plugin==1", False), ("plugin==2", True):
        shop.install("lib==2", installed)
        with shop.copies() as copies:
            assert says(copies.base, "python -m lib; python -m plugin") == f"1\n{installed[-1]}"
        assert any("lib==1" in line for line in shop.said) is says_so


@pytest.mark.parametrize(
    ("old", "new", "wishes", "missing"),
    [
        ("lib==0", "lib==2", {}, "`uv pip install` ended with status"),
        ("lib==1", "lib==2", {"base_setup": False}, "switched off"),
        ("lib==2", "lib==1", {}, "has lib 2"),
        ("lib", "lib\nextra", {}, "lacks it"),
    ],
)
def test_a_base_that_cannot_be_made_its_own_has_a_flaw(shop, old, new, wishes, missing):
    shop.commit({"requirements.txt": old})
    shop.write({"requirements.txt": new})
    shop.install("lib==2")
    with shop.copies(**wishes) as copies:
        (flaw,) = copies.base.flaws
        assert (missing in flaw.missing, flaw.paths, copies.base.lent) == (True, (), True)


def test_bases_interpreter_can_be_named(shop):
    shop.commit({"requirements.txt": "lib==0"})
    shop.write({"requirements.txt": "lib==2"})
    shop.install("lib==2")
    with shop.copies(base_python=sys.executable) as copies:
        assert (copies.base.python, copies.base.flaws, shop.said) == (sys.executable, (), [])


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("overlay", [True, False])
def test_base_builds_its_own_extension(shop, overlay):
    source = "int price() {{ return {}; }}"
    module = "import ctypes; print(ctypes.CDLL(__file__.replace('shop.py', 'native.so')).price())"
    files = {"pyproject.toml": BUILD, "backend.py": BACKEND, "shop.py": module, ".gitignore": "*.so"}
    shop.commit({**files, "native.c": source.format(1)})
    shop.write({"native.c": source.format(2)})
    shop.install("-e", ".")
    before = state_of(shop.folder)
    for _ in range(2):
        with shop.copies(overlay=overlay) as copies:
            asked = [says(side, f"cd /; {side.python} -m shop") for side in (copies.head, copies.base)]
            assert (asked, copies.base.flaws, copies.base.lent) == (["2", "1"], (), False)
    assert (shop.said, state_of(shop.folder)) == ([], before)


@pytest.mark.parametrize(
    "change", [{"price.json": "2"}, {"tools/emit.py": "open('table.py', 'w').write('2')"}, {"a.proto": ""}]
)
def test_a_generated_file_is_a_flaw_for_tests_that_read_it_unless_set_up_makes_it(shop, change):
    shop.commit(GENERATED)
    shop.write({**change, "table.py": "2"})
    with shop.copies() as copies:
        assert [flaw.paths for flaw in copies.base.flaws] == [("table.py",)]
    with shop.copies(shared=("*.py",)) as copies:
        assert copies.base.flaws == ()
    with shop.copies(environment=Environment(setup=("true",))) as copies:
        assert [flaw.paths for flaw in copies.base.flaws] == [("table.py",)]
    with shop.copies(environment=Environment(setup=("cp price.json table.py",))) as copies:
        assert (says(copies.base, "cat table.py"), copies.base.flaws) == ("1", ())


@pytest.mark.parametrize(
    "change",
    [
        {"NOTES": "a", "README.md": "a", "todo.txt": "a"},
        {"pyproject.toml": '[project]\ndependencies = ["lib"]\n[tool.ruff]\nline-length = 99'},
        {"shop.py": "import table\nopen('data/weights.pt')"},
        {"docs/requirements.txt": "sphinx==1", "requirements.txt": "lib  # A remark."},
        {"examples/requirements.txt": "pytest==1"},
    ],
)
def test_a_change_that_concerns_nothing_of_the_kind_costs_nothing(shop, change):
    ignored = {".gitignore": "table.py\n_version.py\n*.egg-info\n*.so\ndata\nbuild"}
    shop.commit(
        {
            **GENERATED,
            **ignored,
            "pyproject.toml": '[project]\ndependencies = ["lib"]',
            "requirements.txt": "lib",
        }
    )
    made = ("table.py", "_version.py", "shop.egg-info/PKG-INFO", "fast.so", "build/lib/shop.py")
    shop.write({**change, **dict.fromkeys(made, "1")})
    write_large(shop.folder / "data/weights.pt")
    with shop.copies(environment=Environment(setup=("false",))) as copies:
        assert (copies.base.flaws, copies.base.lent, shop.said) == ((), True, [])


@pytest.mark.parametrize("overlay", [True, False])
@pytest.mark.parametrize("editable", [True, False])
def test_a_console_script_runs_each_sides_code(shop, overlay, editable):
    backend = f"""
import os, zipfile
{inspect.getsource(write_wheel)}
SCRIPT = {{"shop-1.0.dist-info/entry_points.txt": "[console_scripts]\\nshop = shop:main"}}
def build_editable(folder, *_, **__):
    return write_wheel(folder, "shop", {{"shop.pth": os.getcwd(), **SCRIPT}})
def build_wheel(folder, *_, **__):
    return write_wheel(folder, "shop", {{"shop.py": open("shop.py").read(), **SCRIPT}})
"""
    shop.commit({"pyproject.toml": BUILD, "backend.py": backend, "shop.py": "def main(): print(1)"})
    shop.write({"shop.py": "def main(): print(22)"})
    shop.install(*["-e"][:editable], ".")
    before = state_of(shop.folder)
    with shop.copies(overlay=overlay) as copies:
        assert [says(side, ".venv/bin/shop") for side in (copies.head, copies.base)] == ["22", "1"]
    assert (shop.said, state_of(shop.folder)) == ([], before)
