"""The first trial on each commit: does the test run at all, and on that commit's own code?"""

from collections.abc import Iterator
from dataclasses import dataclass

from flakebot.model.errors import CannotRun
from flakebot.model.failure import BUILD
from flakebot.model.gap import Gap, Requirement
from flakebot.model.trial import Outcome, Trial
from flakebot.trials.source import Revision
from flakebot.trials.trials import Trials

NATIVE_SOURCES = (
    ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".cu", ".pyx", ".pxd", ".rs", ".f", ".f90", ".tp",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class FirstTrials:
    head: Trial
    base: Trial | None
    borrowed: tuple[Gap, ...] = ()
    """How base would run some of head's code."""

    @property
    def no_longer_builds(self) -> bool:
        builds_on_base = self.base is not None and self.base.ran and not does_not_build(self.base)
        return builds_on_base and does_not_build(self.head)

    def runnable(self, test: str) -> "FirstTrials":
        """Raises `CannotRun` unless head has the test."""
        if does_not_build(self.head) or self.head.outcome is Outcome.NOT_RUN:
            raise CannotRun(why_not_run(test, self.head))
        return self

    @property
    def why_new(self) -> str:
        """Why base cannot be compared, if it lacks the test. A skip may be a matter of chance."""
        if does_not_build(self.base):
            return "It does not build or import on base"
        return "The test is new" if self.base and self.base.outcome is Outcome.NOT_RUN else ""


def first_trials(trials: Trials) -> FirstTrials:
    trials.show("starting")
    ran = trials.run_on(list(trials.source.checkouts), trials.natural(), 1)
    if not all(ran):
        raise CannotRun(
            "interrupted before the first trial ended"
            if trials.source.stop.is_set()
            else f"not one trial of {trials.test} ended within {trials.budget.total:g} s; raise the budget"
        )
    head, base = ran[0][0], ran[1][0] if trials.base else None
    lent = base is not None and trials.source.checkouts[Revision.BASE].lent
    return FirstTrials(head, base, tuple(borrowed(trials, base))[:1] if base and lent else ())


def borrowed(trials: Trials, base: Trial) -> Iterator[Gap]:
    remedy = "Give base a build of its own: put the build commands in `setup` in `.flakebot.toml`."
    compiled = trials.foreign or base.seen.get("startup", {}).get("compiled")
    for path in trials.source.changed:
        if not trials.foreign.isdisjoint(path.split("/")):
            shared = "import the one installed copy of its package"
        elif path.lower().endswith(NATIVE_SOURCES) and compiled:
            shared = "load the one compiled extension"
        else:
            continue
        yield Gap(Requirement.BASE_IS_BASE, f"`{path}` changed, but both commits {shared}.", remedy)


def does_not_build(trial: Trial | None) -> bool:
    return trial is not None and trial.failure is not None and trial.failure.signature.kind == BUILD


def why_not_run(test: str, trial: Trial) -> str:
    if trial.failure:
        return f"{test} does not build or import here: {trial.failure.message}"
    return f"{test} is skipped here: {trial.note}" if trial.outcome is Outcome.SKIPPED else trial.note
