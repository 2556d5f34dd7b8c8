"""A test whose file does not import on head."""

import re

from flakebot.causes.evidence import Evidence
from flakebot.causes.registry import AT_IMPORT, explain
from flakebot.method.first_trials import FirstTrials, does_not_build
from flakebot.method.repro import find_repro
from flakebot.model.ambient import WatchAmbient
from flakebot.model.gap import Gap, Requirement
from flakebot.model.result import Result, Verdict
from flakebot.model.trial import Tally, Trial
from flakebot.trials.counts import Counts
from flakebot.trials.trials import Trials

# No other date, zone or locale would cure these.
PLAIN_ERROR = re.compile(r"\b(ModuleNotFound|Import|Syntax|Indentation|Name)Error\b")


def unimportable(trials: Trials, first: FirstTrials) -> Result | None:
    """None if it imports, or if nothing explains why it does not."""
    failure = first.head.failure
    if failure is None or not does_not_build(first.head):
        return None
    evidence = Evidence.of(
        trials, trials.budget, trials.natural(), Counts.of([first.head]), failure.signature
    )
    if first.no_longer_builds:
        return Result(
            trials.test,
            Verdict.REGRESSION,
            "It builds and imports on base, and does not on head.",
            head=Tally(1, 1),
            base=Tally(0, 1),
            failure=failure,
            repro=find_repro(evidence)[0],
        )
    alike = first.base is None or _words(first.base) == _words(first.head)
    if not alike or PLAIN_ERROR.search(failure.message) or not trials.can(WatchAmbient):
        return None
    evidence = explain(evidence, AT_IMPORT)
    if not evidence.findings:
        return None
    repro, findings = find_repro(evidence)
    untested = Gap(
        Requirement.NOTHING_UNTESTED,
        "Its file does not import, so none of the tests in it ran.",
        "Remove the cause, and run them again.",
    )
    return Result(
        trials.test,
        Verdict.BROKEN,
        "It does not import here as things are, and does in other surroundings.",
        head=Tally(1, 1),
        base=Tally(1, 1) if first.base else None,
        failure=failure,
        findings=findings,
        repro=repro,
        gaps=(untested,),
    )


def _words(trial: Trial) -> str:
    """Without line numbers and times, which differ between two runs of one fault."""
    return re.sub(r"\d+", "", trial.failure.message) if trial.failure else ""
