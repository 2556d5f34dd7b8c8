"""The proof of a patch: the failure is gone, the tests around it still pass, and the test has its teeth."""

import posixpath
import re
from collections.abc import Sequence

from flakebot.method.fix.faults import Fault
from flakebot.method.fix.teeth import Teeth
from flakebot.method.proof import judge
from flakebot.method.scan.orders import file_of
from flakebot.method.scan.suite import Run, Suite
from flakebot.method.survey import WAYS, Survey, varied_causes
from flakebot.model.condition import Condition
from flakebot.model.errors import CannotRun
from flakebot.model.patch import FileChange
from flakebot.model.question import Replay
from flakebot.model.result import Proof
from flakebot.model.trial import Outcome, Seeds, Tally, Trial
from flakebot.patches.source import Sources
from flakebot.trials.counting import AuditedCount, Controls
from flakebot.trials.counts import Counts
from flakebot.trials.trials import Trials

FIRST_RUNS = 4
# Once the counts are a proof, more trials are run only for this many seconds.
THOROUGH_SECONDS = 1.5
# Of the time that is left when each begins.
COUNT_SHARE, SURVEY_SHARE, OTHERS_SHARE = 0.5, 0.25, 0.7
LARGEST_SOURCE, MOST_IMPORTERS = 1 << 20, 3


class Rejected(Exception):
    """Completes a sentence that begins with the patch's summary."""


