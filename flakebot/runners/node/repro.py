"""Repro commands that need only the checkout and its packages."""

import shlex
from collections.abc import Mapping, Sequence

from flakebot.runners import shell
from flakebot.runners.node.packages import Tool
from flakebot.runners.node.script import MATH_RANDOM, moving, script, script_name, seeding
from flakebot.runners.node.steps import Step, name_filter
from flakebot.runners.protocol import Recipe

# Stands for a temporary folder until the command has been quoted.
FOLDER = "FLAKEBOT_FOLDER"


def node_repro(
    recipe: Recipe,
    steps: Sequence[Step],
    usual: Sequence[str],
    options: Sequence[str],
    env: Mapping[str, str],
) -> str:
    """The last step has the test. `usual` are the names in its file, in their order there."""
    plan = dict(moving(recipe.condition))
    if recipe.seeds and any(pin.startswith((MATH_RANDOM, "hash")) for pin in recipe.pins):
        plan |= seeding(recipe.seeds)
    writes, commands = [], []
    for number, step in enumerate(steps):
        tool, own, more, path = step.package.tool, dict(plan), list(options), None
        names = [name for chosen in step.order.values() for name in chosen]
        if names and (step is not steps[-1] or names == [name for name in usual if name in names]):
            more += [name_filter(tool, names)] if len(step.order) == len(step.files) else []
        elif names:
            own["order"] = step.order
        if own:
            path = f"{FOLDER}/{number or ''}{script_name(tool)}"
            writes.append(f"printf %s {shlex.quote(script(tool, own))} > {path}")
        words = [*(() if tool is Tool.NODE else ("npx", "--no", "--")), *step.command(path, more)]
        limit = f"timeout -v {recipe.timeout:.2f} " if recipe.timeout else ""
        command = shell.with_env(limit + shlex.join(words), {**dict(step.package.env), **env})
        commands.append(shell.in_folder(command, step.package.folder))
    once = commands[0] if len(commands) == 1 else f"({'; '.join(commands)})"
    looped = shell.until_failure(once.replace(FOLDER, '"$t"'), recipe.repeats)
    command = shell.under_load(looped, recipe.condition)
    if not writes:
        return command
    prepare = " && ".join(writes).replace(FOLDER, '"$t"')
    return f"""(export t="$(mktemp -d)"; trap 'rm -rf "$t"' EXIT; {prepare} && {command})"""
