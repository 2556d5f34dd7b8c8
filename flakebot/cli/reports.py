"""`flakebot reports`"""

from pathlib import Path
from typing import Annotated

import typer

from flakebot.model.errors import UserError


def reports(
    files: Annotated[list[Path], typer.Argument(help="JUnit files, folders of them, zip archives or logs.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Count the tests in what CI produced, and list the failures."""
    import json
    from dataclasses import asdict

    from flakebot.model.trial import Outcome
    from flakebot.runners.reading import read_files

    report = read_files(files)
    failures = report.failures
    counts = {
        "cases": len(report.cases),
        "failed": sum(case.failed for case in report.cases),
        "skipped": sum(case.outcome is Outcome.SKIPPED for case in report.cases),
        "flaky": sum(case.flaky for case in report.cases),
    }
    if as_json:
        details = {
            "failures": [
                {**asdict(case.failure.signature), "outcome": case.outcome, "message": case.failure.message}
                for case in failures
                if case.failure
            ],
            "infrastructure": [asdict(incident) for incident in report.infrastructure],
            "cut_short": report.cut_short,
            "unreadable": [asdict(file) for file in report.unreadable],
        }
        print(json.dumps({"schema": 1, **counts, **details}))
    elif report.cases or not report.unreadable:
        lines = [
            f"{case.outcome}  {case.test}  {_gist(case.failure.message)}" for case in failures if case.failure
        ]
        lines += [f"infrastructure  {incident.kind}: {incident.line}" for incident in report.infrastructure]
        lines += [f"cut short  {report.cut_short}"] if report.cut_short else []
        lines.append(", ".join(f"{count:,} {name}" for name, count in counts.items()))
        print("\n".join(map(_printable, lines)))
    if report.unreadable:
        raise UserError("\n".join(_printable(str(file)) for file in report.unreadable))
    raise typer.Exit(1 if failures or report.infrastructure or report.cut_short else 0)


def _gist(message: str) -> str:
    return " ".join(message.split())[:100]


def _printable(line: str) -> str:
    """A test's text must not steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line).rstrip()
