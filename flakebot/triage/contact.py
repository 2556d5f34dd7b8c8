"""The first trial on each commit: does the test run at all, and on that commit's own code?"""

from dataclasses import dataclass

from flakebot.model.errors import CannotRun
from flakebot.model.failure import BUILD
from flakebot.model.trial import Outcome, Trial
from flakebot.soak.bench import Bench

NATIVE_SOURCES = (
    ".c",
    ".cc",
    ".cpp",
    ".cxx",
    ".h",
    ".hpp",
    ".cu",
    ".pyx",
    ".pxd",
    ".rs",
    ".f",
    ".f90",
    ".tp",
)


@dataclass(frozen=True, slots=True)
class Contact:
    head: Trial
    base: Trial | None
    borrowed: str = ""
    """Why base would run some of head's code, if it would."""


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
    bench.startup = bench.spent - max(trial.seconds for (trial,) in trials)
    borrowed = ""
    if lab.base and lab.base.checkout.origin:
        for path in lab.changed:
            if not set(startup.get("foreign", ())).isdisjoint(path.split("/")):
                borrowed = f"`{path}` changed, but both commits import the one installed copy of its package"
            elif path.lower().endswith(NATIVE_SOURCES) and (startup.get("compiled") or bench.foreign):
                borrowed = f"`{path}` changed, but both commits load the one compiled extension"
    return Contact(head, base, borrowed)


def does_not_build(trial: Trial | None) -> bool:
    return trial is not None and trial.failure is not None and trial.failure.signature.kind == BUILD


def why_not_run(test: str, trial: Trial) -> str:
    if trial.failure:
        return f"{test} does not build or import here: {trial.failure.message}"
    return f"{test} is skipped here: {trial.note}" if trial.outcome is Outcome.SKIPPED else trial.note
