"""Letting a quarantined failure through on a retry. Whatever is in doubt gets the full triage."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date

from flakebot.method.gate import Excuse, through_gate
from flakebot.method.replay import in_ci_order, run_in_order
from flakebot.model.condition import After, Condition
from flakebot.model.failure import BUILD, Failure, Signature
from flakebot.model.quarantine import QuarantineEntry
from flakebot.model.question import Question, Replay
from flakebot.model.result import Result, Verdict
from flakebot.model.trial import Order, Outcome, Trial
from flakebot.trials.budget import Budget
from flakebot.trials.counts import Counts
from flakebot.trials.trials import Trials

# A test that fails half of the time fails this many retries once in 32, and is then triaged.
RETRIES = 5
# The rest of the budget is kept for the triage.
SHARE = 0.5


def retry(trials: Trials, question: Question, today: date, triage: Callable[[], Result]) -> Result:
    """`triage` gives the answer where the question's quarantine does not apply."""
    if (entry := question.quarantine) is None:
        return triage()
    why = why_not(entry, question, today) or _lacking_options(trials, question.replay)
    if not why:
        condition, retries = _retries(trials, question.replay)
        why = _against(entry, question, retries)
        if not why:
            return _let_through(trials, entry, question, condition, retries)
    result = triage()
    return replace(result, notes=(did_not_apply(why), *result.notes))


def did_not_apply(why: str) -> str:
    return f"Its quarantine did not apply: {why}."


def why_not(entry: QuarantineEntry, question: Question, today: date) -> str:
    """What is known before any retry. Empty if the entry may apply."""
    seen = question.signature or Signature(question.test)
    if entry.until < today:
        return f"it ran out on {entry.until}"
    if seen.kind == BUILD:
        return "a failure to build or import is never quarantined"
    if not entry.lists(seen):
        return f"it is for {entry.signature.in_words}, and this is another kind of failure, {seen.in_words}"
    if (entry.signature.kind and not seen.kind) or (seen.blank and not entry.signature.blank):
        return f"it is for {entry.signature.in_words}, and CI's output does not say how the test failed"
    return ""


def _lacking_options(trials: Trials, replay: Replay) -> str:
    lacking = [option for option in replay.options if option not in trials.source.profile.args]
    if trials.variables or not lacking:
        return ""
    return f"CI ran the tests with `{' '.join(lacking)}`, and a retry would not"


def _retries(trials: Trials, replay: Replay) -> tuple[Condition, list[Trial]]:
    """On fresh seeds, since CI's own may well repeat the failure."""
    trials.show("retrying it, since it is quarantined")
    time = trials.budget.until(SHARE)
    if _accompanied(trials, replay) and replay.seconds_before < time.left:
        whole = in_ci_order(trials, replay)
        # CI may not have collected the whole tree.
        for condition in (whole, whole.plus(After(replay.before))) if replay.before else (whole,):
            retries = _in_order(trials, condition, time)
            if any(trial.outcome is not Outcome.NOT_RUN for trial in retries):
                break
        if retries:
            return condition, retries
        time = trials.budget.part(trials.budget.left * SHARE)
    alone = replace(trials.natural(), isolation=trials.unbatched, solo=True)
    return alone, trials.run_on([trials.subject], alone, RETRIES, time.left, _passed, finish=True)[0]


def _accompanied(trials: Trials, replay: Replay) -> bool:
    """Whether CI is known to have run other tests in its process. A test binary always does."""
    return bool(replay.before) or not trials.runner.serial


def _in_order(trials: Trials, condition: Condition, time: Budget) -> list[Trial]:
    """A change can make the failure certain there, by what an earlier test leaves behind."""
    retries: list[Trial] = []
    condition = replace(condition, solo=True)
    for count in (1, RETRIES - 1):  # Each round runs the earlier tests again.
        seeds = trials.seeds(count, trials.unbatched)
        retries += run_in_order(trials, trials.subject, condition, seeds, time.left)
        if any(_passed(trial) or trial.outcome is Outcome.NOT_RUN for trial in retries):
            break
    return retries


def _passed(trial: Trial) -> bool:
    return trial.outcome is Outcome.PASSED


def _against(entry: QuarantineEntry, question: Question, retries: list[Trial]) -> str:
    counts, seen = Counts.of(retries), question.signature or Signature(question.test)
    for other in counts.signatures():
        if other.kind == BUILD or not (entry.lists(other) and seen.matches(other)):
            return f"a retry had another kind of failure, {other.in_words}"
    if counts.passing:
        return ""
    if counts.runs:
        return f"it failed every retry ({counts.tally()})"
    return "the test was skipped or did not run when retried" if retries else "no retry ended in time"


def _let_through(
    trials: Trials, entry: QuarantineEntry, question: Question, condition: Condition, retries: list[Trial]
) -> Result:
    in_ci = Failure(question.signature, question.message) if question.signature else None
    alone = _accompanied(trials, question.replay) and condition.order is Order.ALONE
    result = Result(
        question.test,
        Verdict.QUARANTINED,
        f"It passed on a retry, and is quarantined {entry.in_words}.",
        head=Counts.of(retries).tally(),
        condition=condition.words,
        failure=next((trial.failure for trial in retries if trial.failure), in_ci),
        notes=("There was no time to retry it with the tests that CI ran in the same process.",)
        if alone
        else (),
        quarantine=entry,
    )
    return through_gate(result, Excuse(unrun=question.unrun))
