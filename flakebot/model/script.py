"""The few lines of Python around `pytest.main` that a repro needs when arguments are not enough."""

import json
import textwrap
from collections.abc import Sequence


class Script:
    def __init__(self) -> None:
        self.first: list[str] = []
        """What must come before pytest is imported."""
        self.imports = {"pytest", "sys"}
        self.before: list[str] = []
        self.collected: list[str] = []
        self.hooks: list[str] = []

    def need(self, modules: str) -> None:
        self.imports.update(modules.split(", "))

    def text(self, arguments: Sequence[str]) -> str:
        hooks = list(self.hooks)
        if self.collected:
            hooks.append("def pytest_collection_finish(self, session):\n" + indent("\n".join(self.collected)))
        plugin = ["class Repro:\n" + indent("\n".join(hooks))] if hooks else []
        call = f"sys.exit(pytest.main({json.dumps(arguments)}{', [Repro()]' if hooks else ''}))"
        imports = f"import {', '.join(sorted(self.imports))}"
        return "\n".join(["", *self.first, imports, *self.before, *plugin, call, ""])


def indent(text: str) -> str:
    return textwrap.indent(text, "    ")
