"""The README's commands run, the manual's links lead somewhere, and the deployment examples load."""

import configparser
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from demo import ci
from flakebot.cli import app
from flakebot.settings.bot import BotSettings
from tests.support.projects import Project

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = {command.callback.__name__.replace("_", "-") for command in app.registered_commands}


def readme_commands(program):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    lines = (shlex.split(line, comments=True) for block in blocks for line in block.splitlines())
    return {argv[1]: argv[1:] for argv in lines if argv[0] == program}


def test_the_readmes_make_targets_exist():
    assert list(readme_commands("make")) == ["demo", "test"]
    for target in readme_commands("make"):
        subprocess.run(["make", "--dry-run", target], cwd=ROOT, check=True, capture_output=True)


def test_the_readmes_commands_triage_the_example_and_prove_its_fix(tmp_path):
    commands = readme_commands("flakebot")
    files = ci.copy_project(tmp_path / "copy")
    project = Project(tmp_path / "project", files)

    passing = {"tests/test_it.py": "def test_it():\n    pass\n"}
    assert "1 passed" in Project(tmp_path / "green", passing).flakebot(*commands["run"]).out

    triaged = project.flakebot(*commands["triage"], "--seed", 1)
    assert triaged.status == 0
    assert all(word in triaged.out for word in ("flake", "tolerance", "unseeded-rng"))
    soaked = project.flakebot(*commands["soak"], "--seed", 1)
    assert soaked.status == 1
    assert "/500" in soaked.out

    project.write({"tinyml/__init__.py": files["tinyml/__init__.py"].replace("noise=0.3", "noise=0.03")})
    verified = project.flakebot(*commands["verify"], "--seed", 1)
    assert verified.status == 0
    assert "fixed" in verified.out

    assert project.flakebot(*commands["init"]).status == 0
    assert (project.folder / ".flakebot.toml").exists()
    # These two need a forge, and run against real ones in tests/server.
    assert [commands["doctor"], commands["serve"]] == [["doctor"], ["serve"]]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"{page.relative_to(ROOT)})" not in readme] == []


def test_the_compose_file_and_the_unit_use_real_commands_and_settings():
    compose, unit = ((ROOT / "config" / name).read_text() for name in ("compose.yaml", "flakebot.service"))
    services = yaml.safe_load(compose)["services"]
    assert {services[name]["command"][0] for name in ("bot", "worker")} <= COMMANDS
    parsed = configparser.ConfigParser(interpolation=None)
    parsed.read_string(unit)
    assert re.search(r"ROLE=(\w+)", parsed["Service"]["Environment"])[1] in COMMANDS
    variables = {name.lower() for name in re.findall(r"FLAKEBOT_(\w+)", compose + unit)}
    assert variables
    assert variables <= set(BotSettings.model_fields)
