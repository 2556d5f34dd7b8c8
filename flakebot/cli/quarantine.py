"""`flakebot quarantine`."""

import sys
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated

import typer

from flakebot.cli import options
from flakebot.model.errors import UserError

quarantine = typer.Typer(
    help="Keep the list of tests whose known failure may pass on a retry.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Test = Annotated[str, typer.Argument(metavar="TEST", help="An id as the runner prints it, or a file.")]


@quarantine.command()
def add(
    test: Test,
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="The last day, as 2030-01-31. Default: in 30 days.")
    ] = None,
    issue: Annotated[int | None, typer.Option(metavar="N", min=1, help="The issue that tracks it.")] = None,
    owner: Annotated[str, typer.Option(metavar="NAME", help="Who is to fix it.")] = "",
    kind: Annotated[
        str, typer.Option(metavar="ERROR", help="Only this kind of failure, such as TimeoutError or hang.")
    ] = "",
    environment: options.EnvironmentName = None,
) -> None:
    """Quarantine a test, or renew its entry. The test is not run.

    Your comments and the order of the entries stay.
    """
    from flakebot.model.failure import BUILD, Signature
    from flakebot.model.quarantine import DEFAULT_DAYS, QuarantineEntry, today
    from flakebot.render.text import one_line
    from flakebot.settings.quarantine_edits import with_entry

    last_day = today() + timedelta(DEFAULT_DAYS) if until is None else _day(until)
    # A signature names an exception without its module.
    if (kind := kind.strip().rpartition(".")[2]) == BUILD:
        raise UserError("--kind build: a failure to build or import is never quarantined")
    path, root, test = _located(test, environment)
    if (file := test.partition("::")[0]).endswith(".py") and not (root / file).is_file():
        raise UserError(f"there is no file {file} in {root}; give the test's id as the runner prints it")
    entry = QuarantineEntry(Signature(test, kind), last_day, issue, owner.strip())
    _write(path, with_entry(_read(path), entry))
    if last_day < today():
        print(f"flakebot: warning: {last_day} is past, so this entry lets nothing through", file=sys.stderr)
    print(f"{one_line(test)} is quarantined until {last_day}.")
    print(f"Commit {path.name}. It holds for changes that come after that commit.")


@quarantine.command()
def remove(test: Test, environment: options.EnvironmentName = None) -> None:
    """Take a test out of quarantine."""
    from flakebot.render.text import one_line
    from flakebot.settings.quarantine import parse_quarantine
    from flakebot.settings.quarantine_edits import without
    from flakebot.settings.toml import did_you_mean

    path, _, resolved = _located(test, environment)
    content = _read(path)
    listed = {entry.signature.test for entry in parse_quarantine(content).entries}
    # The id that `list` shows is taken as it stands, in whichever folder.
    if (test := resolved if resolved in listed else test.strip()) not in listed:
        raise UserError(one_line(f"{path.name} has no entry for {resolved}{did_you_mean(resolved, listed)}"))
    _write(path, without(content, lambda entry: entry.signature.test == test))
    print(f"{one_line(test)} is out of quarantine. Commit {path.name}.")


@quarantine.command("list")
def list_entries(as_json: options.AsJson = False) -> None:
    """Show the quarantined tests."""
    import json

    from flakebot.model.quarantine import today
    from flakebot.render.json import SCHEMA, quarantine_entry
    from flakebot.render.text import one_line
    from flakebot.settings.quarantine import QUARANTINE_FILE, parse_quarantine
    from flakebot.workspaces.repository import Repository

    entries = parse_quarantine(_read(Repository(Path.cwd()).top / QUARANTINE_FILE)).entries
    if as_json:
        listed = [quarantine_entry(entry) | {"expired": entry.until < today()} for entry in entries]
        print(json.dumps({"schema": SCHEMA, "quarantine": listed}, indent=2))
        return
    for entry in entries:
        details = (
            f"{'ran out on' if entry.until < today() else 'until'} {entry.until}",
            "any failure" if entry.signature.blank else entry.signature.in_words,
            f"#{entry.issue}" if entry.issue else "",
            entry.owner,
        )
        print("  ".join(map(one_line, filter(None, (entry.signature.test, *details)))))
    if not entries:
        print("No test is quarantined.")


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise UserError(f"--until {text}: give a date as year-month-day, such as 2030-01-31") from None


def _located(test: str, environment: str | None) -> tuple[Path, Path, str]:
    """The quarantine file, the project's root, and the id relative to that root."""
    from flakebot.runners.pytest.ids import without_group
    from flakebot.settings.quarantine import QUARANTINE_FILE
    from flakebot.workspaces.local import LocalProject

    project = LocalProject.at(Path.cwd(), [test], "default", sys.executable, environment)
    top = project.repository.top
    test = without_group(project.tests[0]) if ".py::" in test else project.tests[0]
    return top / QUARANTINE_FILE, top / project.like.root, test


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def _write(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
