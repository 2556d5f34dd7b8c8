"""`leftover-state`: the test passes once, and fails when it runs again in the same process or folder.

Files outside the project and the temporary folder are never cleaned up between trials. A test that trips over
its own file there fails every trial but the first, and gets no weakness.
"""

from dataclasses import replace

from flakebot.causes.evidence import Evidence
from flakebot.causes.left_state import LeftState, trace_state
from flakebot.causes.samples import named
from flakebot.method.repro import find_repro
from flakebot.model.condition import Condition
from flakebot.model.result import Result, Verdict, Weakness, WeaknessFinding
from flakebot.model.second_run import SecondRun
from flakebot.model.trial import Outcome, Trial
from flakebot.trials.budget import Budget
from flakebot.trials.counts import Counts
from flakebot.trials.trials import Trials

# So many trials in a row must pass and then fail. A test that merely flakes seldom does that.
IN_A_ROW = 3
# Of the time that is left. The rest is for the repro.
SHARE = 0.7


def with_weaknesses(result: Result, trials: Trials) -> Result:
    """The verdict stays as it is. One that blames the change has more urgent things to say."""
    if result.verdict not in (Verdict.FLAKE, Verdict.NOT_REPRODUCED):
        return result
    found = leftover_state(trials)
    return replace(result, weakness_findings=(found,)) if found else result


def leftover_state(trials: Trials) -> WeaknessFinding | None:
    found = second_run(trials, trials.budget.part(trials.budget.left * SHARE))
    return found and replace(found[0], repro=find_repro(found[1])[0])


def second_run(trials: Trials, time: Budget) -> tuple[WeaknessFinding, Evidence] | None:
    if not (found := second_run_failures(trials, time)):
        return None
    twice, counts = found
    again = twice.get(SecondRun)
    assert again
    evidence = Evidence.of(trials, time, twice, counts, counts.signatures()[0])
    if not (contrast := evidence.contrast(twice, twice.without(SecondRun))).removed:
        return None
    evidence = evidence.under(twice, contrast.control)
    state = _files_left(evidence.witness) if again.new_process else trace_state(evidence, twice)
    finding = WeaknessFinding(
        Weakness.LEFTOVER_STATE,
        f"It fails when it runs {again.words}, because its first run {state.words}.",
        "Have the test undo what it changes, or work on a fresh copy from a fixture of its own.",
        (*contrast.arms("on the second run", "on the first"), *state.arms),
        state.details,
        evidence.witness.failure,
        state=state.changes,
    )
    return finding, replace(evidence, leaves_files=state.files or again.new_process)


def second_run_failures(trials: Trials, time: Budget) -> tuple[Condition, Counts] | None:
    """The first kind of second run that failed in each of a few trials."""
    once = replace(trials.natural(), isolation=trials.source.profile.isolation or trials.unbatched, solo=True)
    for again in (SecondRun(), SecondRun(new_process=True)) if trials.can(SecondRun) else ():
        trials.show(f"running it {again.words}")
        twice = once.unbatched().plus(again)
        ran = trials.run(twice, 1, time.left)
        if ran and _only_the_second_fails(ran[0]):
            ran += trials.run(twice, IN_A_ROW - 1, time.left)
            if all(map(_only_the_second_fails, ran)):
                return twice, Counts.of(ran)
    return None


def _only_the_second_fails(trial: Trial) -> bool:
    return trial.outcome is Outcome.FAILED and trial.seen.get(SecondRun.instrument) == Outcome.PASSED


def _files_left(trial: Trial) -> LeftState:
    paths = trial.seen.get("left")
    return (
        LeftState(f"leaves {named(list(map(str, paths)))}")
        if isinstance(paths, list) and paths
        else LeftState()
    )
