"""Running a whole suite, to find the tests that are worth a triage."""

from dataclasses import replace

from flakebot.causes.errors import Reading
from flakebot.model.failure import Failure, Signature
from flakebot.model.result import Margin, Sweep
from flakebot.model.trial import Order, Trial
from flakebot.runners.pytest_worker import read_failure
from flakebot.soak.bench import Bench

# A check whose error varies, and has used this share of its bound, is a flake that has not failed yet.
NEAR = 0.5


def sweep(bench: Bench, order: Order, rounds: int) -> Sweep:
    """Each round is a fresh process, with new seeds."""
    if "suite" not in bench.subject.runner.probes:
        return _test_by_test(bench, order, rounds)
    condition = replace(bench.natural(), order=order, scope=(".",), probes={"suite": {}, "checks": {}})
    failures: dict[Signature, Failure] = {}
    checks: dict[tuple[str, str], list[Reading]] = {}
    done = 0
    while done < rounds and bench.left:
        bench.show("running the suite", done=done / rounds)
        trials = [t for t in bench.run(condition, min(bench.lab.jobs, rounds - done)) if "suite" in t.seen]
        if not trials:
            break
        done += len(trials)
        for trial in trials:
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


def _test_by_test(bench: Bench, order: Order, rounds: int) -> Sweep:
    """For a runner that reports on one test at a time."""
    runner = bench.subject.runner
    tests = runner.tests(())
    failures: dict[Signature, Failure] = {}
    done = 0
    while done < rounds and bench.left and tests:
        for test in tests:
            one = Bench(bench.lab, test, bench.left or 1e-9)
            condition = replace(bench.natural(), order=order, scope=runner.scopes(test, ())[0])
            failures.update({t.failure.signature: t.failure for t in one.run(condition, 1) if t.failure})
        done += bool(bench.left)
    return Sweep(done, tuple(failures.values()), ())
