import random

import pytest

from flakebot.workspaces.declared import needs_in, packaging_of

FILES = {
    "requirements.txt": "\ufeff-r a.txt\r\n-e .\r\nLib==1 \\\r\n  --hash=sha256:00  # pinned\r\n",
    "requirements/base.in": "wheels/lib-1-py3-none-any.whl",
    "pyproject.toml": '[project]\ndependencies = ["lib==1"]',
    "old/pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.9"\nlib = "^1.0"',
    "setup.py": "NEEDS = 1\nsetup(keywords=['other'], install_requires=['lib==1'])",
    "setup.cfg": "[options]\ninstall_requires =\n  lib==1",
    "tox.ini": "[testenv]\ndeps = lib==1",
    "poetry.lock": '[[package]]\nname = "lib"\nversion = "1"',
    "uv.lock": '[[package]]\nname = "lib"\nversion = "1"\n[[package]]\nname = "a"\nsource = {editable = "."}',
    "Pipfile.lock": '{"default": {"lib": {"version": "==1"}}}',
}


@pytest.mark.parametrize("path", FILES)
def test_each_format_gives_the_package_and_its_versions(path):
    (need,) = needs_in(path, FILES[path].encode())
    assert (need.name, list(need.requirement.specifier.filter(["0.9", "1", "2"]))) == ("lib", ["1"])


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_never_raises():
    dice = random.Random(1)
    for _ in range(3000):
        path = dice.choice(list(FILES))
        content = bytearray(FILES[path].encode())
        for _ in range(dice.randrange(1, 4)):
            at = dice.randrange(len(content))
            content[at : at + dice.randrange(4)] = bytes(
                dice.choices(b'"[]{}=-@;1 \n\0\xff', k=dice.randrange(3))
            )
        assert all(need.name for need in needs_in(path, bytes(content)))
        assert packaging_of(path, bytes(content)) == packaging_of(path, bytes(content))
