"""Running a whole suite, to find the tests that are worth a triage."""

from flakebot.causes.errors import Reading
from flakebot.model.condition import company
from flakebot.model.failure import Failure, Signature
from flakebot.model.interventions import WatchChecks, WholeSuite
from flakebot.model.result import Margin, Sweep
from flakebot.model.trial import Order, Trial
from flakebot.runners.pytest.exchange import read_failure
from flakebot.trials.trials import Trials

# A check whose error varies, and has used this share of its bound, is a flake that has not failed yet.
NEAR = 0.5


def sweep(trials: Trials, order: Order, rounds: int) -> Sweep:
    """Each round is a fresh process, with new seeds."""
    if not trials.can(WholeSuite):
        return _test_by_test(trials, order, rounds)
    condition = trials.natural().plus(company(order, (".",)), WholeSuite(), WatchChecks())
    failures: dict[Signature, Failure] = {}
    checks: dict[tuple[str, str], list[Reading]] = {}
    done = 0
    while done < rounds and trials.budget.left:
        trials.show("running the suite", done=done / rounds)
        ran = [t for t in trials.run(condition, min(trials.source.jobs, rounds - done)) if "suite" in t.seen]
        if not ran:
            break
        done += len(ran)
        for trial in ran:
            _read(trial, failures, checks)
    margins = []
    for (test, site), seen in checks.items():
        worst = max(seen, key=lambda reading: reading.error / reading.bound)
        if NEAR * worst.bound <= worst.error <= worst.bound and len({reading.error for reading in seen}) > 1:
            margins.append(Margin(test, site, worst.parameter, worst.error, worst.bound, len(seen)))
    margins.sort(key=lambda margin: -margin.error / margin.bound)
    return Sweep(done, tuple(failures.values()), tuple(margins))


def _read(
    trial: Trial, failures: dict[Signature, Failure], checks: dict[tuple[str, str], list[Reading]]
) -> None:
    for test, result in trial.seen["suite"].items():
        if "failure" in result:
            failure = read_failure(test, result["failure"])
            failures.setdefault(failure.signature, failure)
        for site, reading in (result.get("seen", {}).get("checks") or {}).items():
            if reading["bound"]:
                checks.setdefault((test, site), []).append(Reading(**reading))


def _test_by_test(trials: Trials, order: Order, rounds: int) -> Sweep:
    """For a runner that reports on one test at a time."""
    runner = trials.runner
    tests = runner.tests(())
    failures: dict[Signature, Failure] = {}
    done = 0
    while done < rounds and trials.budget.left and tests:
        for test in tests:
            one = Trials(trials.source, test, trials.budget.left or 1e-9)
            condition = trials.natural().plus(company(order, runner.scopes(test, ())[0]))
            failures.update({t.failure.signature: t.failure for t in one.run(condition, 1) if t.failure})
        done += bool(trials.budget.left)
    return Sweep(done, tuple(failures.values()), ())
