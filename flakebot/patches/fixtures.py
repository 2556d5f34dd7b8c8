"""Giving each test its own copy of what a wide fixture, or a class's set-up, makes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import libcst as cst

from flakebot.patches.candidate import Candidate, Clues, Edits
from flakebot.patches.source import Source, called, dotted, keyword, parameters

FOR_EACH_TEST = {
    "setup_class": "setup_method",
    "teardown_class": "teardown_method",
    "setUpClass": "setUp",
    "tearDownClass": "tearDown",
}


class Fixture(NamedTuple):
    source: Source
    function: cst.FunctionDef
    wide: cst.Call | None
    """Its decorator, if that gives it a scope wider than a function."""


def narrowed(clues: Clues) -> Iterator[Candidate]:
    """One for each wide fixture that the tests share. Those that hold the state come first."""
    known = _fixtures(clues)
    shared = [_used(clues, known, test) for test in (clues.test, *clues.others)]
    names = [name for name in shared[0] if known[name].wide and any(name in each for each in shared[1:])]
    suspects = [name for name in names if any(_holds(name, known[name], each.name) for each in clues.state)]
    in_files = all(each.kind in ("file", "folder") for each in clues.state)
    for name in dict.fromkeys([*suspects, *names] if in_files else suspects):
        edits = Edits()
        for other, (source, _, wide) in known.items():
            if wide and name in _closure(known, [other]):  # A wide fixture cannot use a narrow one.
                edits[source].change(wide, _without_scope)
        yield Candidate(f"Give each test its own `{name}`", edits)


def set_up_for_each(clues: Clues) -> Iterator[Candidate]:
    found = clues.sources.test(clues.test)
    owner = found and found[0].around(found[1], cst.ClassDef)
    if not found or not owner or not any(each.kind == "class attribute" for each in clues.state):
        return
    source, edits = found[0], Edits()
    methods = {each.name.value: each for each in source.all(cst.FunctionDef, owner)}
    for name in methods.keys() & FOR_EACH_TEST.keys():
        method, new = methods[name], FOR_EACH_TEST[name]
        if new in methods:
            return
        for each in source.all(cst.Name, method):
            if renamed := {"cls": "self", name: new}.get(each.value):
                edits[source].replace(each, renamed)
        kept = [each for each in method.decorators if dotted(each.decorator) != "classmethod"]
        edits[source].change(method, lambda old, kept=kept: old.with_changes(decorators=kept))  # type: ignore[misc]
    yield Candidate(f"Set `{owner.name.value}` up for each test", edits)


def _fixtures(clues: Clues) -> dict[str, Fixture]:
    own, found = clues.sources.get(clues.file), {}
    for source in reversed(clues.sources.with_conftests(own) if own else []):
        for function in source.all(cst.FunctionDef):
            for made in (each.decorator for each in function.decorators):
                if dotted(made).endswith("fixture"):
                    scope = keyword(made, "scope") if isinstance(made, cst.Call) and called(made) else None
                    wide = isinstance(made, cst.Call) and scope and "function" not in source.code(scope)
                    call = made if wide and isinstance(made, cst.Call) else None
                    found[function.name.value] = Fixture(source, function, call)
    return found


def _used(clues: Clues, known: dict[str, Fixture], test: str) -> list[str]:
    found = clues.sources.test(test)
    automatic = [name for name, each in known.items() if each.wide and keyword(each.wide, "autouse")]
    return _closure(known, [*(reversed(parameters(found[1])) if found else ()), *automatic])


def _closure(known: dict[str, Fixture], names: Sequence[str]) -> list[str]:
    found = [name for name in names if name in known]
    for name in found:
        found += [each for each in parameters(known[name].function) if each in known and each not in found]
    return found


def _holds(name: str, fixture: Fixture, state: str) -> bool:
    """A temporary folder is named by the fixture that makes it, and then numbered."""
    texts = (each.raw_value for each in fixture.source.all(cst.SimpleString, fixture.function))
    return state.replace("[", ".").split(".")[0] == name or any(f"/{text}0" in state for text in texts)


def _without_scope(call: cst.Call) -> cst.BaseExpression:
    kept = [each for each in call.args if each is not keyword(call, "scope")]
    if not kept:
        return call.func
    return call.with_changes(args=[*kept[:-1], kept[-1].with_changes(comma=call.args[-1].comma)])
