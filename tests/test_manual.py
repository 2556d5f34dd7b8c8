"""The manual's transcripts are what the commands print, its links lead somewhere, and its examples load."""

import configparser
import re
import subprocess
from pathlib import Path

import pytest
import typer
import yaml

from flakebot.cli import app
from flakebot.settings.bot import BotSettings
from tests.support import transcripts

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = {command.callback.__name__.replace("_", "-") for command in app.registered_commands}


def test_the_readmes_make_targets_exist():
    targets = re.findall(r"^make (\w+)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert targets == ["demo", "test"]
    subprocess.run(["make", "--dry-run", *targets], cwd=ROOT, check=True, capture_output=True)


def follow(page, home, **env):
    """Run a page's commands, and hold it to what they print. Returns that, by command."""
    steps = transcripts.read(ROOT / page)
    printed = transcripts.run([command for command, _ in steps], ROOT, home, env)
    for (command, shown), output in zip(steps, printed, strict=True):
        assert not transcripts.missing(shown, output), f"{command}\n{output}"
    return {command: output for (command, _), output in zip(steps, printed, strict=True)}


def test_trying_it_on_one_test_and_the_readmes_excerpt_of_that(tmp_path):
    printed = follow("docs/try.md", tmp_path)
    ((command, shown),) = transcripts.read(ROOT / "README.md")
    assert not transcripts.missing(shown, printed[command])


def test_adding_it_to_ci(tmp_path):
    # The recorder is a plugin, so plugins must load. Those of our own tests would only cost time.
    ours = "-p no:hypothesispytest -p no:anyio"
    follow("docs/ci.md", tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD="", PYTEST_ADDOPTS=ours)


def test_finding_and_fixing_a_flake(tmp_path):
    follow("docs/find-and-fix.md", tmp_path)


def test_a_transcript_allows_other_numbers_and_wrapping_but_no_other_words():
    shown = " flake  a\n  4/60  6.7%\n…\nIt fails with\nseed(12)."
    assert not transcripts.missing(shown, "flake a\n14/1,200 1%\nMore.\nIt fails\n  with seed(3456).")
    assert transcripts.missing(shown, "broken a 4/60 6.7% It fails with seed(12).") == "flake a 4/60 6.7%"
    assert (
        transcripts.missing(shown, "It fails with seed(12). flake a 4/60 6.7%") == "It fails with seed(12)."
    )
    assert transcripts.missing("0\n", "1\n") == "0"


def test_the_manuals_other_commands_and_options_exist():
    group = typer.main.get_command(app)
    text = "\n".join(page.read_text() for page in PAGES)
    blocks = "\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    found = re.findall(r"`flakebot ([a-z][^`]*)`", text) + re.findall(r"^flakebot ([^#\n]*)", blocks, re.M)
    assert found
    for line in found:
        words = line.partition(" -- ")[0].split()
        command = group
        while words and words[0] in getattr(command, "commands", ()):
            command = command.commands[words.pop(0)]
        known = {name for parameter in command.params for name in parameter.opts} | {"--help", "--"}
        assert command is not group and {word for word in words if word.startswith("--")} <= known, line


def test_the_pages_that_other_files_name_exist():
    files = [
        *ROOT.glob("flakebot/**/*.py"),
        *ROOT.glob("config/*.*"),
        ROOT / "Dockerfile",
        ROOT / "action.yml",
    ]
    named = {path for file in files for path in re.findall(r"(?<![\w/])docs/[a-z-]+\.md", file.read_text())}
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []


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
