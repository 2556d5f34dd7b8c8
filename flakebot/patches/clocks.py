"""For a test that follows the date. A fixed clock is for the test's own reads: in the code it hides a bug."""

import re
from collections.abc import Iterator

import libcst as cst

from flakebot.patches import doctests
from flakebot.patches.candidate import Candidate, Clues
from flakebot.patches.edit import Edit
from flakebot.patches.source import Source, called, keyword

# Wednesdays in the middle of a month, far from any change of the clocks, and past, so that none can expire.
DAYS = ("2022, 6, 15", "2021, 7, 14", "2021, 5, 12")
READS = {f"datetime.{name}" for name in ("datetime.now", "datetime.utcnow", "datetime.today", "date.today")}
FIXED = "The test now sees one date. Check that the dates which failed show no fault in the code."


def candidates(clues: Clues) -> Iterator[Candidate]:
    yield from _whole_months(clues)
    yield from _one_read(clues)
    yield from _between_two_reads(clues)
    source = clues.sources.get(clues.file)
    if not source or clues.failure.origin or not all(site.startswith(clues.file) for site in clues.sites):
        return
    for day in DAYS:
        pattern = r"(>>> .*\bdate(time)?)\.(?:now|utcnow|today)\(\)"
        edit = doctests.rewritten(clues, pattern, lambda m, d=day: f"{m[1]}({d}{', 12' * bool(m[2])})")  # type: ignore[misc]
        edit = edit or Edit(source)
        for _, read in dict.fromkeys(clues.at_sites(cst.Call)):
            if _reads(source, read) and isinstance(read.func, cst.Attribute):
                noon = ", 12" * source.full_name(read.func.value).endswith("datetime")
                zone = "".join(f", tzinfo={source.code(each.value)}" for each in read.args)
                edit.replace(read, f"{source.code(read.func.value)}({day}{noon}{zone})")
        yield Candidate("Give the test a fixed date", edit, FIXED)


def _reads(source: Source, call: cst.Call) -> bool:
    return source.full_name(call.func) in READS


def _one_read(clues: Clues) -> Iterator[Candidate]:
    for source, function in dict.fromkeys(clues.at_sites(cst.FunctionDef)):
        reads = [each for each in source.all(cst.Call, function) if _reads(source, each)]
        if len(reads) > 1 and len(set(map(source.code, reads))) == 1:
            name = source.unused(
                "today" if "date.today" in source.full_name(reads[0].func) else "now", function
            )
            first = next(each for each in function.body.body if reads[0] in source.all(cst.Call, each))
            edit = Edit(source).before(first, f"{name} = {source.code(reads[0])}")
            for read in reads:
                edit.replace(read, name)
            yield Candidate(f"Read the clock once in `{function.name.value}`", edit)


def _between_two_reads(clues: Clues) -> Iterator[Candidate]:
    """The test reads the clock, and expects the code's later read to equal its own."""
    found, test = clues.failing_line(), clues.sources.test(clues.test)
    if not found or not test or found[0] is not test[0]:
        return
    source, line = found
    check: cst.BaseExpression
    match line.body:
        case [cst.Assert(cst.Comparison(left, [cst.ComparisonTarget(cst.Equal(), right)]) as check)]:
            sides, form = (source.code(left), source.code(right)), "{}"
        case [cst.Expr(cst.Call(cst.Attribute(attr=cst.Name("assertEqual")), [first, second]) as check)]:
            sides, form = (source.code(first.value), source.code(second.value)), "self.assertTrue({})"
        case _:
            return
    for assigned in source.all(cst.Assign, test[1]):
        name, read = source.code(assigned.targets[0].target), source.code(assigned.value)
        if name in sides and any(_reads(source, each) for each in source.all(cst.Call, assigned)):
            between = f"{name} <= {sides[sides[0] == name]} <= {read}"
            edit = Edit(source).replace(check, form.format(between))
            yield Candidate("Accept any time between the test's start and its check", edit)


def _whole_months(clues: Clues) -> Iterator[Candidate]:
    """Thirty days stand for a month, and only the month is taken from the result."""
    for source, step in clues.that_ran(cst.BinaryOperation, "timedelta"):
        span, function = step.right, source.around(step, cst.FunctionDef)
        if not (isinstance(span, cst.Call) and called(span) == "timedelta" and function):
            continue
        days, text = keyword(span, "days"), source.code(function)
        monthly = re.search(r"\.month\b|%[mBb]", text) and not re.search(r"\.day\b|%d", text)
        if days and source.code(days.value) in ("28", "30", "31") and monthly:
            back = isinstance(step.operator, cst.Subtract)
            edit = Edit(source).replace(days.value, "1" if back else "31")
            edit.replace(step.left, f"{source.code(step.left)}.replace(day=1)")
            summary = (
                f"Step by a calendar month in `{function.name.value}`, not by {source.code(days.value)} days"
            )
            yield Candidate(summary, edit)
