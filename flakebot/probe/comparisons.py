"""Lets an instrument see both sides of a test module's comparisons, even those that hold.

As a test module is imported, `a < b` becomes `watch("<", a, b) if watch else a < b`. With no
instrument on, a test runs the comparison that it wrote.
"""

from __future__ import annotations

import ast
import builtins
import importlib.machinery
import operator
from collections.abc import Callable
from typing import Any

WATCH = "@flakebot_watch"
"""An attribute of `builtins`."""
SYMBOLS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "=="}
OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}


def on_comparison(record: Callable[[str, Any, Any], object]) -> None:
    """Show it the symbol and the two sides of each comparison from now on."""
    earlier = getattr(builtins, WATCH, None)

    def watch(symbol: str, left: Any, right: Any) -> Any:
        __tracebackhide__ = True
        record(symbol, left, right)
        return earlier(symbol, left, right) if earlier else OPERATORS[symbol](left, right)

    setattr(builtins, WATCH, watch)


def expose_comparisons() -> None:
    from _pytest.assertion import rewrite

    original = rewrite.rewrite_asserts

    def rewrite_asserts(module: ast.Module, *args: Any, **kwargs: Any) -> None:
        original(module, *args, **kwargs)
        imports = (alias for node in module.body if isinstance(node, ast.Import) for alias in node.names)
        if any(alias.asname == "@py_builtins" for alias in imports):
            _Expose().visit(module)

    rewrite.rewrite_asserts = rewrite_asserts  # type: ignore[assignment]
    # Keep this bytecode apart from what a plain pytest caches.
    rewrite.PYC_TAIL = ".flakebot" + rewrite.PYC_TAIL


def expose_without_pytest(is_test: Callable[[str], bool]) -> None:
    """The bytecode is never cached, since a plain run would load it."""
    original = importlib.machinery.SourceFileLoader.get_code

    def get_code(loader: Any, name: str) -> Any:
        if not is_test(loader.path):
            return original(loader, name)
        module = _Expose().visit(ast.parse(loader.get_data(loader.path), loader.path))
        return compile(module, loader.path, "exec", dont_inherit=True)

    setattr(builtins, "@py_builtins", builtins)
    importlib.machinery.SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]


class _Expose(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        if not isinstance(node.test, ast.Compare):
            return self.generic_visit(node)
        node.test = self._watched(node.test)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        asserted = getattr(node.targets[0], "id", "").startswith("@py_assert")
        if asserted and isinstance(node.value, ast.Compare):
            node.value = self._watched(node.value)
            return node
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """Outside an `assert`, only inequalities: `assertTrue(abs(a - b) < eps)` is one."""
        return node if isinstance(node.ops[0], ast.Eq) else self._watched(node)

    def _watched(self, node: ast.Compare) -> ast.expr:
        symbol = SYMBOLS.get(type(node.ops[0]))
        if len(node.ops) > 1 or not symbol:
            return node
        module = ast.Name("@py_builtins", ast.Load())
        names = ast.Attribute(module, "__dict__", ast.Load())
        watching = ast.Compare(ast.Constant(WATCH), [ast.In()], [names])
        watch = ast.Attribute(module, WATCH, ast.Load())
        watched = ast.Call(watch, [ast.Constant(symbol), node.left, node.comparators[0]], [])
        return ast.fix_missing_locations(ast.copy_location(ast.IfExp(watching, watched, node), node))
