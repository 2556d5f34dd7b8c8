"""`flakebot soak`."""

import re
from enum import StrEnum
from typing import Annotated

import typer

from flakebot.cli import options
from flakebot.model.errors import UserError


class IsolationChoice(StrEnum):
    AUTO = "auto"
    BATCH = "batch"
    FORK = "fork"
    PROCESS = "process"


class OrderChoice(StrEnum):
    ALONE = "alone"
    SUITE = "suite"
    SHUFFLED = "shuffled"


def soak(
    tests: options.Tests = None,
    runs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Trials. With no --budget, exactly this many.")
    ] = None,
    until_fail: Annotated[bool, typer.Option("--until-fail", help="Stop at the first failure.")] = False,
    load: Annotated[int | None, typer.Option(metavar="N", min=0, max=256, help="CPU burners.")] = None,
    threads: Annotated[int | None, typer.Option(metavar="N", min=1, max=1024, help="Test threads.")] = None,
    jobs: options.Jobs = None,
    isolation: Annotated[
        IsolationChoice | None, typer.Option(case_sensitive=False, help="The cheapest kind of trial to use.")
    ] = None,
    order: Annotated[
        OrderChoice | None, typer.Option(case_sensitive=False, help="Run it alone, or with its file.")
    ] = None,
    command: Annotated[
        str | None, typer.Option(metavar="SHELL", help="Soak this command, judged by its exit status.")
    ] = None,
    junit: Annotated[
        str | None, typer.Option(metavar="FILE", help="Judge --command by the report that it writes.")
    ] = None,
    replay: Annotated[
        str | None, typer.Option(metavar="SEEDS", help="Run one trial with the seeds that a soak printed.")
    ] = None,
    python: options.Python = None,
    profile: options.ProfileName = "default",
    environment: options.EnvironmentName = None,
    budget: options.Budget = None,
    timeout: options.Timeout = None,
    seed: options.Seed = None,
    as_json: options.AsJson = False,
    html: options.Html = None,
) -> None:
    """Run a test many times, and count its failures."""
    from flakebot import api
    from flakebot.cli.running import finish, on_terminal
    from flakebot.model.trial import Seeds

    if replay and not re.fullmatch(r"(\d{1,10}\.){2}\d{1,10}", replay.strip()):
        raise UserError(f"--replay {replay}: expected three numbers, as in 12.34.56")
    with on_terminal() as terminal:
        results = api.soak(
            *tests or (),
            runs=runs,
            until_fail=until_fail,
            load=load,
            threads=threads,
            isolation=isolation,
            order=order,
            command=command,
            junit=junit,
            replay=Seeds(*map(int, replay.split("."))) if replay else None,
            python=python,
            profile=profile,
            environment=environment,
            budget=budget,
            timeout=timeout,
            jobs=jobs,
            seed=seed,
            **terminal,
        )
    finish(results, terminal, as_json, html)
