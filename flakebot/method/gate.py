"""The gate that every excuse passes: `flake`, `broken`, exit status 0 and a green status.

A copy of the project is not the project. A fault of the copy looks the same on both commits, which is just
what an innocent change looks like. So an excuse needs more than counts that are alike.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from flakebot.method import messages
from flakebot.model.ambient import Moment, Variation, near
from flakebot.model.failure import HANG, Signature
from flakebot.model.gap import Gap, Requirement
from flakebot.model.question import Question
from flakebot.model.result import Result, Verdict
from flakebot.model.trial import Outcome, Tally
from flakebot.model.words import plural
from flakebot.probe.footprint import UNKNOWN
from flakebot.stats.compare import is_below, largest_rise
from flakebot.trials.counts import Counts

# A rise from 2% to 20% fails, on head alone, at least this share of any seeds. So does a new failure in one
# run in five.
RISE_TO_SEE = 0.18
# The fewest trials of head that can show that.
FEWEST = 25
# Where no seed replays a failure, the trials must rule out that it is this many times as common.
RATIO_TO_SEE = 3.0
# Errors that say that something around the test is missing, and that its own checks were never reached.
LACKS = {
    "FileNotFoundError", "NotADirectoryError", "PermissionError", "ModuleNotFoundError", "ImportError",
    "ConnectionError", "ConnectionRefusedError", "gaierror", "URLError", "OperationalError",
    "CalledProcessError", "InvalidGitRepositoryError", "PackageNotFoundError",
}  # fmt: skip
_LIKE_CI = (
    "Give the test what it has in CI: set `env` and `setup` in `.flakebot.toml`, and start its services."
)


@dataclass(frozen=True, slots=True)
class Pairs:
    """The trials of one condition."""

    head: Counts
    base: Counts | None = None
    """None when head is itself the base."""
    also_on_base: frozenset[Signature] = frozenset()
    """Failures that base is known to have, from other trials or from its history."""
    seconds: float = 0.0
    """What they took, with the search that came before."""
    replayed: bool = False
    """Whether base ran only the seeds that failed on head."""
    searched: frozenset[Signature] = frozenset()
    """Head's failures in the search, which the counts leave out."""

    def on_base(self, signature: Signature) -> Tally:
        """Base's count or, where it only replayed, the least that it would have had on head's seeds."""
        if self.replayed:
            return Tally(self.head.shared[signature], self.head.runs)
        return (self.base or self.head).tally(signature)

    def only_on_head(self) -> list[Signature]:
        if self.base is None:
            return []
        on_head = dict.fromkeys([*self.head.signatures(), *sorted(self.searched, key=str)])
        return [each for each in on_head if not self.base.failures[each] and each not in self.also_on_base]

    def rules_out_a_rise(self, scale: int = 1) -> bool:
        """With `scale`, whether that many times the trials would, at the same rates."""
        head, base = self.head, self.base
        if base is None:
            return True

        def scaled(tally: Tally) -> Tally:
            return Tally(tally.failures * scale, tally.runs * scale)

        def no_rise(signature: Signature) -> bool:
            if is_below(scaled(head.unshared(signature)), RISE_TO_SEE):
                return True
            rise = largest_rise(scaled(head.tally(signature)), scaled(self.on_base(signature)))
            return rise < RATIO_TO_SEE

        return is_below(Tally(0, head.runs * scale), RISE_TO_SEE) and all(map(no_rise, head.signatures()))

    @property
    def enough(self) -> bool:
        return not self.only_on_head() and self.rules_out_a_rise()


@dataclass(frozen=True, slots=True)
class Findings:
    """All that is known of one failure that is about to be excused."""

    question: Question
    signature: Signature
    compared: Pairs
    always: bool = False
    """Whether the excuse is that it fails every time on both commits."""
    amplified: bool = False
    """Whether `compared` ran under pressure that CI does not add."""
    in_order: Pairs | None = None
    """The trials after the tests that CI runs first. None if that needs no trials of its own."""
    inert: bool = False
    """Whether the change is proven to touch nothing that the test runs or reads."""
    options: Collection[str] = ()
    """The runner's arguments in the trials."""
    limit_is_ours: bool = True
    """Whether flakebot chose the time after which a trial is a hang."""
    variation: Variation = ()
    """The other time, zone, locale or order under which `compared` ran."""
    unvaried: Tally = Tally()
    """Head's count without it."""

    @property
    def same_code(self) -> bool:
        return self.inert or self.compared.base is None


@dataclass(frozen=True, slots=True)
class Excuse:
    findings: Findings | None = None
    """None for a commit's status, whose failures have each been through the gate."""
    flaws: tuple[Gap, ...] = ()
    """How the copies are known to differ from the commits that they stand for."""
    read: Collection[str] | None = None
    """Those of the flaws' paths that trials used. None if the runner cannot tell."""
    unrun: tuple[str, ...] = ()
    """Each a sentence, about something that a green run would have checked and this one did not."""
    unexplained: tuple[str, ...] = ()
    """Each a sentence, about a red job of the commit that no verdict excuses."""


