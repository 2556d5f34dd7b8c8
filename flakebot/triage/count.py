"""A soak: counting failures on head under a profile, with no verdict."""

from dataclasses import replace

from flakebot.model.errors import CannotRun
from flakebot.model.result import Result
from flakebot.model.trial import Condition, Isolation, Order, Seeds, Trial
from flakebot.soak.bench import Bench
from flakebot.soak.counts import Counts
from flakebot.soak.series import USUAL_CONTROLS, Controls, Series
from flakebot.triage.conditions import describe
from flakebot.triage.contact import does_not_build, why_not_run
from flakebot.triage.repro import replay_command

# With fewer runs no later fresh process comes, so the first ones are not cut short on a busy machine.
SHORT_SOAK = 100


def soak(bench: Bench, until_fail: bool) -> Result:
    profile, condition = bench.lab.profile, _condition(bench)
    controls = Controls(USUAL_CONTROLS.runs) if profile.runs < SHORT_SOAK else USUAL_CONTROLS
    series = Series(bench, condition, cheapest=profile.isolation, controls=controls)
    bench.show("soaking")

    def enough(trial: Trial) -> bool:
        return does_not_build(trial) or (until_fail and trial.failure is not None)

    series.extend(profile.runs, step="soaking", until=enough)
    while not until_fail and series.give_up_what_is_in_doubt():
        series.extend(profile.runs, step="soaking", until=enough)
    counts, notes = series.counts(), series.notes
    if counts.runs < profile.runs and not bench.lab.stop.is_set() and not (until_fail and counts.failures):
        notes.append(
            f"The budget of {bench.budget:g} s ended after {counts.runs:,} of {profile.runs:,} runs."
        )
    if counts.absent:
        notes.append(f"In {counts.absent:,} more trials the test was skipped or did not run.")
    fresh = series.counts(isolation=Isolation.PROCESS).runs
    how = (
        f"; {fresh:,} in fresh processes, the rest {_HOW[series.condition.isolation]}"
        if fresh < counts.runs
        else ""
    )
    return replace(_result(bench, counts, notes), condition=describe(condition) + how)


def replay(bench: Bench, seeds: Seeds) -> Result:
    condition = _condition(bench)
    return replace(
        _result(bench, Counts.of(bench.run(condition, [seeds])), []), condition=describe(condition)
    )


_HOW = {Isolation.BATCH: "batched or forked", Isolation.FORK: "forked", Isolation.PROCESS: ""}


def _condition(bench: Bench) -> Condition:
    order = bench.lab.profile.order
    scope = () if order is Order.ALONE else bench.subject.runner.scopes(bench.test, ())[0]
    return replace(bench.natural(), order=order, scope=scope)


def _result(bench: Bench, counts: Counts, notes: list[str]) -> Result:
    failing = [counts.failing[signature][0] for signature in counts.signatures()]
    if counts.why_absent and not counts.runs:
        raise CannotRun(why_not_run(bench.test, counts.why_absent))
    if failing and does_not_build(failing[0]) and not counts.passing:
        raise CannotRun(why_not_run(bench.test, failing[0]))
    if not counts.runs and not bench.lab.stop.is_set():
        raise CannotRun(f"not one trial of {bench.test} ended within {bench.budget:g} s; raise the budget")
    for trial in failing[:4]:
        assert trial.failure
        signature, profile = trial.failure.signature, bench.lab.profile.name
        command = replay_command(bench.test, trial.seeds) + (
            f" --profile {profile}" if profile != "default" else ""
        )
        notes.append(f"{counts.tally(signature)} with {signature.in_words}. Replay one: `{command}`")
    return Result(
        bench.test, head=counts.tally(), failure=failing[0].failure if failing else None, notes=tuple(notes)
    )
