"""Lets an instrument see both sides of the comparisons in `assert` statements, even those that hold.

After pytest has rewritten a module, `a < b` becomes `watch("<", a, b) if watch else a < b`. With no
instrument on, a test runs the comparison that it wrote.
"""

from __future__ import annotations

import ast
from typing import Any

WATCH = "@flakebot_watch"
"""An attribute of `builtins`."""
SYMBOLS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "=="}


def expose_comparisons() -> None:
    from _pytest.assertion import rewrite

    original = rewrite.rewrite_asserts

    def rewrite_asserts(module: ast.Module, *args: Any, **kwargs: Any) -> None:
        asserts = [node for node in ast.walk(module) if isinstance(node, ast.Assert)]
        written = {
            node for check in asserts for node in ast.walk(check.test) if isinstance(node, ast.Compare)
        }
        original(module, *args, **kwargs)
        if written and not any(isinstance(node, ast.Assert) for node in ast.walk(module)):
            _Expose(written).visit(module)

    rewrite.rewrite_asserts = rewrite_asserts  # type: ignore[assignment]
    # Keep this bytecode apart from what a plain pytest caches.
    rewrite.PYC_TAIL = ".flakebot" + rewrite.PYC_TAIL


class _Expose(ast.NodeTransformer):
    def __init__(self, comparisons: set[ast.Compare]) -> None:
        self._comparisons = comparisons

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        if isinstance(node.value, ast.Compare) and getattr(node.targets[0], "id", "").startswith(
            "@py_assert"
        ):
            self._comparisons.add(node.value)
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        symbol = SYMBOLS.get(type(node.ops[0]))
        if node not in self._comparisons or len(node.ops) > 1 or not symbol:
            return node
        builtins = ast.Name("@py_builtins", ast.Load())
        names = ast.Attribute(builtins, "__dict__", ast.Load())
        watching = ast.Compare(ast.Constant(WATCH), [ast.In()], [names])
        watch = ast.Attribute(builtins, WATCH, ast.Load())
        watched = ast.Call(watch, [ast.Constant(symbol), node.left, node.comparators[0]], [])
        return ast.fix_missing_locations(ast.copy_location(ast.IfExp(watching, watched, node), node))
