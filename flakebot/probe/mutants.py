"""Small faults put into the code that a test runs, to see whether it notices them.

With no options it records the lines that run, and lists mutants of them. With one of those it swaps the
function's code in this process. No file changes.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import gc
import linecache
import os
import sys
import threading
import types
from collections.abc import Iterator
from typing import Any

from .patching import Instrument

MOST_MUTANTS, MOST_FILES, LONGEST = 400, 60, 200
OPPOSITES = {ast.Add: ast.Sub, ast.Mult: ast.Div, ast.Lt: ast.GtE, ast.Gt: ast.LtE, ast.Eq: ast.NotEq}
OPPOSITES.update({after: before for before, after in OPPOSITES.items()})
SET_UP = ("test", "setup", "teardown")


class Mutants(Instrument):
    def install(self) -> None:
        self._planted = bool(self.options) and self._plant(**self.options)

    def start(self) -> None:
        self._ran: dict[str, set[int]] = {}
        if not self.options:
            threading.settrace(self._trace)
            sys.settrace(self._trace)

    def finish(self) -> Any:
        if self.options:
            return {"planted": self._planted}
        sys.settrace(None)
        threading.settrace(None)
        ran = dict(list(self._ran.items())[:MOST_FILES])
        mutants = [
            {"file": self.project.relative(file), "function": name, "old": old, "new": ast.unparse(new)}
            for file, lines in ran.items()
            for name, node, new in _mutations(_parse(file))
            if node.lineno in lines and len(old := ast.unparse(node)) < LONGEST
        ]
        step = len(mutants) // MOST_MUTANTS + 1
        return {"ran": {self.project.relative(f): sorted(ran[f]) for f in ran}, "mutants": mutants[::step]}

    def _trace(self, frame: types.FrameType, *_: object) -> Any:
        if not self.project.owns(frame.f_code.co_filename):
            return None
        self._ran.setdefault(frame.f_code.co_filename, set()).add(frame.f_lineno)
        return self._trace

    def _plant(self, file: str, function: str, old: str, new: str) -> bool:
        """It is found by its text, since a patch moves lines."""
        path = os.path.realpath(os.path.join(self.project.root, file))
        tree = _parse(path)
        changes = {
            node: changed
            for name, node, changed in _mutations(tree)
            if name == function and (ast.unparse(node), ast.unparse(changed)) == (old, new)
        }
        lines = {node.lineno for node in changes}
        around = {
            (each.name, min(part.lineno for part in [each, *each.decorator_list]))
            for each in _functions(tree)
            if any(each.lineno <= line <= each.end_lineno for line in lines)
        }
        mutated = ast.fix_missing_locations(_Swap(changes).visit(tree))
        codes = {(c.co_name, c.co_firstlineno): c for c in _codes(compile(mutated, path, "exec", 0, True))}
        planted = False
        gc.unfreeze()
        for each in gc.get_objects():
            if type(each) is types.FunctionType and each.__code__.co_filename == path:
                with contextlib.suppress(KeyError, ValueError):
                    if (key := (each.__code__.co_name, each.__code__.co_firstlineno)) in around:
                        each.__code__, planted = codes[key], True
        gc.freeze()
        return planted


class _Swap(ast.NodeTransformer):
    def __init__(self, changes: dict[Any, Any]) -> None:
        self._changes = changes

    def visit(self, node: ast.AST) -> Any:
        new = self._changes.get(node)
        return ast.copy_location(new, node) if new else self.generic_visit(node)


def _parse(path: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(path)))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _functions(tree: ast.AST) -> list[Any]:
    return [each for each in ast.walk(tree) if isinstance(each, (ast.FunctionDef, ast.AsyncFunctionDef))]


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _mutations(tree: ast.Module) -> Iterator[tuple[str, Any, Any]]:
    """A function's name, a node in it, and what takes its place. Tests and fixtures are left alone."""
    classes = [each for each in tree.body if isinstance(each, ast.ClassDef)]
    for function in [*tree.body, *(each for owner in classes for each in owner.body)]:
        if not isinstance(function, (ast.FunctionDef, ast.AsyncFunctionDef)):
            continue
        marked = any("fixture" in ast.unparse(each) for each in function.decorator_list)
        if not marked and not function.name.lower().startswith(SET_UP):
            nodes = (node for statement in function.body for node in ast.walk(statement))
            yield from ((function.name, node, new) for node in nodes for new in _changed(node))


def _changed(node: Any) -> Iterator[Any]:
    new = copy.copy(node)
    if isinstance(node, ast.BinOp) and type(node.op) in OPPOSITES:
        new.op = OPPOSITES[type(node.op)]()
    elif isinstance(node, ast.Compare) and type(node.ops[0]) in OPPOSITES:
        new.ops = [OPPOSITES[type(node.ops[0])](), *node.ops[1:]]
    elif isinstance(node, ast.Constant) and type(node.value) in (int, float):
        new.value = 2 * ast.literal_eval(node) + 1
    elif isinstance(node, ast.Return) and node.value and ast.unparse(node.value) != "None":
        new.value = ast.Constant(None)
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        new = ast.Pass()
    else:
        return
    yield new
