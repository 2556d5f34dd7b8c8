"""A test that fails on head and passes on base, from the same seeds, every time. That is cheap to show.

Once a change is shown to break one test, its other failures get only this check. Those that pass it are
listed under the first one's report, and any other gets a triage of its own.
"""

from collections.abc import Sequence
from dataclasses import replace

from flakebot.causes.evidence import Evidence
from flakebot.method import verdict
from flakebot.method.first_trials import FirstTrials
from flakebot.method.repro import find_repro
from flakebot.model.failure import BUILD, Failure, Signature
from flakebot.model.question import Question
from flakebot.model.result import Result, Verdict
from flakebot.model.trial import Outcome, Trial
from flakebot.trials.counts import Counts
from flakebot.trials.source import Revision
from flakebot.trials.trials import Trials

# At equal rates, this many failures against as many passes come less than once in 10,000 times.
PAIRS = 8
SHARE = 0.2
"""Of the budget."""


def announce_if_plain(trials: Trials, question: Question, first: FirstTrials) -> None:
    """Whether head ever passes, and why it fails, can take much longer than whose fault it is."""
    if (signature := _parted(question, first.head, first.base)) and not trials.slow:
        head, base = _pairs(trials)
        if head.tally(signature).failures == base.tally().passes == PAIRS:
            trials.announce(Verdict.REGRESSION, head.tally(), base.tally())


def is_plain(result: Result) -> bool:
    """Whether it can stand for the other tests that the change breaks."""
    passes_on_base = result.base is not None and not result.base.failures
    return result.verdict is Verdict.REGRESSION and passes_on_base and not result.findings


def also_broken(trials: Trials, question: Question, earlier: Sequence[Result]) -> Result | None:
    """With no search and no fresh processes, since the change is to blame already. None if in any doubt."""
    forked = replace(trials.natural(), isolation=trials.unbatched)
    ran = trials.run_on([Revision.HEAD, Revision.BASE], forked, 1, trials.budget.total * SHARE)
    signature = _parted(question, ran[0][0], ran[1][0]) if all(ran) else None
    if not signature or verdict.EVERY_TIME * trials.slowest > SHARE * trials.budget.left * trials.source.jobs:
        return None
    cheapest = replace(forked, isolation=trials.runner.isolations[0])
    head, base = _pairs(trials)
    head += Counts.of(trials.run(cheapest, verdict.EVERY_TIME - PAIRS, trials.budget.total * SHARE))
    if head.tally(signature).failures < verdict.EVERY_TIME or base.tally().passes < PAIRS:
        return None

    failure = ran[0][0].failure
    same = next((result for result in earlier if _same_fault(result.failure, failure)), None)
    evidence = Evidence.of(trials, trials.budget, forked, head, signature)
    if not (repro := same.repro if same else find_repro(evidence)[0]):
        return None
    counted = verdict.Counted(head.tally(), base.tally(), head_passes=False)
    return Result(
        trials.test,
        Verdict.REGRESSION,
        verdict.decide(counted).reason,
        head=head.tally(),
        base=base.tally(),
        condition=forked.words,
        failure=failure,
        repro=repro,
        notes=(f"The error comes from the same place as that of `{same.test}`, which the repro runs.",)
        if same
        else (),
        together_with=earlier[0].test,
    )


def _parted(question: Question, head: Trial, base: Trial | None) -> Signature | None:
    """Head's failure, if it is the one in question and base passed."""
    if head.outcome is not Outcome.FAILED or not head.failure or head.failure.signature.kind == BUILD:
        return None
    wanted = not question.signature or question.signature.matches(head.failure.signature)
    return head.failure.signature if wanted and base and base.outcome is Outcome.PASSED else None


def _pairs(trials: Trials) -> tuple[Counts, Counts]:
    trials.show("comparing head with base")
    cheapest = replace(trials.natural(), isolation=trials.runner.isolations[0])
    head, base = trials.run_on([Revision.HEAD, Revision.BASE], cheapest, PAIRS, trials.budget.total * SHARE)
    return Counts.of(head), Counts.of(base)


def _same_fault(one: Failure | None, other: Failure | None) -> bool:
    if not (one and other and one.origin):
        return False
    return (one.origin, one.signature.kind) == (other.origin, other.signature.kind)
