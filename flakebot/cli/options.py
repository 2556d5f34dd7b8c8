"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Tests = Annotated[
    list[str] | None,
    typer.Argument(metavar="TEST...", help="Ids as the runner prints them, or files.", show_default=False),
]
Python = Annotated[
    str | None,
    typer.Option(metavar="PATH", help="The tests' interpreter. Default: the project's environment."),
]
ProfileName = Annotated[
    str,
    typer.Option(
        "--profile", metavar="NAME", help="quick, default, contention, nightly, or one of your own."
    ),
]
EnvironmentName = Annotated[
    str | None, typer.Option("--environment", metavar="NAME", help="An environment from .flakebot.toml.")
]
Budget = Annotated[
    float | None, typer.Option(metavar="SECONDS", min=0.1, max=604_800, help="Wall-clock time for each test.")
]
Timeout = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS", min=0.01, max=86_400, help="When a trial is a hang. Default: from its duration."
    ),
]
Jobs = Annotated[int | None, typer.Option(metavar="N", min=1, max=1024, help="Trials at the same time.")]
Seed = Annotated[
    int | None, typer.Option(metavar="N", min=0, help="Derive every trial's seeds from this one.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Html = Annotated[
    Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write a self-contained page.")
]
Plot = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Draw both curves and their gap: PNG, SVG or PDF.")
]