def gate(excuse: Excuse) -> tuple[Gap, ...]:
    """What is missing. The excuse holds only if nothing is."""
    found = excuse.findings
    asks = (_same_failure, _base_is_base, _as_ci_ran_it, _enough, _beyond_the_variation)
    return (
        *flaws_that_matter(excuse.flaws, excuse.read),
        *(gap for ask in asks if found for gap in ask(found)),
        *_nothing_untested(excuse),
    )


def through_gate(result: Result, excuse: Excuse, otherwise: Verdict = Verdict.INCONCLUSIVE) -> Result:
    """A flake that cut the run short is still a flake. With any other gap, the verdict is not shown."""
    if result.verdict is Verdict.INCONCLUSIVE and excuse.findings:  # More time would not close these.
        gaps = (*flaws_that_matter(excuse.flaws, excuse.read), *_own_limit(excuse.findings))
        return replace(result, gaps=gaps)
    if result.blocks or not (gaps := gate(excuse)):
        return result
    if all(gap.requirement is Requirement.NOTHING_UNTESTED for gap in gaps):
        return replace(result, gaps=gaps)
    reason = f"These counts alone would make it `{result.verdict}`."
    return replace(result, verdict=otherwise, reason=reason, gaps=gaps)


def flaws_that_matter(flaws: tuple[Gap, ...], read: Collection[str] | None) -> tuple[Gap, ...]:
    blind = read is None or UNKNOWN in read
    return tuple(flaw for flaw in flaws if blind or not flaw.paths or set(flaw.paths) & set(read or ()))


def _own_limit(found: Findings) -> Iterator[Gap]:
    signature, compared = found.question.signature, found.compared
    here = compared.head.failing.get(found.signature, [])
    if not found.limit_is_ours or not any(trial.outcome is Outcome.TIMED_OUT for trial in here):
        return
    hung_in_ci = signature is not None and signature.kind == HANG
    if not (compared.head.passing and (hung_in_ci or found.same_code)):
        yield Gap(
            Requirement.SAME_FAILURE,
            "It was flakebot's own time limit that ended these trials, so the test may only be slow.",
            "Say when it is a hang, with `--timeout SECONDS` or a profile's `timeout`.",
        )


def _says_the_same(found: Findings) -> bool:
    in_ci, here = messages.gist(found.question.message), found.compared.head.failing.get(found.signature, [])
    return bool(in_ci) and any(
        messages.same(in_ci, messages.gist(t.failure.message)) for t in here if t.failure
    )


def _same_failure(found: Findings) -> Iterator[Gap]:
    def gap(missing: str, remedy: str) -> Gap:
        return Gap(Requirement.SAME_FAILURE, missing, remedy)

    question, signature, compared = found.question, found.signature, found.compared
    here = compared.head.failing.get(signature, [])
    yield from _own_limit(found)
    if found.same_code and not (found.always and compared.base is None):
        return
    if question.signature and question.signature.blank and not _says_the_same(found):
        yield gap(
            "CI's output does not say how the test failed, so the failure here may be another.",
            "Let CI write a JUnit report, or print its tracebacks.",
        )
    if question.passed_on_same_tree and not (compared.head.passing or found.amplified or found.same_code):
        yield gap("CI has passed on this tree, but here the test never passes.", _LIKE_CI)
    if not found.always or signature.kind == HANG:
        return
    ours = messages.steady(here)
    theirs = messages.steady(compared.base.failing.get(signature, [])) if compared.base else ours
    if ours and messages.contradicts(question.message, ours):
        yield gap(
            f"CI's error is {messages.quote(question.message)}, but here it is {messages.quote(ours)}.",
            _LIKE_CI,
        )
    elif ours and theirs and not messages.same(ours, theirs):
        yield gap(
            f"The change alters the error, from {messages.quote(theirs)} to {messages.quote(ours)}.",
            "Make the test pass on base first. Until then it cannot clear this change.",
        )
    elif compared.base and not question.message and (signature.kind in LACKS or not (ours or signature.kind)):
        yield gap(
            "On both commits it ends before its checks, or without saying why, as it would if a file, "
            "a package or a service were missing here.",
            "Supply what is missing, or show that CI fails in the same way with `--junit FILE`.",
        )


