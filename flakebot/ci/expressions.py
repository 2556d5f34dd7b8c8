"""The expressions of workflow files, as in `if:`, evaluated as far as the facts at hand allow."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

UNKNOWN: Any = object()
Facts = Mapping[str, Any]
"""Values by lower-case name, as `github.ref` or `success()`. `matrix.*` stands for all other names below."""

MAX_LENGTH = 4000

_TOKEN = re.compile(r"\s*('(?:[^']|'')*'|[=!<>]=|&&|\|\||[-\w.*]+|\S)")
_EMBEDDED = re.compile(r"\$\{\{(.{0,4000}?)}}", re.DOTALL)
_STATUS = re.compile(r"\b(success|failure|always|cancelled)\s*\(", re.IGNORECASE)
_LITERALS = {"true": True, "false": False, "null": None}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "startswith": lambda text, start: _text(text).lower().startswith(_text(start).lower()),
    "endswith": lambda text, end: _text(text).lower().endswith(_text(end).lower()),
    "contains": lambda whole, part: (
        _either([_equal(each, part) for each in whole])
        if isinstance(whole, list)
        else _text(part).lower() in _text(whole).lower()
    ),
    "fromjson": lambda text: json.loads(_text(text)),
    "format": lambda text, *values: re.sub(r"\{(\d)}", lambda at: _text(values[int(at[1])]), _text(text)),
}


def holds(condition: str, facts: Facts) -> bool | None:
    """None if that cannot be told. As on the forges, one that names no status function means `success()`."""
    whole = _EMBEDDED.fullmatch(condition.strip())
    text = (whole[1] if whole else condition).strip() or "true"
    value = _truth(evaluate(text, facts))
    return value if _STATUS.search(text) else _both([_truth(facts["success()"]), value])


def is_indifferent(condition: str) -> bool:
    """Whether it comes out the same after a failure as after none, whatever else it asks."""
    about_status = re.search(r"success|failure|outcome|conclusion|result|status|outputs", condition, re.I)
    return bool(_STATUS.search(condition)) and not about_status


def fill(text: str, facts: Facts, unknown: str = "$UNKNOWN") -> str:
    """By default what is unknown becomes a shell variable, which is no known command and no path."""

    def value(found: re.Match[str]) -> str:
        known = evaluate(found[1], facts)
        return _text(known) if isinstance(known, str | float | int | None) else unknown

    return _EMBEDDED.sub(value, text)


def known_text(text: str, facts: Facts) -> str | None:
    """None if any of its expressions is unknown."""
    filled = fill(text, facts, "\0")
    return None if "\0" in filled else filled


def evaluate(text: str, facts: Facts) -> Any:
    if len(text) > MAX_LENGTH:
        return UNKNOWN
    parser = _Parser(text, facts)
    try:
        value = parser.either()
    except (IndexError, TypeError, ValueError, RecursionError):
        return UNKNOWN
    return UNKNOWN if parser.tokens else value


class _Parser:
    def __init__(self, text: str, facts: Facts) -> None:
        self.tokens: list[str] = _TOKEN.findall(text.strip())[::-1]
        self._facts = facts

    def either(self) -> Any:
        values = [self._both()]
        while self._take("||"):
            values.append(self._both())
        return _first(values, True)

    def _both(self) -> Any:
        values = [self._comparison()]
        while self._take("&&"):
            values.append(self._comparison())
        return _first(values, False)

    def _comparison(self) -> Any:
        value = self._operand()
        while sign := self._take("==", "!=", "<", "<=", ">", ">="):
            same = _equal(value, self._operand())
            value = UNKNOWN if same is None or sign not in ("==", "!=") else same == (sign == "==")
        return value

    def _operand(self) -> Any:
        token = self.tokens.pop()
        if token == "!":
            truth = _truth(self._operand())
            return UNKNOWN if truth is None else not truth
        if token == "(":
            return self._until(")")[0]
        if len(token) > 1 and token.startswith("'"):
            return token[1:-1].replace("''", "'")
        if re.fullmatch(r"-?\d+(\.\d+)?", token):
            return float(token)
        if not re.match(r"\w", token):
            raise ValueError(token)
        name = token.lower()
        value = self._call(name, self._until(")")) if self._take("(") else self._look_up(name)
        while self.tokens and self.tokens[-1][0] in "[.":
            if self.tokens.pop() == "[":
                self._until("]")
            value = UNKNOWN
        return value

    def _call(self, name: str, arguments: list[Any]) -> Any:
        if name not in _FUNCTIONS:
            return self._facts.get(f"{name}()", UNKNOWN)
        value = UNKNOWN if any(each is UNKNOWN for each in arguments) else _FUNCTIONS[name](*arguments)
        return UNKNOWN if value is None else value

    def _look_up(self, name: str) -> Any:
        parts = name.split(".")
        wider = (".".join([*parts[:count], "*"]) for count in reversed(range(1, len(parts))))
        known = (self._facts[each] for each in (name, *wider) if each in self._facts)
        return _LITERALS.get(name, next(known, UNKNOWN))

    def _until(self, end: str) -> list[Any]:
        values: list[Any] = []
        while not self._take(end):
            if values and not self._take(","):
                raise ValueError(end)
            values.append(self.either())
        return values

    def _take(self, *wanted: str) -> str:
        return self.tokens.pop() if self.tokens and self.tokens[-1] in wanted else ""


class _Vague:
    """A value of which only the truth is known, such as that of `unknown || true`."""

    def __init__(self, truth: bool) -> None:
        self.truth = truth

    def __bool__(self) -> bool:
        return self.truth


def _first(values: list[Any], wanted: bool) -> Any:
    """The first value with that truth, or else the last."""
    truths = [_truth(each) for each in values]
    index = truths.index(wanted) if wanted in truths else len(values) - 1
    if None not in truths[:index]:
        return values[index]
    return _Vague(wanted) if wanted in truths else UNKNOWN


def _truth(value: Any) -> bool | None:
    return None if value is UNKNOWN else bool(value)


def _either(truths: list[bool | None]) -> bool | None:
    return True if True in truths else None if None in truths else False


def _both(truths: list[bool | None]) -> bool | None:
    return False if False in truths else None if None in truths else True


def _equal(one: Any, other: Any) -> bool | None:
    """Text is compared without case, and different types as numbers."""
    pair = (one, other)
    if not all(isinstance(each, str | float | int | None) for each in pair):
        return None
    if isinstance(one, str) and isinstance(other, str):
        return one.lower() == other.lower()
    # A matrix is read as text, so its `true` may have been written with or without quotes.
    if any(each in ("true", "false") for each in pair):
        return None
    try:
        return float(one or 0) == float(other or 0)
    except ValueError:
        return False


def _text(value: Any) -> str:
    if isinstance(value, _Vague | list | dict):
        raise ValueError("not known as text")
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else "" if value is None else str(value)
