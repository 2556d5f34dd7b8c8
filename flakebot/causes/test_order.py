"""`test-order`: the outcome follows the tests that ran earlier in the same process."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from flakebot.causes.evidence import Answer, Evidence, Found, RuledOut, Unsettled
from flakebot.causes.left_state import SOMETHING, trace_state
from flakebot.causes.samples import SIGNIFICANT, Contrast, named
from flakebot.model.beside import Beside
from flakebot.model.condition import After, Company, Condition
from flakebot.model.failure import Signature
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.trial import Order, Outcome, Trial
from flakebot.probe.minimise import minimise
from flakebot.stats.compare import p_higher
from flakebot.stats.intervals import runs_to_see
from flakebot.trials.budget import Budget
from flakebot.trials.trials import Trials

# Of the time that is left. Most tests that always fail are simply broken.
LAST_PLACE_SHARE = 0.2


def investigate(evidence: Evidence) -> Answer:
    if not evidence.trials.runner.serial:
        return Unsettled()  # Where tests run side by side, `siblings` tells order from races.
    if evidence.condition.get(Beside):
        return Unsettled()
    if evidence.condition.order is Order.ALONE:
        passes_as_usual = not evidence.passed and evidence.unamplified and evidence.unamplified.passes
        return _needs_another_test(evidence, evidence.budget) if passes_as_usual else Unsettled()
    return _polluted(evidence)


def name_the_state(evidence: Evidence) -> Answer:
    for answer in evidence.answers:
        if isinstance(answer, Found) and answer.with_state:
            others = tuple(each for each in evidence.answers if each is not answer)
            fuller = answer.with_state(evidence)
            return Found(fuller.finding, replace(fuller.leaves or evidence, answers=others))
    return Unsettled()


def _with_state(finding: Finding, condition: Condition, alone: Signature | None, evidence: Evidence) -> Found:
    state = trace_state(evidence, condition, alone)
    summary = finding.summary.removesuffix(f"{SOMETHING}.") + f"{state.words}."
    arms = (*finding.contrast, *state.arms)
    fuller = replace(finding, summary=summary, contrast=arms, details=state.details, state=state.changes)
    return Found(fuller, replace(evidence, leaves_files=state.files))


def _listed(evidence: Evidence, siblings: Sequence[str], scope: Sequence[str] = ()) -> Condition:
    return evidence.separately().plus(After(tuple(siblings), scope=tuple(scope)))


def _other_witness(evidence: Evidence, alone: Condition) -> Trial | None:
    """A test that also flakes alone may do so on the witness's seeds. Other seeds can still tell."""
    trials = evidence.trials
    if evidence.tally.passes or trials.slow:
        return None
    passing = [t.seeds for t in trials.run(alone, 8, evidence.left / 4) if t.outcome is Outcome.PASSED]
    again = trials.run(evidence.condition.unbatched(), passing[:1], evidence.left / 4) if passing else []
    return next(filter(evidence.fails, again), None)


def _against_alone(evidence: Evidence, after: Condition, alone: Condition) -> Contrast:
    """A test that also flakes alone still follows the order, if it never passes after the others."""
    contrast = evidence.contrast(after, alone)
    if contrast.removed or evidence.tally.passes or contrast.control.passing:
        return contrast
    more = evidence.sample(alone, failures=0, passes=12, most=100)
    with_them, without = contrast.control + evidence.run(after, more.tally.runs), contrast.treated + more
    decides = not with_them.passing and p_higher(with_them.tally, without.tally) < SIGNIFICANT
    return Contrast(with_them, without, removed=decides)


