"""Reading what the recorder wrote in each of a command's pytest processes."""

import json
import os
import random
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flakebot.model.failure import BUILD, Failure, Signature
from flakebot.model.trial import Outcome, RecordedSeed, Seeds
from flakebot.runners.pytest.exchange import read_failure
from flakebot.trials.dice import SEED_BITS


@dataclass(frozen=True, slots=True)
class PytestStart:
    """How a pytest was started."""

    python: str
    cwd: Path
    args: tuple[str, ...]
    environ: Mapping[str, str]
    drawn_hash_seed: bool
    """Whether PYTHONHASHSEED was drawn for this run, by us or by tox, and is not the project's choice."""


@dataclass(slots=True)
class RecordedTest:
    test: str
    """With its file's absolute path."""
    time: float = 0.0
    outcome: Outcome = Outcome.CRASHED
    """Until its end is read."""
    seconds: float = 0.0
    failure: Failure | None = None
    seed: int | None = None
    """pytest-randomly's."""
    states: Mapping[str, list[Any]] = field(default_factory=dict)


@dataclass(slots=True)
class RecordedProcess:
    session: str
    """xdist's workers have their controller's."""
    worker: str
    pid: int
    start: PytestStart
    distribution: str = ""
    """As in `Replay`. Only the controller knows it."""
    tests: list[RecordedTest] = field(default_factory=list)
    """In the order in which they ran. A module that does not import stands as a test."""
    collected: int = 0
    only_tests_failed: bool = False
    """Whether it ran to its end, and would have succeeded but for its failed tests."""

    def seeds_of(self, test: RecordedTest) -> Seeds:
        dice, hashed = random.SystemRandom(), self.start.environ.get("PYTHONHASHSEED", "")
        own = RecordedSeed(dice.getrandbits(SEED_BITS), test.states) if test.seed is None else test.seed
        return Seeds(own, dice.getrandbits(SEED_BITS), int(hashed) if hashed.isdigit() else 0)


def read_records(folder: Path) -> list[RecordedProcess]:
    files = sorted((folder / "records").glob("*.jsonl"), key=os.path.getmtime)
    return list(filter(None, map(_process, files)))


def _process(file: Path) -> RecordedProcess | None:
    lines = _lines(file)
    if not (first := next(lines, None)):
        return None
    start = PytestStart(
        first["python"], Path(first["cwd"]), tuple(first["args"]), first["environ"], first["drawn_hash_seed"]
    )
    process = RecordedProcess(first["session"], first["worker"], first["pid"], start, first["distribution"])
    tests = process.tests
    for line in lines:
        if "test" in line:
            tests.append(RecordedTest(line["test"], line["time"]))
        elif "outcome" in line:
            tests[-1].outcome, tests[-1].seconds = Outcome(line["outcome"]), line["seconds"]
            if tests[-1].outcome is Outcome.FAILED and not tests[-1].failure:  # It could not be described.
                tests[-1].failure = Failure(Signature(tests[-1].test))
        elif "failure" in line:
            tests[-1].failure = read_failure(tests[-1].test, line["failure"])
            tests[-1].seed = line["seed"] if isinstance(line["seed"], int) else None
        elif "states" in line:
            tests[-1].states = line["states"]
        elif "broken" in line:
            failure = Failure(Signature(line["broken"], BUILD), line["message"], line["broken"])
            tests.append(RecordedTest(line["broken"], line["time"], outcome=Outcome.FAILED, failure=failure))
        elif "collected" in line:
            process.collected = line["collected"]
        elif "finished" in line:
            process.only_tests_failed = line["only_tests_failed"]
            if tests and tests[-1].outcome is Outcome.CRASHED:  # It called `pytest.exit`.
                tests[-1].outcome = Outcome.NOT_RUN
    return process


def _lines(file: Path) -> Iterator[dict[str, Any]]:
    with file.open("rb") as stream:
        for line in stream:
            with suppress(ValueError):  # The process may have been killed in the middle of one.
                yield json.loads(line)
