"""Whether two failures with one signature say the same thing."""

import re
from collections.abc import Sequence

from flakebot.model.trial import Trial

# What differs between two runs of the same code: addresses, paths, line numbers, thread ids and durations.
INCIDENTAL = re.compile(r"0x[0-9a-fA-F]+|\S*/\S+|(?<=\w):\d+|(?<=' )\(\d+\)|\d[\d.]* ?(?:[mµ]?s|seconds)\b")
FLOAT = re.compile(r"\d+\.\d+(?:[eE][-+]?\d+)?")
KIND = re.compile(r"^(?:E +)?(?:[\w.]*(?:Error|Exception|Failed|Warning)\b:?\s*)*")


def plain(message: str) -> str:
    """Machines differ in the last digits of a float."""
    rounded = FLOAT.sub(lambda found: f"{float(found[0]):.4g}", INCIDENTAL.sub("", message))
    return " ".join(rounded.split())


def same(first: str, second: str) -> bool:
    return plain(first) == plain(second)


def steady(trials: Sequence[Trial]) -> str:
    """Their message, if there are several and they agree on it."""
    said = [trial.failure.message for trial in trials if trial.failure]
    return said[0] if len(said) > 1 and all(same(said[0], other) for other in said) else ""


def contradicts(in_ci: str, here: str) -> bool:
    """A report may shorten a message, or add to it, so only first lines that are whole are compared."""
    theirs, ours = (plain(gist(message)) for message in (in_ci, here))
    if not theirs or not ours or "..." in theirs + ours or "…" in theirs + ours:
        return False
    return f" {theirs} " not in f" {plain(here)} " and f" {ours} " not in f" {plain(in_ci)} "


def gist(message: str) -> str:
    """The first line that says more than the kind of error."""
    return next(filter(None, (KIND.sub("", line.strip()) for line in message.splitlines())), "")


def quote(message: str) -> str:
    return f"`{gist(message)[:120].replace('`', ' ')}`"
