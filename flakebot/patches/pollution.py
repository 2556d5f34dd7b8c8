"""For a test that fails after another, or after itself: restore the state, or else reset it first."""

import re
from collections.abc import Callable, Iterator

import libcst as cst

from flakebot.model.patch import StateChange
from flakebot.patches import fixtures
from flakebot.patches.candidate import Candidate, Clues, Edits
from flakebot.patches.cleanups import cleanup, set_attribute, set_item
from flakebot.patches.edit import Edit
from flakebot.patches.places import UNKNOWN_KEY, Place
from flakebot.patches.source import called

Remedy = Callable[[Edit, cst.FunctionDef, StateChange], object]
"""Edits one test for one change, and returns something true if it could."""

EMPTIED = {"list", "set", "deque", "bytearray"}
CACHE = "_lru_cache_wrapper"
# For the settings of a process that one call puts back: the function, and its argument.
SETTINGS = {
    "os.getcwd()": ("os", "chdir", "{}.getcwd()"),
    "logging.disable()": ("logging", "disable", "{}.NOTSET"),
    "random.getstate()": ("random", "setstate", "{}.getstate()"),
    "numpy.random.get_state()": ("numpy.random", "set_state", "{}.get_state()"),
    "sys.getrecursionlimit()": ("sys", "setrecursionlimit", "{}.getrecursionlimit()"),
    "socket.getdefaulttimeout()": ("socket", "setdefaulttimeout", "{}.getdefaulttimeout()"),
    "decimal.getcontext()": ("decimal", "setcontext", "{}.getcontext().copy()"),
    "torch.get_default_dtype()": ("torch", "set_default_dtype", "{}.get_default_dtype()"),
    "torch.is_grad_enabled()": ("torch", "set_grad_enabled", "{}.is_grad_enabled()"),
}


def candidates(clues: Clues) -> Iterator[Candidate]:
    what = subject(clues)
    yield from fixtures.narrowed(clues)
    yield from _each(clues, clues.others, f"Pass on a copy of {what}", _copied)
    yield from _each(clues, clues.others, f"Restore {what} after the test", _patched, _swapped, _undone)
    yield from _each(clues, clues.others, f"Restore {what} after the test", _undone)
    yield from fixtures.set_up_for_each(clues)
    if all(each.kind in ("file", "folder") for each in clues.state):
        yield from _in_a_folder_of_its_own(clues)
    yield from _each(clues, (clues.test,), f"Reset {what} before the test", reset)


def subject(clues: Clues) -> str:
    names = [f"`{change.name}`" for change in clues.state]
    return " and ".join(names) if 0 < len(names) < 3 else f"{names[0]} and more" if names else "the state"


def _each(clues: Clues, tests: tuple[str, ...], summary: str, *remedies: Remedy) -> Iterator[Candidate]:
    """Each change gets the first of the remedies that fits it."""
    edits = Edits()
    for source, function in dict.fromkeys(filter(None, map(clues.sources.test, tests))):
        for change in clues.state:
            if not any(remedy(edits[source], function, change) for remedy in remedies):
                return
    yield Candidate(summary, edits)


def _patched(edit: Edit, test: cst.FunctionDef, change: StateChange) -> bool:
    """The test's own assignment becomes one that is undone."""
    source, place, code = edit.source, Place.of(change), edit.source.code
    for line in source.all(cst.SimpleStatementLine, test):
        match line.body:
            case [cst.Assign([cst.AssignTarget(cst.Attribute(owner, name))], value)] if (
                place and place.attribute == name.value and not change.type
            ):
                patched = set_attribute(
                    edit, test, code(owner), name.value, _argument(edit, value), change.new
                )
            case [cst.Assign([cst.AssignTarget(cst.Subscript(owner, [key]))], value)] if (
                place and place.is_item and _same(code(owner), place.owner) and _is_key(code(key), place)
            ):
                patched = set_item(edit, test, code(owner), code(key), _argument(edit, value))
            case [cst.Expr(cst.Call(function, [folder]))] if (
                source.full_name(function) == "os.chdir"
                and change.name == "os.getcwd()"
                and not source.in_test_case(test)
            ):
                patched = f"{edit.ask_for(test, 'monkeypatch')}.chdir({code(folder)})"
            case _:
                continue
        edit.rewrite(line, patched)
        return True
    return False


def _argument(edit: Edit, value: cst.BaseExpression) -> str:
    bare = isinstance(value, cst.Tuple) and not value.lpar
    return f"({edit.source.code(value)})" if bare else edit.source.code(value)


def _same(code: str, place: Place) -> bool:
    words = re.findall(r"\w+", code)
    return bool(place.words) and words[-1:] == place.words[-1:]


def _is_key(code: str, place: Place) -> bool:
    return place.steps[-1] != UNKNOWN_KEY and code.strip("'\"") == place.steps[-1][1:-1].strip("'")


