"""Examples in docstrings, which are text to the syntax tree."""

import re
from collections.abc import Callable

import libcst as cst

from flakebot.patches.candidate import Clues
from flakebot.patches.edit import Edit


def rewritten(clues: Clues, pattern: str, new: Callable[[re.Match[str]], str]) -> Edit | None:
    """The doctest's docstring with each match replaced. None if the test is no doctest."""
    source, name = clues.sources.get(clues.file), clues.test.rpartition("::")[2]
    if not source or clues.sources.test(clues.test):
        return None
    owners: list[cst.FunctionDef | cst.ClassDef] = [*source.all(cst.FunctionDef), *source.all(cst.ClassDef)]
    bodies = [each.body.body for each in owners if each.name.value == name.rpartition(".")[2]]
    edit = Edit(source)
    for body in bodies or [source.module.body]:
        match body[0]:
            case cst.SimpleStatementLine([cst.Expr(cst.SimpleString() as text)]) if ">>>" in text.value:
                edit.change(text, lambda old: old.with_changes(value=re.sub(pattern, new, old.value)))
    return edit
