"""A soak: counting failures on head under a profile, with no verdict."""

from dataclasses import replace

from flakebot.method.first_trials import does_not_build, why_not_run
from flakebot.method.repro import replay_command
from flakebot.model.condition import Condition, company
from flakebot.model.errors import CannotRun
from flakebot.model.result import Result
from flakebot.model.trial import Isolation, Order, Seeds, Trial
from flakebot.model.words import plural
from flakebot.trials.counting import USUAL_CONTROLS, AuditedCount, Controls
from flakebot.trials.counts import Counts
from flakebot.trials.trials import Trials

# With fewer runs no later fresh process comes, so the first ones are not cut short on a busy machine.
SHORT_SOAK = 100


def soak(trials: Trials, until_fail: bool, first: Seeds | None = None) -> Result:
    """`first` are the seeds of the first trial."""
    profile, condition = trials.source.profile, _condition(trials)
    controls = Controls(USUAL_CONTROLS.runs) if profile.runs < SHORT_SOAK else USUAL_CONTROLS
    count = AuditedCount(trials, condition, cheapest=profile.isolation, controls=controls, first=first)
    trials.show("soaking")

    def enough(trial: Trial) -> bool:
        return does_not_build(trial) or (until_fail and trial.failure is not None)

    count.extend(profile.runs, step="soaking", until=enough)
    while not until_fail and count.give_up_what_is_in_doubt():
        count.extend(profile.runs, step="soaking", until=enough)
    counts = count.counts()
    if first and not counts.failures:
        count.notes.append("It failed once in a batch, and not in these trials, which were audited.")
    fresh = count.counts(isolation=Isolation.PROCESS).runs
    how = (
        f"; {fresh:,} in fresh processes, the rest {_HOW[count.condition.isolation]}"
        if fresh < counts.runs
        else ""
    )
    return replace(summary(trials, counts, count.notes, until_fail), condition=condition.words + how)


def summary(trials: Trials, counts: Counts, notes: list[str], until_fail: bool = False) -> Result:
    """Raises `CannotRun` if the test never ran."""
    runs, stopped = trials.source.profile.runs, trials.source.stop.is_set()
    if counts.runs < runs and not stopped and not (until_fail and counts.failures):
        notes.append(
            f"The budget of {trials.budget.total:g} s ended after {counts.runs:,} of {plural(runs, 'run')}."
        )
    if counts.absent:
        notes.append(f"In {plural(counts.absent, 'more trial')} the test was skipped or did not run.")
    return _result(trials, counts, notes)


def replay(trials: Trials, seeds: Seeds) -> Result:
    condition = _condition(trials)
    return replace(_result(trials, Counts.of(trials.run(condition, [seeds])), []), condition=condition.words)


_HOW = {Isolation.BATCH: "batched or forked", Isolation.FORK: "forked", Isolation.PROCESS: ""}


def _condition(trials: Trials) -> Condition:
    order = trials.source.profile.order
    scope = () if order is Order.ALONE else trials.runner.scopes(trials.test, ())[0]
    return trials.natural().plus(company(order, scope))


def _result(trials: Trials, counts: Counts, notes: list[str]) -> Result:
    failing = [counts.failing[signature][0] for signature in counts.signatures()]
    if counts.why_absent and not counts.runs:
        raise CannotRun(why_not_run(trials.test, counts.why_absent))
    if failing and does_not_build(failing[0]) and not counts.passing:
        raise CannotRun(why_not_run(trials.test, failing[0]))
    if not counts.runs and not trials.source.stop.is_set():
        raise CannotRun(
            f"not one trial of {trials.test} ended within {trials.budget.total:g} s; raise the budget"
        )
    for trial in failing[:4]:
        assert trial.failure
        signature, profile = trial.failure.signature, trials.source.profile.name
        command = replay_command(trials.test, trial.seeds) + (
            f" --profile {profile}" if profile != "default" else ""
        )
        notes.append(f"{counts.tally(signature)} with {signature.in_words}. Replay one: `{command}`")
    return Result(
        trials.test, head=counts.tally(), failure=failing[0].failure if failing else None, notes=tuple(notes)
    )