class Prover:
    """What it learns of the code as it is serves for every patch."""

    def __init__(self, trials: Trials, faults: Sequence[Fault]) -> None:
        self._trials, self._faults = trials, faults
        self._root = (trials.checkout.tree / trials.checkout.root).resolve()
        self.sources = Sources(self._read)
        self.teeth = Teeth(trials, faults)
        self._unpatched = [Tally() for _ in faults]
        self._passing: dict[tuple[str, ...], tuple[Suite, list[Seeds], set[str]]] = {}

    def prove(self, changes: Sequence[FileChange]) -> tuple[str, ...]:
        """A sentence for each part of the proof. Raises `Rejected`."""
        files = {change.path: change.after.encode(change.encoding) for change in changes}
        try:
            with self._trials.source.edited(files) as source:
                patched = self._trials.on(source)
                counts = [self._count(patched, at) for at in range(len(self._faults))]
                others = self._others(patched, changes)
                elsewhere = [said for fault in self._faults for said in self._elsewhere(patched, fault)]
                lost, teeth = self.teeth.check(patched)
        except CannotRun as error:
            raise Rejected(f"it could not be run ({error}).") from None
        if lost:
            raise Rejected(teeth)
        return (*counts, *elsewhere, others, teeth)

    def _count(self, patched: Trials, at: int) -> str:
        """On fresh seeds: a change that only shifts the random stream passes any pinned one."""
        fault, trials = self._faults[at], self._trials
        condition, time = fault.condition, trials.budget.part(trials.budget.left * COUNT_SHARE)
        trials.show("running the patched test")
        _passed(patched.run(condition, [fault.evidence.witness.seeds], time.left), condition)
        after, size, began = Tally(), FIRST_RUNS, time.spent
        while True:
            after += _passed(patched.run(condition, size - after.runs, time.left), condition)
            ran = trials.run(condition, max(after.runs - self._unpatched[at].runs, 0), time.left)
            self._unpatched[at] += Counts.of(ran).tally(fault.evidence.signature)
            spent = time.spent - began
            last = spent > min(time.left, 3 * THOROUGH_SECONDS)
            judgement = judge(self._unpatched[at], after, last)
            if judgement.proof is Proof.FIXED and (judgement.final or spent > THOROUGH_SECONDS):
                break
            if not time.left:
                if judgement.proof is not Proof.FIXED:
                    raise Rejected(f"it is unproven. {judgement.reason}")
                break
            size += size if spent < THOROUGH_SECONDS else max(size // 2, 3)
        return (
            f"Run {condition.words}, it failed {self._unpatched[at]} without the patch and {after} with it."
        )

    def _elsewhere(self, patched: Trials, fault: Fault) -> list[str]:
        """A patch may only have moved the failure to another test, process, day or zone."""
        budget, natural = patched.budget, patched.natural()
        for each in (each for each in (*fault.also_under, natural) if each != fault.condition):
            if not _passed(patched.run(each, 1, budget.left / 2), each).runs:
                raise Rejected(f"there was no time to run it {each.words}.")
        said = []
        if len(fault.others) > 1 and fault.also_under:
            said.append(f"It passes after each of the {len(fault.others)} tests that made it fail.")
        if varied := varied_causes(fault.evidence):
            time = budget.part(budget.left * SURVEY_SHARE)
            survey = Survey(AuditedCount(patched, natural, controls=Controls(0)), None, Replay(), time)
            if moved := survey.on_head(fault.evidence, time):
                raise Rejected(f"it still fails {moved.count.condition.words}.")
            if time.left:
                said.append(f"It did not fail {' or '.join(WAYS[cause] for cause in varied)}.")
        return said

    def _others(self, patched: Trials, changes: Sequence[FileChange]) -> str:
        trials, files = self._trials, self._test_files(changes)
        trials.show("running the tests around it")
        time = trials.budget.part(trials.budget.left * OTHERS_SHARE)

        def passing(suite: Suite, on: Trials, seeds: list[Seeds]) -> set[str]:
            ran = suite.run(on.source, Run((suite.tests,)), time, seeds)
            if ran.rest and not time.left:
                raise Rejected("there was no time to run the tests around it.")
            return {each.test for each in ran.sightings if each.trial.outcome is Outcome.PASSED}

        if files not in self._passing:
            suite, seeds = Suite(trials, files), trials.seeds(1, trials.unbatched)
            self._passing[files] = suite, seeds, passing(suite, trials, seeds)
        suite, seeds, before = self._passing[files]
        if broken := sorted(before - passing(suite, patched, seeds)):
            raise Rejected(
                f"it breaks `{broken[0]}`" + f" and {len(broken) - 1} more" * (len(broken) > 1) + "."
            )
        count, where = len(before - {trials.test}), ", ".join(f"`{file}`" for file in files)
        if not count:
            return f"There is no other passing test in {where}."
        return (
            f"The {count:,} other tests that passed in {where} still do."
            if count > 1
            else f"The other test in {where} still passes."
        )

    def _test_files(self, changes: Sequence[FileChange]) -> tuple[str, ...]:
        """The test's own, those that change, and those beside it that name what changes."""
        own, root = file_of(self._trials.test), self._trials.checkout.root
        files = {own, *(file_of(test) for fault in self._faults for test in fault.others)}
        for path in (posixpath.relpath(change.path, root) for change in changes):
            folder, name = posixpath.split(path.removesuffix("/__init__.py").removesuffix(".py"))
            if name == "conftest":
                return tuple(sorted({folder or ".", *files}))
            if path not in files:
                beside = sorted((self._root / own).parent.glob("*test*.py"), key=lambda f: name not in f.name)
                paths = (str(file.relative_to(self._root)) for file in beside if file.name != "conftest.py")
                word = re.compile(rb"\b%b\b" % re.escape(name).encode())
                files.update([p for p in paths if word.search(self._read(p) or b"")][:MOST_IMPORTERS])
        return tuple(sorted(files))

    def _read(self, path: str) -> bytes | None:
        """Paths come from the tests' process. Only a plain file of the project is read, through no link."""
        try:
            file = self._root / path
            plain = file.resolve() == file and file.is_relative_to(self._root) and file.is_file()
            return file.read_bytes() if plain and file.stat().st_size <= LARGEST_SOURCE else None
        except (OSError, ValueError, RuntimeError):
            return None


def _passed(ran: Sequence[Trial], condition: Condition) -> Tally:
    for trial in ran:
        if trial.failure:
            raise Rejected(f"it still fails, run {condition.words}: {trial.failure.signature.in_words}.")
        if not trial.ran or trial.xfailed:
            raise Rejected("the test no longer runs to its end.")
    return Tally(0, len(ran))
