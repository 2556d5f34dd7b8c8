"""From what a scan has seen to its table, and to what it did not cover."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from flakebot.causes.samples import named
from flakebot.method.scan.confirm import unconfirmed
from flakebot.method.scan.orders import by_file
from flakebot.method.scan.plan import Strand
from flakebot.method.scan.record import Record
from flakebot.method.scan.suite import Suite
from flakebot.method.scan.suspects import Suspect
from flakebot.model.failure import HANG
from flakebot.model.result import Cause, Result, Verdict
from flakebot.model.scan import Covered, Entry, Scan


def report(suite: Suite, record: Record, strands: Sequence[Strand], suspects: Sequence[Suspect]) -> Scan:
    """`suspects` are ranked."""
    by_test: defaultdict[str, list[Result]] = defaultdict(list)
    for suspect in suspects:
        if suspect.worth_a_triage:
            by_test[suspect.test].append(suspect.result or unconfirmed(suspect))
    entries = [Entry(_merged(results), record.histories[test].tally) for test, results in by_test.items()]
    gone = [e for e in entries if e.result.verdict is Verdict.NOT_REPRODUCED and not e.result.weaknesses]
    failing = {
        s.test: s.history.failure or s.failure for s in suspects if s.always_fails and s.test not in by_test
    }
    endless = [
        test
        for test, failure in failing.items()
        if failure.signature.kind == HANG and test not in suite.seconds
    ]
    runs = [history.tally.runs for history in record.histories.values() if history.tally.runs]
    files = list(by_file(suite.tests).values())
    serial = suite.trials.runner.serial
    return Scan(
        rounds=round(sum(runs) / max(len(runs), 1)),
        entries=tuple(sorted((entry for entry in entries if entry not in gone), key=_urgency)),
        not_reproduced=tuple(entry for entry in gone if entry.seen.failures),
        always_fail=tuple(failure for test, failure in failing.items() if test not in endless),
        margins=tuple(m for m in record.margins.near() if m.test in suite.focus and m.test not in by_test),
        tests=len(suite.focus),
        covered=tuple(_covered(strand) for strand in strands if strand.name),
        neighbours=_neighbours(record, [suite.tests]) if serial else None,
        neighbours_in_files=_neighbours(record, files) if serial else None,
        not_covered=tuple(_not_covered(suite, record, entries, endless)),
        seconds=round(suite.trials.budget.spent, 2),
        interrupted=suite.trials.source.stop.is_set(),
    )


def _merged(results: Sequence[Result]) -> Result:
    """A test may fail in several ways. The likeliest that was confirmed gives the verdict and the repro."""
    main = min(results, key=lambda result: (not result.repro, result.verdict is Verdict.NOT_REPRODUCED))
    ordered = [main, *results]
    findings = {each.cause: each for result in ordered[::-1] for each in result.findings}
    weaknesses = [each for result in ordered for each in result.weakness_findings]
    weakness = max(weaknesses, key=lambda each: bool(each.repro), default=None)
    return replace(
        main,
        findings=(*main.findings, *(each for cause, each in findings.items() if cause not in main.causes)),
        weakness_findings=(weakness,) if weakness else (),
        own_base=True,
    )


# From what can fail any run of CI, to what takes another order, to what takes another day or machine.
_LATER = {
    Cause.TEST_ORDER: 1,
    **dict.fromkeys((Cause.CLOCK, Cause.TIMEZONE, Cause.LOCALE, Cause.FILE_ORDER, Cause.ROW_ORDER), 2),
}


def _urgency(entry: Entry) -> tuple[int, float]:
    result = entry.result
    if result.verdict is Verdict.BROKEN:
        tier = 0
    else:
        tier = min((_LATER.get(cause, 0) for cause in result.causes), default=0 if result.repro else 3)
    return tier + (result.verdict is Verdict.NOT_REPRODUCED), -entry.seen.rate


def _covered(strand: Strand) -> Covered:
    tests = len(strand.reached)
    return Covered(
        strand.name, strand.words, tests, round(strand.reached.total() / max(tests, 1)), strand.complete
    )


def _neighbours(record: Record, groups: Sequence[Sequence[str]]) -> float | None:
    """Among the tests that can run."""
    ran, pairs, left_out = 0, 0, record.left_out()
    for group in groups:
        tests = {test for test in group if "::" in test and not record.histories[test].skipped} - left_out
        pairs += len(tests) * (len(tests) - 1)
        ran += sum(len(record.followed[test] & tests) for test in tests)
    return ran / pairs if pairs else None


def _not_covered(
    suite: Suite, record: Record, entries: Sequence[Entry], endless: Sequence[str]
) -> Iterator[str]:
    histories = {test: history for test, history in record.histories.items() if test in suite.focus}
    absent = [test for test, history in histories.items() if not history.tally.runs]
    if skipped := [test for test in absent if histories[test].skipped]:
        yield f"Skipped or expected to fail here: {named(skipped)}."
    if unreached := [test for test in absent if not histories[test].skipped]:
        yield f"Never reached: {named(unreached)}."
    if endless:
        yield f"Did not end within {suite.limit:.0f} s, which `--timeout` raises: {named(endless)}."
    if died := [test for test, history in histories.items() if history.death and history.tally.passes]:
        yield f"Left out after a crash or a hang: {named(died)}."
    if open_ := [entry.result.test for entry in entries if entry.result.verdict is Verdict.INCONCLUSIVE]:
        yield f"Not confirmed in the time, which `flakebot triage` can do: {named(open_)}."
    yield from (note for checkout in suite.trials.source.checkouts.values() for note in checkout.notes)