def _polluted(evidence: Evidence, first_witness: bool = True) -> Answer:
    scope, before = evidence.condition.scope, evidence.witness.siblings
    alone = evidence.separately().without(Company)
    seeds = evidence.witness.seeds
    replay = evidence.run(_listed(evidence, before, scope), [seeds] * 2).tally
    # A race with a thread that an earlier test left running shows only now and then.
    tries = (
        1
        if replay.runs and not replay.passes
        else min(runs_to_see(evidence.tally.rate / 2 or 0.1, 0.99), 200)
    )

    def fails(condition: Condition) -> bool:
        return any(
            map(
                evidence.fails,
                evidence.trials.run(condition, [seeds] * tries, evidence.left / 2, evidence.fails),
            )
        )

    if fails(alone):
        if first_witness and (other := _other_witness(evidence, alone)):
            return _polluted(replace(evidence, witness=other), first_witness=False)
        fresh = alone.fresh()
        # A failure that comes only now and then is too dear to look for in fresh processes.
        confirmed = evidence.run(fresh, [seeds] * 2).tally if tries == 1 else None
        if confirmed and confirmed.runs > 1 and not confirmed.failures and alone != fresh:
            # The process that forks had changed what the test sees, so only fresh ones can tell.
            fresh_only = replace(evidence, condition=evidence.condition.fresh())
            answer = _polluted(fresh_only)
            return replace(answer, leaves=answer.leaves or fresh_only)
        leaves = replace(evidence, condition=alone, found_under=alone)
        if confirmed and confirmed.runs and replay.runs and not confirmed.passes:
            after = Arm("after the other tests", replay)
            return RuledOut(Cause.TEST_ORDER, (after, Arm("alone, with the same seeds", confirmed)), leaves)
        return Unsettled(leaves)
    earlier = _narrow(evidence, before, scope, fails)
    if not earlier or not (contrast := _against_alone(evidence, earlier.condition, alone)).removed:
        return Unsettled()
    narrowed = evidence.under(earlier.condition, contrast.control)
    if contrast.treated.failing:  # The search for the state needs seeds that are known to pass alone.
        narrowed = replace(narrowed, witness=evidence.witness)
    means = "in `afterEach`" if evidence.trials.runner.name == "node" else "with a fixture or `monkeypatch`"
    advice = f"restore what it changes, {means}, or work on a copy"
    finding = Finding(
        Cause.TEST_ORDER,
        f"It fails after {earlier.words}, which {SOMETHING}.",
        f"Make {named(earlier.culprits)} {advice if earlier.run else 'make its changes in a fixture'}.",
        contrast.arms(f"after {earlier.words}", "alone"),
        culprits=earlier.culprits,
    )
    later = partial(_with_state, finding, earlier.condition, None)
    return Found(finding, narrowed, with_state=later if earlier.run and narrowed.certain else None)


def investigate_broken(evidence: Evidence) -> Answer:
    """A test that fails alone and in the usual order may need one that comes after it."""
    never_passes = not (evidence.passed or evidence.unamplified) and evidence.condition.order is Order.ALONE
    if never_passes and evidence.trials.runner.serial and not evidence.worse:
        return _needs_another_test(
            evidence, evidence.budget.part(evidence.left * LAST_PLACE_SHARE), last=True
        )
    return Unsettled()


def _needs_another_test(evidence: Evidence, time: Budget, last: bool = False) -> Answer:
    """With `last`, it runs after all the others, and not just after those that usually come first."""
    trials = evidence.trials

    def passes(condition: Condition) -> bool:
        return bool(evidence.run(condition, 1).passing)

    for scope in trials.runner.scopes(trials.test, trials.source.changed):
        tests = trials.runner.tests(scope) if time.left else []
        if trials.test not in tests:
            continue
        place = tests.index(trials.test)
        before = tests[:place] + tests[place + 1 :] * last
        if not evidence.run(_listed(evidence, before, scope), 1, max(time.left / 2, 1e-3)).passing:
            continue
        earlier = _narrow(evidence, before, scope, passes)
        if earlier and (contrast := evidence.contrast(evidence.separately(), earlier.condition)).removed:
            finding = Finding(
                Cause.TEST_ORDER,
                f"It passes only after {earlier.words}, which {SOMETHING}.",
                "Set that state up in a fixture that this test asks for.",
                contrast.arms("alone", f"after {earlier.words}"),
                culprits=earlier.culprits,
            )
            later = partial(_with_state, finding, earlier.condition, evidence.signature)
            return Found(finding, replace(evidence, certain=True), with_state=later if earlier.run else None)
    return Unsettled()


@dataclass(frozen=True, slots=True)
class Earlier:
    """The least that must come before the test."""

    culprits: tuple[str, ...]
    run: bool
    """Whether they are tests that run, and not files that are only imported."""
    condition: Condition

    @property
    def words(self) -> str:
        return f"{'running' if self.run else 'importing'} {named(self.culprits)}"


def _narrow(
    evidence: Evidence, before: Sequence[str], scope: Sequence[str], enough: Callable[[Condition], bool]
) -> Earlier | None:
    """`enough` holds of the tests `before` in that scope, and not of the test alone."""
    if enough(_listed(evidence, (), scope)):
        files = sorted({test.split("::")[0] for test in evidence.trials.runner.tests(scope)})
        files = minimise(files, lambda some: enough(_listed(evidence, (), some)))
        return Earlier(tuple(files), False, _listed(evidence, (), files)) if files else None
    tests = few_of(before, evidence.trials, lambda some: enough(_listed(evidence, some, scope)))
    smallest = _listed(evidence, tests)
    if scope and not enough(smallest):
        smallest = _listed(evidence, tests, scope)
    return Earlier(tuple(tests), True, smallest) if tests else None


def few_of(before: Sequence[str], trials: Trials, enough: Callable[[Sequence[str]], bool]) -> list[str]:
    """Those in the test's own file and in changed ones are the likeliest culprits, and are tried first."""
    near = {trials.test, *trials.source.changed}
    files = {posixpath.basename(name.partition("::")[0]) for name in near}
    likely = [test for test in before if posixpath.basename(test.partition("::")[0]) in files]
    return minimise(likely if 0 < len(likely) < len(before) / 2 and enough(likely) else before, enough)
