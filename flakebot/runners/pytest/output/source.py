"""Completing a pytest failure from its file, for output that gives only a line's number."""

import ast
import warnings
from dataclasses import replace
from functools import lru_cache

from flakebot.model.failure import BUILD, HANG, Failure

Function = ast.FunctionDef | ast.AsyncFunctionDef


def complete(failure: Failure, source: str) -> Failure:
    """The file may have changed since CI ran it, so it must agree with what the output does say."""
    signature = failure.signature
    if signature.function and "__tracebackhide__" in source and _calls_hidden_helper(failure, source):
        # pytest leaves such a frame out, and a trial does not.
        return replace(failure, signature=replace(signature, function="", statement=""))
    if not failure.line or signature.statement or signature.kind == BUILD:
        return failure
    around = [
        node
        for node in ast.walk(parse(source))
        if isinstance(node, ast.stmt) and node.lineno <= failure.line <= (node.end_lineno or 0)
    ]
    around.sort(key=lambda node: (node.lineno, node.col_offset))
    functions = [node.name for node in around if isinstance(node, Function)]
    if not functions or isinstance(statement := around[-1], Function):
        return failure
    # A lambda or a comprehension may be a frame of its own, with no name.
    plain = not any(isinstance(node, ast.Lambda | ast.comprehension) for node in ast.walk(statement))
    raises = isinstance(statement, ast.Assert if signature.kind == "AssertionError" else ast.Raise)
    own = signature.test.partition("[")[0].endswith(f"::{functions[-1]}")
    if signature.function != functions[-1] and (signature.function or not plain or not (raises or own)):
        return failure
    text = "" if signature.kind == HANG else source.split("\n")[statement.lineno - 1].strip()
    return replace(failure, signature=replace(signature, function=functions[-1], statement=text))


def _calls_hidden_helper(failure: Failure, source: str) -> bool:
    hidden = (
        node.name
        for node in ast.walk(parse(source))
        if isinstance(node, Function)
        and any(isinstance(name, ast.Name) and name.id == "__tracebackhide__" for name in ast.walk(node))
    )
    line = "".join(source.split("\n")[failure.line - 1 : failure.line])
    return any(f"{name}(" in line + failure.signature.statement for name in hidden)


def with_class(test: str, source: str) -> str:
    """A stack names a method without its class."""
    file, _, name = test.partition("::")
    body = parse(source).body
    classes = [
        node.name
        for node in body
        if isinstance(node, ast.ClassDef)
        and any(isinstance(m, Function) and m.name == name for m in node.body)
    ]
    free = any(isinstance(node, Function) and node.name == name for node in body)
    return f"{file}::{classes[0]}::{name}" if len(classes) == 1 and not free else test


@lru_cache(8)
def parse(source: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])
