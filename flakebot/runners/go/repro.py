"""Repro commands that need only the checkout and go."""

import posixpath
import shlex
from collections.abc import Mapping, Sequence

from flakebot.model.trial import Order
from flakebot.runners import shell
from flakebot.runners.go.build import GoPackage
from flakebot.runners.protocol import Recipe


def go_repro(
    recipe: Recipe,
    package: GoPackage,
    build_args: Sequence[str],
    binary_args: Sequence[str],
    env: Mapping[str, str],
) -> str:
    condition, go, args = recipe.condition, ["go", "test", *build_args], list(binary_args)
    folder = posixpath.join(".", package.folder).rstrip("/.") or "."
    if condition.order is Order.SHUFFLED:
        args.append(f"-test.shuffle={recipe.seeds.test if recipe.seeds else 'on'}")
    if recipe.timeout:
        args.append(f"-test.timeout={recipe.timeout:.2f}s")
    if recipe.repeats == 1 and not condition.load:
        return shell.with_env(shlex.join([*go, "-count=1", folder, *args]), env)
    # `-count` would repeat inside one process, where a test meets what it left behind.
    building = shell.with_env(f'{shlex.join(go)} -c -o "$t" {shlex.quote(folder)}', env)
    loop = shell.quietly_until_failure(shell.with_env(f'"$t" {shlex.join(args)}', env), recipe.repeats)
    steps = [
        building,
        *([] if folder == "." else [f"cd {shlex.quote(folder)}"]),
        shell.under_load(loop, condition),
    ]
    return f"""(export t="$(mktemp)"; trap 'rm -f "$t"' EXIT; {" && ".join(steps)})"""
