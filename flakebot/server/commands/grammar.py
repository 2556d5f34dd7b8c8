"""The commands, their options and their limits. The parser and `help` both read these tables."""

from dataclasses import dataclass
from enum import StrEnum

MOST_COMMANDS = 5
"""In one comment."""
MOST_TESTS = 20
"""For one command, after files and folders are expanded."""
LONGEST_ID = 1000
MOST_SECONDS = 3600


class Verb(StrEnum):
    SOAK = "soak"
    TRIAGE = "triage"
    FIX = "fix"
    VERIFY = "verify"
    DIVERGE = "diverge"
    BISECT = "bisect"
    RUN = "run"
    QUARANTINE = "quarantine"
    STATUS = "status"
    CANCEL = "cancel"
    HELP = "help"


@dataclass(frozen=True, slots=True)
class CommandOption:
    value: str
    """What stands for its value in the usage. Empty for a switch."""
    does: str
    bounds: range | None = None


OPTIONS = {
    "runs": CommandOption("N", "Trials of each test", range(1, 100_001)),
    "load": CommandOption("N", "CPU burners beside the trials", range(65)),
    "until-fail": CommandOption("", "Stop at the first failure"),
    "base": CommandOption("", "Compare with the base commit, and not with a second run"),
    "good": CommandOption("SHA", "A commit from before the test became flaky"),
    "profile": CommandOption("NAME", "`quick`, `default`, `contention`, `nightly`, or the repository's own"),
    "budget": CommandOption("SECONDS", "Time for each test", range(1, MOST_SECONDS + 1)),
    "environment": CommandOption("NAME", "Where to run. By default, where the test failed"),
    "commit": CommandOption(
        "SHA", "The pull request's head that you have read. Nothing runs if it has moved"
    ),
}


@dataclass(frozen=True, slots=True)
class Usage:
    does: str
    options: tuple[str, ...] = ()
    most_tests: int = 0


_COMMON = ("profile", "budget", "environment", "commit")

USAGE = {
    Verb.SOAK: Usage("Count failures over many runs", ("runs", "load", "until-fail", *_COMMON), MOST_TESTS),
    Verb.TRIAGE: Usage("Give the verdict, the cause and a command that fails", _COMMON, MOST_TESTS),
    Verb.FIX: Usage("Open a pull request with a proven patch", _COMMON, 1),
    Verb.VERIFY: Usage("Prove or refuse a fix", _COMMON, MOST_TESTS),
    Verb.DIVERGE: Usage("Name the first operation at which two runs differ", ("base", *_COMMON), 1),
    Verb.BISECT: Usage("Name the commit that made the test flaky", ("good", *_COMMON), 1),
    Verb.RUN: Usage("Rerun the failed CI jobs", ("commit",)),
    Verb.QUARANTINE: Usage("Open a pull request that quarantines the failure", (), MOST_TESTS),
    Verb.STATUS: Usage("Show the queue, and the tests' history", (), MOST_TESTS),
    Verb.CANCEL: Usage("Stop the experiments for this pull request or issue"),
    Verb.HELP: Usage("Show this"),
}


@dataclass(frozen=True, slots=True)
class BotCommand:
    """Stored in jobs, so a later release may only add a field with a default."""

    verb: Verb
    tests: tuple[str, ...] = ()
    runs: int | None = None
    load: int | None = None
    until_fail: bool = False
    base: bool = False
    profile: str | None = None
    budget: int | None = None
    environment: str | None = None
    commit: str | None = None
    good: str | None = None
    lowered: tuple[str, ...] = ()
    """The options whose number was past its limit, and is now the limit."""
