"""`flakebot soak`."""

import re
from dataclasses import replace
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
    from flakebot.cli.local import Local
    from flakebot.model.trial import Isolation, Order, Seeds

    if replay and not re.fullmatch(r"(\d{1,10}\.){2}\d{1,10}", replay.strip()):
        raise UserError(f"--replay {replay}: expected three numbers, as in 12.34.56")
    local = Local(tests or (), profile, python, environment)
    if command:
        local.like = replace(local.like, runner="command", command=command, junit=junit)
    if not tests and not local.like.command:
        raise UserError("name a test to soak, or give --command")
    local.override(
        runs=runs, load=load, threads=threads, jobs=jobs, budget=budget, timeout=timeout, seed=seed
    )
    local.override(order=order and Order(order))
    if isolation:
        local.profile = replace(
            local.profile, isolation=None if isolation == "auto" else Isolation(isolation)
        )
    if runs and not budget:
        local.profile = replace(local.profile, budget=None)
    with local.engine(None) as engine:
        if replay:
            seeds = Seeds(*map(int, replay.split(".")))
            results = local.each_test(engine.tests, lambda test: engine.replay(test, seeds))
        else:
            results = local.each_test(engine.tests, lambda test: engine.soak(test, until_fail))
    local.finish(results, as_json, html)
