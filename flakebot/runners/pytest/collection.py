"""What pytest has to collect for a trial, and what its collection already decides."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from flakebot.model.condition import Condition
from flakebot.model.failure import BUILD, Failure, Signature
from flakebot.model.interventions import WholeSuite
from flakebot.model.trial import Outcome, Seeds, Trial
from flakebot.runners.protocol import Request
from flakebot.runners.pytest.ids import file_of


def paths_to_collect(test: str, condition: Condition) -> list[str]:
    """Arguments that make pytest load the test, its siblings and the scope, each once and in CI's order."""
    if "." in condition.scope:
        return []
    paths = {*condition.scope, *map(file_of, (test, *condition.siblings))} - {""}
    outermost = [path for path in paths if paths.isdisjoint(accumulate(path.split("/")[:-1], "{}/{}".format))]
    return sorted(outermost, key=lambda path: path.split("/"))


def import_error(test: str, collected: dict[str, Any]) -> str | None:
    """Why the test's module does not load, if it does not."""
    if "tests" not in collected:
        crashed, log = collected.get("failure", {}).get("message", ""), collected["log"]
        return f"{crashed}\n{log}".strip() if crashed or "conftest" in log else None
    return _covering(test, collected["broken"])


def _covering(test: str, by_collector: dict[str, str]) -> str | None:
    found = (
        text
        for at, text in by_collector.items()
        if at == "." or f"{test}::".startswith((f"{at}::", f"{at}/"))
    )
    return next(found, None)


def without_running(request: Request, collected: dict[str, Any], seeds: Seeds, runner: str) -> Trial | None:
    """The trial, if collection already decides it."""
    test, tests = request.test, collected.get("tests", ())
    if test in tests or ("tests" in collected and request.condition.get(WholeSuite)):
        return None
    if error := import_error(test, collected):
        return _does_not_import(test, error, seeds)
    if "tests" not in collected:
        return Trial(Outcome.NOT_RUN, seeds, note=f"{runner} did not start: {collected['log']}")
    if reason := _covering(test, collected["skipped"]):
        return Trial(Outcome.SKIPPED, seeds, note=reason)
    if test and "::" not in test:
        return Trial(Outcome.PASSED, seeds)  # A module stands for its own import.
    return Trial(Outcome.NOT_RUN, seeds, note=f"{runner} does not collect {test}")


def listed(condition: Condition, seeds: Seeds) -> Sequence[str]:
    """The tests that a trial of the whole suite is to run."""
    return suite.orders[seeds.test] if (suite := condition.get(WholeSuite)) else ()


def lost_at_import(tests: Sequence[str], collected: dict[str, Any], seeds: Seeds) -> list[tuple[str, Trial]]:
    """The parts of a suite's trial whose modules do not load."""
    present = set(collected["tests"] if collected["broken"] else tests)
    errors = ((test, import_error(test, collected)) for test in tests if test not in present)
    return [(test, _does_not_import(test, error, seeds)) for test, error in errors if error]


def _does_not_import(test: str, error: str, seeds: Seeds) -> Trial:
    return Trial(Outcome.FAILED, seeds, failure=Failure(Signature(test, BUILD), error, file_of(test)))
