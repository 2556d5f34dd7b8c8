"""The first trial on each commit: does the test run at all, and on that commit's own code?"""

from dataclasses import dataclass

from flakebot.model.errors import CannotRun
from flakebot.model.failure import BUILD
from flakebot.model.gap import Gap, Requirement
from flakebot.model.trial import Outcome, Trial
from flakebot.soak.bench import Bench

NATIVE_SOURCES = (
    ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".cu", ".pyx", ".pxd", ".rs", ".f", ".f90", ".tp",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Contact:
    head: Trial
    base: Trial | None
    borrowed: tuple[Gap, ...] = ()
    """How base would run some of head's code."""

    @property
    def why_new(self) -> str:
        """Why base cannot be compared, if it lacks the test. A skip may be a matter of chance."""
        if does_not_build(self.base):
            return "It does not build or import on base"
        return "The test is new" if self.base and self.base.outcome is Outcome.NOT_RUN else ""


def first_contact(bench: Bench) -> Contact:
    lab = bench.lab
    bench.show("starting")
    sides = [lab.head, lab.base] if lab.base else [lab.head]
    trials = bench.run_on(sides, bench.natural(), 1)
    if not all(trials):
        raise CannotRun(
            "interrupted before the first trial ended"
            if lab.stop.is_set()
            else f"not one trial of {bench.test} ended within {bench.budget:g} s; raise the budget"
        )
    head, base = trials[0][0], trials[1][0] if lab.base else None
    startup = (base or head).seen.get("startup", {})
    bench.foreign = bool(startup.get("foreign"))
    bench.startup = max(bench.last_round - max(trial.seconds for (trial,) in trials), 0.0)
    borrowed = ""
    if lab.base and lab.base.checkout.lent:
        for path in lab.changed:
            if not set(startup.get("foreign", ())).isdisjoint(path.split("/")):
                borrowed = f"`{path}` changed, but both commits import the one installed copy of its package"
            elif path.lower().endswith(NATIVE_SOURCES) and (startup.get("compiled") or bench.foreign):
                borrowed = f"`{path}` changed, but both commits load the one compiled extension"
    remedy = "Give base a build of its own: put the build commands in `setup` in `.flakebot.toml`."
    return Contact(head, base, (Gap(Requirement.BASE_IS_BASE, f"{borrowed}.", remedy),) if borrowed else ())


def does_not_build(trial: Trial | None) -> bool:
    return trial is not None and trial.failure is not None and trial.failure.signature.kind == BUILD


def why_not_run(test: str, trial: Trial) -> str:
    if trial.failure:
        return f"{test} does not build or import here: {trial.failure.message}"
    return f"{test} is skipped here: {trial.note}" if trial.outcome is Outcome.SKIPPED else trial.note