def _copied(edit: Edit, test: cst.FunctionDef, change: StateChange) -> bool:
    """Data of the test's own module or class, which it hands to code that works in place."""
    source, place, found = edit.source, Place.of(change), False
    if not place or not source.is_module(place.root):
        return False
    words = place.words[change.kind == "class attribute" :]
    nodes: list[cst.Arg | cst.Assign] = [*source.all(cst.Arg, test), *source.all(cst.Assign, test)]
    for node in nodes:
        named = isinstance(node.value, cst.Name | cst.Attribute | cst.Subscript)
        written = [word for word in re.findall(r"\w+", source.code(node.value)) if word != "self"]
        call = source.around(node, cst.Call)
        checks = source.around(node, cst.Assert) or (call and called(call).startswith("assert"))
        if named and written and written == words[: len(written)] and not checks:
            if len(words) - len(written) == (not change.type) and (change.type or place.is_item):
                edit.change(node.value, lambda old: cst.Call(cst.Attribute(old, cst.Name("copy"))))
            elif len(written) < len(words):
                edit.wrap(node.value, f"{edit.name('copy')}.deepcopy")
            else:
                continue
            found = True
    return found


def _swapped(edit: Edit, test: cst.FunctionDef, change: StateChange) -> object:
    """The code under test makes the change. So the test first puts a stand-in there."""
    place = Place.of(change)
    if not place or not place.attribute or place.in_fixture or change.new:
        return None
    if change.type and (change.type not in EMPTIED | {"ndarray", "DataFrame"} or change.was_empty):
        return None
    owner = place.owner.code(edit)
    value = f"{owner}.{place.attribute}" + ".copy()" * bool(change.type)
    return edit.begin(test, set_attribute(edit, test, owner, place.attribute, value))


def _undone(edit: Edit, test: cst.FunctionDef, change: StateChange) -> object:
    def afterwards(function: str, *arguments: str) -> Edit:
        return edit.begin(test, cleanup(edit, test, function, *arguments))

    if change.name in SETTINGS:
        module, function, argument = SETTINGS[change.name]
        return afterwards(f"{edit.name(module)}.{function}", argument.format(edit.name(module)))
    if not (place := Place.of(change)) or (place.in_fixture and not place.steps):
        return None
    if place.in_fixture:
        edit.ask_for(test, place.root)
    if place.is_logger and not place.steps:
        return afterwards(f"{place.code(edit)}.handlers.clear")
    if change.type == CACHE:
        return afterwards(f"{place.code(edit)}.cache_clear")
    if change.type in EMPTIED and change.was_empty:
        return afterwards(f"{place.code(edit)}.clear")
    if change.type in EMPTIED:  # Cleanups run last to first.
        code = place.code(edit)
        afterwards(f"{code}.{'update' if change.type == 'set' else 'extend'}", f"{code}.copy()")
        return afterwards(f"{code}.clear")
    if change.type or not place.steps:
        return None
    owner, name = place.owner.code(edit), edit.source.quoted(place.attribute)
    if place.is_item and place.in_fixture:
        return change.was_empty and afterwards(f"{owner}.clear")
    if place.is_item:
        return edit.decorate(test, f"{edit.mock('patch.dict')}({owner})")
    if change.new:
        return afterwards("delattr", owner, name)
    return afterwards("setattr", owner, name, f"{owner}.{place.attribute}")


def reset(edit: Edit, test: cst.FunctionDef, change: StateChange) -> object:
    """Only what was empty or a plain constant: other values cannot be written down."""
    if not (place := Place.of(change)):
        return None
    if place.in_fixture:
        edit.ask_for(test, place.root)
    if change.kind == "environment variable" and change.new:
        name = edit.source.quoted(change.name)
        if not edit.source.in_test_case(test):
            return edit.begin(test, f"{edit.ask_for(test, 'monkeypatch')}.delenv({name}, raising=False)")
        edit.decorate(test, f"{edit.mock('patch.dict')}({edit.name('os')}.environ)")
        return edit.begin(test, f"{edit.name('os')}.environ.pop({name}, None)")
    if change.type == CACHE:
        return edit.begin(test, f"{place.code(edit)}.cache_clear()")
    if place.is_logger and place.steps in ((), (".handlers",)):
        return edit.begin(test, f"{Place(place.root, ('.handlers',)).code(edit)}.clear()")
    if change.was_empty and (change.type in EMPTIED or (place.is_item and not change.type)):
        return edit.begin(test, f"{(place if change.type else place.owner).code(edit)}.clear()")
    if place.attribute and (was := re.match(r"was `(None|True|False|-?[\d.]+)`", change.how)):
        return edit.begin(test, set_attribute(edit, test, place.owner.code(edit), place.attribute, was[1]))
    return None


def _in_a_folder_of_its_own(clues: Clues) -> Iterator[Candidate]:
    edits = Edits()
    for source, test in dict.fromkeys(filter(None, map(clues.sources.test, clues.others))):
        edit = edits[source]
        if source.in_test_case(test):
            os, folder = edit.name("os"), source.unused("folder", test)
            edit.begin(test, f"{folder} = {edit.name('tempfile')}.TemporaryDirectory()")
            edit.begin(test, cleanup(edit, test, f"{folder}.cleanup"))
            edit.begin(
                test, f"{cleanup(edit, test, f'{os}.chdir', f'{os}.getcwd()')}\n{os}.chdir({folder}.name)"
            )
        else:
            edit.begin(test, f"{edit.ask_for(test, 'monkeypatch')}.chdir({edit.ask_for(test, 'tmp_path')})")
    yield Candidate("Write the test's files in a temporary folder", edits)
