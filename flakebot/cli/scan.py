"""`flakebot scan`."""

from typing import Annotated

import typer

from flakebot.cli import options


def scan(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATH]...", help="Files and folders. Default: the whole suite.", show_default=False
        ),
    ] = None,
    changed: Annotated[
        bool, typer.Option("--changed", help="Only the tests that this branch adds or touches.")
    ] = False,
    base: Annotated[
        str | None,
        typer.Option(
            metavar="REF", help="Where the branch begins. Default: the merge base with the default branch."
        ),
    ] = None,
    python: options.Python = None,
    profile: options.ProfileName = "default",
    environment: options.EnvironmentName = None,
    budget: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0.1, max=604_800, help="Wall-clock time in all.")
    ] = None,
    timeout: options.Timeout = None,
    jobs: options.Jobs = None,
    seed: options.Seed = None,
    as_json: options.AsJson = False,
    html: options.Html = None,
) -> None:
    """Find the flaky tests of a suite before they fail in CI, each with its cause and a repro."""
    from flakebot import api
    from flakebot.cli.running import INTERRUPTED, on_terminal

    with on_terminal() as terminal:
        found = api.scan(
            *paths or (),
            changed=changed,
            base=base,
            python=python,
            profile=profile,
            environment=environment,
            budget=budget,
            timeout=timeout,
            jobs=jobs,
            seed=seed,
            **terminal,
        )
    if as_json:
        from flakebot.render.scan.json import to_json

        print(to_json(found))
    else:
        from flakebot.render.scan.terminal import print_scan

        print_scan(found)
    if html:
        from flakebot.render.html import templates, write_page

        write_page(templates().get_template("scan.html").render(scan=found), html)
    raise typer.Exit(INTERRUPTED if found.interrupted else int(bool(found.entries or found.always_fail)))
