"""Pieces of `sh` for repro commands."""

import shlex
from collections.abc import Mapping

from flakebot.model.condition import Condition

# `kill -0` is a builtin: the loop spins, and ends by itself when its owner has gone.
BURNER = 'while kill -0 "$0"; do :; done'
FIRST_CORE = "$(taskset -cp $$ | sed 's/.*: //; s/[-,].*//')"
NOT_STARTED = (126, 127)
"""The statuses of a command that the shell could not run."""
TIMED_OUT = "timeout: sending signal "
"""What `timeout -v` prints."""


def with_env(command: str, env: Mapping[str, str]) -> str:
    return " ".join([*(f"{name}={shlex.quote(value)}" for name, value in env.items()), command])


def until_failure(command: str, repeats: int) -> str:
    """In a subshell, so that pasting it does not close the terminal."""
    return command if repeats == 1 else f"(for i in $(seq {repeats}); do {command} || exit 1; done)"


def quietly_until_failure(command: str, repeats: int) -> str:
    """For a subshell or a script. Of thousands of runs, only the one that fails is printed."""
    if repeats == 1:
        return command
    return f'for i in $(seq {repeats}); do out=$({command} 2>&1) || {{ echo "$out"; exit 1; }}; done'


def under_load(command: str, condition: Condition) -> str:
    """Run beside the condition's burners, which end when the command does."""
    if not condition.load:
        return command
    burners = (
        f"for i in $(seq {condition.load}); do setsid sh -c {shlex.quote(BURNER)} $$ >/dev/null 2>&1 & done"
    )
    pin = f"taskset -c {FIRST_CORE} " if condition.one_core else ""
    return f"{pin}sh -c {shlex.quote(f'{burners}; {command}')}"


def in_folder(command: str, root: str) -> str:
    return command if root == "." else f"(cd {shlex.quote(root)} && {command})"


def in_a_copy(command: str) -> str:
    """For a folder that must stay as it is. pytest's bytecode holds the path that it was compiled at."""
    copy = 'mkdir "$TMPDIR/tree" && cp -pPRx . "$TMPDIR/tree" && cd "$TMPDIR/tree"'
    prepare = f"{copy} && find . -name '*-pytest-*.pyc' -delete"
    return f"TMPDIR=$(mktemp -d) && export TMPDIR && trap 'rm -rf \"$TMPDIR\"' EXIT && {prepare} && {command}"
