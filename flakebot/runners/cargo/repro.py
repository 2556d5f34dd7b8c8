"""Repro commands that need only the checkout and cargo."""

import shlex
from collections.abc import Mapping, Sequence

from flakebot.model.ambient import PreloadedClock
from flakebot.model.trial import Order
from flakebot.runners import shell
from flakebot.runners.cargo.launch import TargetRunner
from flakebot.runners.cargo.trial import UNSTABLE, shuffled
from flakebot.runners.protocol import Recipe


def cargo_repro(
    recipe: Recipe,
    cargo_args: Sequence[str],
    binary_args: Sequence[str],
    env: Mapping[str, str],
    runner: TargetRunner,
    among: str = "",
) -> str:
    """`among` is a script that runs the binary, with other tests in processes of their own."""
    condition, cargo, rest = recipe.condition, ["cargo", "test", *cargo_args], list(binary_args)
    if condition.order is Order.SHUFFLED:
        rest += shuffled(recipe.seeds.test) if recipe.seeds else ["-Zunstable-options", "--shuffle"]
    # These are set for the binary alone: in cargo's own environment they would change the build.
    clock = condition.get(PreloadedClock)
    own = {**(UNSTABLE if "-Zunstable-options" in rest else {}), **(clock.env if clock else {})}
    env = {name: value for name, value in env.items() if name not in own}
    plain = f'{runner.binary} "$@"'
    limit = f"timeout -v {recipe.timeout:.2f} " if recipe.timeout else ""
    run = shell.with_env(limit + (f'sh -c {shlex.quote(among)} "$0" "$@"' if among else plain), own)
    script = shell.quietly_until_failure(run, recipe.repeats)
    flags, variables = runner.replaced_by(script) if script != plain else ((), {})
    command = shell.with_env(shlex.join([*cargo, *flags, *(["--", *rest] if rest else [])]), env | variables)
    if not condition.load:
        return command
    building = shell.with_env(shlex.join([*cargo, "--no-run"]), env)
    return f"{building} && {shell.under_load(command, condition)}"