def _base_is_base(found: Findings) -> Iterator[Gap]:
    head, base = found.compared.head, found.compared.base or Counts()
    ours, theirs = ([t.xfailed for t in side.failing.get(found.signature, ())] for side in (head, base))
    if theirs and all(theirs) and not all(ours):
        yield Gap(
            Requirement.BASE_IS_BASE,
            "Base expects this failure with `xfail` and head does not, so only head turns CI red.",
            "Fix the test, or keep its `xfail`.",
        )
    if found.always and found.compared.base and found.question.passed_on_base:
        yield Gap(
            Requirement.BASE_IS_BASE,
            "Base passes this test in CI and fails it every time here, so something differs from CI.",
            'Set `env` and `setup` in `.flakebot.toml`, or `executor = "ci"` if it needs CI\'s services. '
            "If base has broken since it ran, rerun its CI.",
        )


def _as_ci_ran_it(found: Findings) -> Iterator[Gap]:
    replay, order = found.question.replay, found.in_order
    if found.same_code:
        return
    if lacking := [option for option in replay.options if option not in found.options]:
        yield Gap(
            Requirement.AS_CI_RAN_IT,
            f"CI ran the tests with `{' '.join(lacking)}`, and the trials did not.",
            "Add that to `args` under `[profiles.default]` in `.flakebot.toml`.",
        )
    if order is None or order.enough:
        return
    if other := order.only_on_head():
        counted = order.head.tally(other[0])
        missing = (
            f"After the tests that precede it, it failed {counted} on head, and was not seen to on base."
        )
    elif order.head.failures.total() > order.head.shared.total():
        missing = (
            f"After the tests that precede it, it failed {order.head.tally()} on head, which may be a rise."
        )
    elif replay.before:
        missing = f"It had only {plural(order.head.runs, 'trial')} after the tests that CI ran before it."
    else:
        return  # The order is only a guess, and what ran of it showed nothing.
    if order.head.absent and not order.head.runs:
        why = order.head.why_absent.note if order.head.why_absent else ""
        missing = f"It did not run after the tests that CI ran before it: {why}."
        yield Gap(Requirement.AS_CI_RAN_IT, missing, "Make those tests run here, with `setup` and `env`.")
    else:
        yield Gap(Requirement.AS_CI_RAN_IT, missing, _more_time(3 * (order.seconds + replay.seconds_before)))


def _enough(found: Findings) -> Iterator[Gap]:
    compared = found.compared
    if found.same_code:
        return
    for other in compared.only_on_head()[:3]:
        times = f" {compared.head.tally(other)}" if compared.head.failures[other] else ""
        yield Gap(
            Requirement.ENOUGH,
            f"Head failed{times} with {other.in_words}, and base never did.",
            "Check whether the change can cause that failure.",
        )
    as_ci = found.in_order is not None and found.in_order.enough and not found.amplified
    if not (compared.rules_out_a_rise() or as_ci):
        scale = next((scale for scale in range(2, 200) if compared.rules_out_a_rise(scale)), 4)
        yield Gap(
            Requirement.ENOUGH,
            f"{plural(compared.head.runs, 'trial')} on head cannot rule out a rise from 2% to 20%, "
            "or a new failure in one run in five.",
            _more_time(1.5 * scale * compared.seconds),
        )


def _beyond_the_variation(found: Findings) -> Iterator[Gap]:
    """That both commits fail on the 31st says nothing of a failure on the 12th."""
    question, variation = found.question, found.variation
    if not variation or found.same_code or found.always:
        return
    words = " and ".join(each.words for each in variation)
    if not is_below(found.unvaried, RISE_TO_SEE):
        yield Gap(
            Requirement.ENOUGH,
            f"Both commits fail {words}, and head had only "
            f"{plural(found.unvaried.runs, 'trial')} without that.",
            _more_time(3 * found.compared.seconds),
        )
    time = question.replay.time
    if not (question.signature or time) or (question.in_history and question.passed_on_same_tree):
        return
    if time and not near(variation, time):
        yield Gap(
            Requirement.SAME_FAILURE,
            f"It fails {words}, but CI's failure came at another time.",
            "Fix the test's use of the clock, then rerun CI.",
        )
    elif not (time and all(isinstance(each, Moment) for each in variation)) and not _says_the_same(found):
        yield Gap(
            Requirement.SAME_FAILURE,
            f"It fails {words}, but nothing shows that CI's failure came about in that way.",
            "Fix that cause and rerun CI, or set CI's `TZ` and `LC_ALL` with `env` in `.flakebot.toml`.",
        )


def _nothing_untested(excuse: Excuse) -> Iterator[Gap]:
    for what in excuse.unrun:
        yield Gap(Requirement.NOTHING_UNTESTED, what, "Rerun CI, so that the rest runs.")
    for what in excuse.unexplained:
        yield Gap(Requirement.NOTHING_UNTESTED, what, "Read that job's log, and fix what made it fail.")


def _more_time(seconds: float) -> str:
    return f"Triage it again with `--budget {60 * max(math.ceil(seconds / 60), 2)}`."
