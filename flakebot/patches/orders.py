"""For the order of a set, a folder or a query: fix it at the source, or compare without it."""

import ast
import re
from collections.abc import Iterator

import libcst as cst

from flakebot.patches import doctests
from flakebot.patches.candidate import Candidate, Clues, Edits
from flakebot.patches.edit import Edit
from flakebot.patches.source import Source, called

MOST_PLACES = 4
LISTINGS = {"glob", "iglob", "rglob", "listdir", "iterdir"}
KEEP_ORDER = {"list", "tuple", "join", "enumerate", "iter", "extend", "zip", "map"}
MAKE_SETS = {"set", "frozenset", "union", "intersection", "difference", "symmetric_difference"}
UNORDERED = "The test no longer checks the order."


def sets(clues: Clues) -> Iterator[Candidate]:
    if edit := doctests.rewritten(clues, r"(>>> )(.+?)(\r?\n[ \t]*)(\{.+\})", _sorted_example):
        yield Candidate("Sort the set that the example prints", edit)
    loops: list[tuple[Source, cst.For | cst.CompFor]] = [
        *clues.that_ran(cst.For),
        *clues.that_ran(cst.CompFor),
    ]
    iterated = [(source, loop.iter) for source, loop in loops] + [
        (source, each.value)
        for source, call in clues.that_ran(cst.Call)
        if called(call) in KEEP_ORDER
        for each in call.args
    ]
    walked = [(source, node) for source, node in iterated if _is_set(source, node)]
    for places in [[each] for each in walked[:MOST_PLACES]] + [walked] * (len(walked) > 1):
        in_order, as_given = Edits(), Edits()
        for source, node in places:
            _sort(in_order[source], node)
            if isinstance(node, cst.Call) and source.code(node.func) == "set":
                as_given[source].replace(node.func, "dict.fromkeys")
        yield Candidate("Sort the set before its order is used", in_order)
        yield Candidate("Drop duplicates without losing the order", as_given)
    yield from _without_order(clues)


def listings(clues: Clues) -> Iterator[Candidate]:
    edits = Edits()
    for source, call in clues.at_sites(cst.Call):
        if called(call) in LISTINGS:
            _sort(edits[source], call)
    for source, loop in clues.at_sites(cst.For):
        if isinstance(loop.iter, cst.Call) and called(loop.iter) == "walk":
            for name in source.all(cst.Name, loop.target)[1:]:
                edits[source].before(loop.body.body[0], f"{name.value}.sort()")
    yield Candidate("Sort the folder's listing", edits)
    yield from _without_order(clues)


def rows(clues: Clues) -> Iterator[Candidate]:
    for source, call in clues.at_sites(cst.Call):
        for text in source.all(cst.SimpleString, call) if called(call).startswith("execute") else ():
            query = re.fullmatch(r"(?is)(\s*(select)\s+(.+?)\s+from\s.+?)(\s*;?\s*)", text.raw_value)
            if not query or re.search(r"(?i)\b(order\s+by|limit|union)\b", query[1]):
                continue
            order_by = " ORDER BY " if query[2].isupper() else " order by "
            columns = [query[3]] if re.fullmatch(r"[\w., ]+", query[3]) else []
            for key in dict.fromkeys(["id", *["rowid"] * ("sqlite" in source.text), *columns]):
                new = f"{text.prefix}{text.quote}{query[1]}{order_by}{key}{query[4]}{text.quote}"
                yield Candidate(f"Order the query by `{key}`", Edit(source).replace(text, new))
    yield from _without_order(clues)


def _sort(edit: Edit, node: cst.BaseExpression) -> None:
    call = edit.source.around(node, cst.Call)
    if call and edit.source.code(call.func) == "list" and call.args[0].value is node:
        edit.replace(call.func, "sorted")
    else:
        edit.wrap(node, "sorted")


def _is_set(source: Source, node: cst.BaseExpression, depth: int = 2) -> bool:
    """As far as the file itself shows."""
    match node:
        case cst.Set() | cst.SetComp():
            return True
        case cst.Call() if called(node) in MAKE_SETS:
            return True
        case cst.BinaryOperation(left=left, right=right):
            return any(_is_set(source, x, depth) or source.code(x).endswith(".keys()") for x in (left, right))
        case cst.Name() | cst.Attribute() | cst.Subscript() | cst.Call() if depth:
            name = re.split(r"\[|\.get\(|\.pop\(", source.code(node))[0]
            if re.search(
                rf"{re.escape(name)}(\.setdefault\(.*set\(\)| = (\w+\.)?defaultdict\(set)", source.text
            ):
                return name != source.code(node)
            assigned = [
                each for each in source.all(cst.Assign) if source.code(each.targets[0].target) == name
            ]
            return any(_is_set(source, each.value, depth - 1) for each in assigned)
    return False


def _sorted_example(example: re.Match[str]) -> str:
    try:
        shown = ast.literal_eval(example[4])
        return (
            f"{example[1]}sorted({example[2]}){example[3]}{sorted(shown)}"
            if type(shown) is set
            else example[0]
        )
    except (SyntaxError, TypeError, ValueError):
        return example[0]


def _without_order(clues: Clues) -> Iterator[Candidate]:
    """Only lists: sorted, a string or a dictionary would lose more than its order."""
    if not (found := clues.failing_line()):
        return
    source, line = found
    edit = Edit(source)
    match line.body:
        case [cst.Assert(cst.Comparison(left, [cst.ComparisonTarget(cst.Equal(), right)]))]:
            if _lists(clues, left, right):
                edit.wrap(left, "sorted").wrap(right, "sorted")
        case [cst.Expr(cst.Call(cst.Attribute(attr=name), [first, second, *_]))]:
            if name.value in ("assertEqual", "assertListEqual") and _lists(clues, first.value, second.value):
                edit.replace(name, "assertCountEqual")
    yield Candidate("Compare without regard to order", edit, UNORDERED, loosened=True)


def _lists(clues: Clues, *sides: cst.BaseExpression) -> bool:
    shown = re.search(r"Lists differ|assert \[.*\] == \[", clues.failure.message)
    return bool(shown) or any(isinstance(side, cst.List | cst.ListComp) for side in sides)
