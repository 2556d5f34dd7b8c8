"""How strict a test's source is: its checks, their bounds, and its ways around a failure."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

# Arguments that loosen a check as they grow, and those that loosen it as they shrink.
WIDER = {"atol", "rtol", "abs", "rel", "abs_tol", "rel_tol", "delta", "tol", "tolerance", "eps", "timeout"}
NARROWER = {"places", "decimal"}
APPROXIMATE = re.compile(r"close|approx|almost", re.IGNORECASE)
EXACT = re.compile(r"(?<!almost_)(?<!Almost)equal$", re.IGNORECASE)
CHECK = re.compile(r"^assert|^(raises|warns|fail)$")
ESCAPES = {
    "a skip": re.compile(r"skip|xfail|expectedFailure"),
    "a retry": re.compile(r"flaky|retr[yi]|rerun"),
}

OTHER_CHECK = re.compile(r"\b(assert\w*!|(assert|require)\.\w+|t\.(Fatal|Error|Fail)\w*|panic!|expect)\s*\(")
OTHER_ESCAPES = {
    "a skip": re.compile(r"#\[(ignore|should_panic)|\bt\.Skip"),
    "a retry": re.compile(r"\b(attempts?|retry|retries)\b", re.IGNORECASE),
}
NUMBER = r"(\d[\d_]*\.?\d*(?:[eE][-+]?\d+)?)"
OTHER_BOUND = re.compile(
    rf"(?:abs\(\)|Abs\(.*\))\s*[<>]=?\s*{NUMBER}|(?i:eps\w*|tol\w*)\b[^=\n]*=\s*{NUMBER}"
    rf"|from_(?:millis|secs)\({NUMBER}\)|{NUMBER}\s*\*\s*time\.\w+"
)


@dataclass
class Strictness:
    checks: int = 0
    exact: int = 0
    """Checks of equality."""
    bounds: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """By name. A larger number is always the looser: bounds that work the other way are negated."""
    escapes: set[str] = field(default_factory=set)


def strictness(source: str, file: str, functions: Collection[str]) -> Strictness:
    if not file.endswith(".py"):
        return _of_text(source, functions)
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return Strictness()
    defined = {n.name: n for n in ast.walk(module) if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)}
    names = [name for name in functions if name in defined]
    for name in names:  # Grows as it goes, to take in the helpers that the test calls.
        called = (_name(node.func) for node in ast.walk(defined[name]) if isinstance(node, ast.Call))
        names += [helper for helper in dict.fromkeys(called) if helper in defined and helper not in names]
    constants = {
        target.id: node.value
        for node in ast.walk(module)
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    found = Strictness()
    for name in sorted(names):
        for decorator in defined[name].decorator_list:
            found.escapes |= _escapes(_name(decorator.func if isinstance(decorator, ast.Call) else decorator))
        for node in ast.walk(defined[name]):
            _read(node, found, constants)
    return found


def _read(node: ast.AST, found: Strictness, constants: dict[str, ast.expr]) -> None:
    def bound(name: str, value: ast.expr, sign: int = 1) -> None:
        value = constants.get(value.id, value) if isinstance(value, ast.Name) else value
        if isinstance(value, ast.Constant) and isinstance(value.value, int | float):
            found.bounds[name].append(sign * value.value)

    if isinstance(node, ast.Assert):
        found.checks += not isinstance(node.test, ast.Constant)
        if isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.Or):
            found.escapes.add("an alternative that also passes")
        for left, operator, right in _comparisons(node.test):
            found.exact += isinstance(operator, ast.Eq) and not APPROXIMATE.search(ast.unparse(node.test))
            if isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
                small, large = (left, right) if isinstance(operator, ast.Lt | ast.LtE) else (right, left)
                bound("an upper bound", large)
                bound("a lower bound", small, -1)
    elif isinstance(node, ast.Call):
        name = _name(node.func)
        found.checks += bool(CHECK.search(name))
        found.exact += bool(EXACT.search(name))
        found.escapes |= _escapes(name)
        if APPROXIMATE.search(name):
            found.bounds["an approximate check"].append(0)
        if name in ("sleep", "wait", "join") and node.args:
            bound("`timeout`" if name != "sleep" else "a sleep", node.args[0])
        if name in ("assertLess", "assertLessEqual", "assertGreater", "assertGreaterEqual") and node.args[1:]:
            bound(
                *(
                    ("an upper bound", node.args[1], 1)
                    if "Less" in name
                    else ("a lower bound", node.args[1], -1)
                )
            )
        for keyword in node.keywords:
            if keyword.arg in WIDER | NARROWER:
                bound(f"`{keyword.arg}`", keyword.value, 1 if keyword.arg in WIDER else -1)
    elif isinstance(node, ast.Try) and node.handlers and any(map(_checks, node.body)):
        found.escapes.add("a `try` around a check")
    if _retries(node):
        found.escapes.add("a retry")


def _retries(node: ast.AST) -> bool:
    """A counted loop that leaves at the first success, or the best of several tries."""
    if isinstance(node, ast.For) and isinstance(node.iter, ast.Call) and _name(node.iter.func) == "range":
        inside = list(ast.walk(node))
        polls = any(isinstance(n, ast.Call) and _name(n.func) == "sleep" for n in inside)
        return not polls and any(isinstance(n, ast.Break | ast.Return) for n in inside)
    if isinstance(node, ast.Call) and _name(node.func) in ("any", "min") and node.args:
        tries = getattr(node.args[0], "generators", ())
        return any(isinstance(t.iter, ast.Call) and _name(t.iter.func) == "range" for t in tries)
    return False


def _comparisons(test: ast.expr) -> Iterator[tuple[ast.expr, ast.cmpop, ast.expr]]:
    for node in ast.walk(test):
        if isinstance(node, ast.Compare):
            yield from zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)


def _checks(statement: ast.stmt) -> bool:
    nodes = ast.walk(statement)
    return any(
        isinstance(n, ast.Assert) or (isinstance(n, ast.Call) and CHECK.search(_name(n.func))) for n in nodes
    )


def _name(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def _escapes(name: str) -> set[str]:
    return {escape for escape, pattern in ESCAPES.items() if pattern.search(name)}


def _of_text(source: str, functions: Collection[str]) -> Strictness:
    """For Rust and Go: the test's function, with its attributes, and the file's constants."""
    source = re.sub(r"//.*", "", source)
    text = "\n".join(
        [*(_body(source, name) for name in sorted(functions)), *re.findall(r"(?m)^\s*const .*", source)]
    )
    found = Strictness(len(OTHER_CHECK.findall(text)), len(re.findall(r"assert_eq!", text)))
    found.escapes = {escape for escape, pattern in OTHER_ESCAPES.items() if pattern.search(text)}
    for match in OTHER_BOUND.finditer(text):
        found.bounds["a bound"].append(float(match[match.lastindex or 0].replace("_", "")))
    return found


def _body(source: str, function: str) -> str:
    start = re.search(rf"(?m)(^\s*#\[.*\n)*^.*\b(fn|func)\s+{re.escape(function)}\b[^{{]*\{{", source)
    if not start:
        return ""
    depth = 1
    for brace in re.compile("[{}]").finditer(source, start.end()):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return source[start.start() : brace.end()]
    return source[start.start() :]
