"""The few lines of Python around the test runner that a repro needs when arguments are not enough."""

import ast
import inspect
import json
import textwrap
from collections.abc import Sequence
from types import ModuleType


class Script:
    def __init__(self) -> None:
        self.first: list[str] = []
        """What must come before pytest is imported."""
        self.imports = {"pytest", "sys"}
        self.options: list[str] = []
        self.before: list[str] = []
        self.collected: list[str] = []
        self.each_test: list[str] = []
        """What runs as each test begins."""
        self.hooks: list[str] = []

    @property
    def needed(self) -> bool:
        return bool(self.first or self.before or self.collected or self.each_test or self.hooks)

    def need(self, modules: str) -> None:
        self.imports.update(modules.split(", "))

    def text(self, arguments: Sequence[str]) -> str:
        hooks = list(self.hooks)
        if self.each_test:
            hook = "@pytest.hookimpl(tryfirst=True)\ndef pytest_runtest_logstart(self):\n"
            hooks.append(hook + indent("\n".join(self.each_test)))
        if self.collected:
            hooks.append("def pytest_collection_finish(self, session):\n" + indent("\n".join(self.collected)))
        plugin = ["class Repro:\n" + indent("\n".join(hooks))] if hooks else []
        call = f"sys.exit(pytest.main({json.dumps(arguments)}{', [Repro()]' if hooks else ''}))"
        imports = f"import {', '.join(sorted(self.imports))}"
        return "\n".join(["", *self.first, imports, *self.before, *plugin, call, ""])


def code_of(module: ModuleType) -> str:
    """A module's source, without its comments, docstrings and blank lines."""
    tree = ast.parse(inspect.getsource(module))
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            del node.body[0]
    return "\n".join(filter(None, ast.unparse(tree).splitlines()))


def indent(text: str) -> str:
    return textwrap.indent(text, "    ")
