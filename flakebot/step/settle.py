"""From a red command to an answer.

Excusing its failures is not enough: one may have stopped the run, or hidden another reason to fail. So
unless the runner vouches that there was nothing else, the command runs again with them set aside.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from flakebot.method.gate import Excuse, gate
from flakebot.model.gap import Gap, Requirement
from flakebot.model.result import Verdict
from flakebot.model.step import StepReport, Triaged
from flakebot.render.text import plural
from flakebot.step.command import CommandRun
from flakebot.step.failures import Failed, Outcomes, for_recorder
from flakebot.step.recording import Excused
from flakebot.step.triage import MANY, Triager

MOST_RERUNS = 4
BARE_RUNNER = re.compile(
    r"(?:go test|cargo (?:\+\S+ )?(?:test|nextest run)|django-admin test"
    r"|(?:(?:python[\d.]*|coverage run)(?: -[^m]\S*)* )?(?:-m unittest|(?:-m django|\S*manage\.py) test)) "
)
FAIL_FAST = re.compile(r"--?(?:test\.)?fail-?fast(?:=true)?")
_RAN_LESS = Gap(
    Requirement.NOTHING_UNTESTED,
    "The command chose fewer tests when it ran again, so some may never have run.",
    "Leave out options such as `--last-failed`.",
)


def settle(
    first: CommandRun, triager: Triager, rerun: Callable[[Sequence[str], Excused], CommandRun]
) -> tuple[StepReport, Outcomes]:
    """With the outcomes of the last run."""
    base, head = triager.base, triager.repository.find("HEAD") or ""
    report = StepReport(first.command, first.status, (), (), head, base.commit or "", base.on_default_branch)
    report = replace(report, notes=triager.notes)
    run, excused, collected = first, list[Failed](), 0
    while True:
        outcomes = Outcomes(run, triager.project_at)
        collected = max(collected, outcomes.collected)
        fewer = (_RAN_LESS,) if outcomes.collected < collected else ()
        if not run.status:
            return replace(report, gaps=fewer), outcomes
        known = {each.key for each in excused}
        new = [each for each in outcomes.failures if each.key not in known]
        report = replace(report, failures=(*report.failures, *triager.triage(new)))
        excused += new
        if not outcomes.failures:
            return replace(report, gaps=_not_by_a_test(run, outcomes, report.reruns)), outcomes
        report = replace(report, gaps=tuple(_left_open(report, triager)))
        if report.blocks:
            return report, outcomes
        if outcomes.only_tests_failed or _as_good_as_it_gets(report, run, outcomes):
            return replace(report, gaps=fewer), outcomes
        if report.reruns == MOST_RERUNS or (report.reruns and _never_passes(report.failures, outcomes)):
            return replace(report, gaps=_never_ends(report.reruns)), outcomes

        triager.say("those are excused; running the command again, to see that nothing else fails")
        run = rerun(_keeping_going(first.command) or first.command, for_recorder(excused))
        report = replace(report, reruns=report.reruns + 1)
        if run.cancelled or not run.folder:
            return replace(report, gaps=gate(Excuse(unrun=("The command's rerun did not end.",)))), outcomes


def _left_open(report: StepReport, triager: Triager) -> Iterator[Gap]:
    left = sum(not each.result for each in report.failures)
    if triager.stop.is_set():
        yield Gap(Requirement.ENOUGH, "The time for triage ended.", "Give a larger `--time-limit`.")
    elif left:
        missing = (
            f"{len(report.failures):,} tests failed. More than {MANY} are one event, and are not excused."
        )
        yield Gap(Requirement.NOTHING_UNTESTED, missing, "Start with the examples that were triaged.")
    if report.on_default_branch and any(result.verdict is Verdict.BROKEN for result in report.results):
        missing = "A test fails every time on the default branch, where no other change can take the blame."
        yield Gap(Requirement.NOTHING_UNTESTED, missing, "Fix the test, or mark it as an expected failure.")


def _not_by_a_test(run: CommandRun, outcomes: Outcomes, reruns: int) -> tuple[Gap, ...]:
    aside = " with the excused failures set aside" if reruns else ""
    signs = "".join(f" Its log shows: {each.kind}." for each in outcomes.log.infrastructure[:1])
    missing = f"The command ended with status {run.status}{aside}, and no test failed.{signs}"
    return gate(Excuse(unexplained=(missing,)))


def _never_ends(reruns: int) -> tuple[Gap, ...]:
    missing = f"The command still failed in {plural(reruns, 'rerun')}, so what follows its tests never ran."
    remedy = "Give `flakebot run` the test runner's own command, and make the rest another step."
    return (Gap(Requirement.NOTHING_UNTESTED, missing, remedy),)


def _never_passes(failures: Sequence[Triaged], outcomes: Outcomes) -> bool:
    broken = {f.failure.signature for f in failures if f.result and f.result.verdict is Verdict.BROKEN}
    return any(each.failure.signature in broken and not each.recorded for each in outcomes.failures)


def _as_good_as_it_gets(report: StepReport, run: CommandRun, outcomes: Outcomes) -> bool:
    """Without a recorder no failure can be set aside, so a whole run of the bare runner has to do.

    A green rerun is better: Go's `TestMain`, for one, makes its own checks only once all tests have passed.
    """
    hopeless = report.reruns == MOST_RERUNS or _never_passes(report.failures, outcomes)
    bare = _keeping_going(run.command) is not None and not any(each.recorded for each in outcomes.failures)
    return hopeless and bare and not (outcomes.log.cut_short or outcomes.log.infrastructure)


def _keeping_going(command: Sequence[str]) -> list[str] | None:
    """The same command, made to run every test whatever fails. None unless it is a runner's own."""
    words = [word for word in command if not FAIL_FAST.fullmatch(word)]
    if not (bare := BARE_RUNNER.match(" ".join([os.path.basename(words[0]), *words[1:], ""]))):
        return None
    if bare[0].startswith("cargo") and "--no-fail-fast" not in words:
        words.insert(len(bare[0].split()), "--no-fail-fast")
    return words
