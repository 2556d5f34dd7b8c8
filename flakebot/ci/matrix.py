"""The jobs that a workflow's matrix stands for, and the names that each forge gives them."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from flakebot.ci.expressions import UNKNOWN, fill
from flakebot.forges.values import Kind

# GitHub's own limit.
MAX_JOBS = 256
EXPRESSION = re.compile(r"\$\{\{(.{0,500}?)}}", re.DOTALL)
WILDCARD = "*"


@dataclass(frozen=True)
class MatrixCell:
    values: Mapping[str, Any]
    extended: frozenset[str] = frozenset()
    """Keys that `include` added to a combination that was already there."""

    def facts(self) -> dict[str, Any]:
        """With no values it may stand for a computed matrix, of which nothing is known."""
        return {"matrix.*": None, **_flat("matrix", self.values)} if self.values else {}

    def fill(self, text: str) -> str:
        """What cannot be known before the run becomes a wildcard."""
        return fill(text, self.facts(), WILDCARD).strip()

    def names(self, name: str, forge: Kind) -> tuple[str, ...]:
        if not self.values or EXPRESSION.search(name):
            return (self.fill(name),)
        keys = sorted(self.values) if forge == "gitea" else [k for k in self.values if k not in self.extended]
        start = f"{name} ({', '.join(_shown(self.values[key]) for key in keys)}"
        return (f"{start})", f"{start}, *)") if self.extended and forge == "github" else (f"{start})",)


def expand(matrix: Any) -> list[MatrixCell] | None:
    """None for a matrix that is computed during the run, or is too large to be valid."""
    if not matrix:
        return [MatrixCell({})]
    if not isinstance(matrix, dict) or not all(isinstance(values, list) for values in matrix.values()):
        return None
    axes = {key: values for key, values in matrix.items() if key not in ("include", "exclude")}
    include, exclude = matrix.get("include", []), matrix.get("exclude", [])
    if max(math.prod(map(len, axes.values())) // 16, len(include), len(exclude)) > MAX_JOBS:
        return None
    if not all(isinstance(entry, dict) for entry in (*include, *exclude)):
        return None
    product = (dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values()) if axes)
    cells = [MatrixCell(row) for row in product if not any(_has(row, entry) for entry in exclude)]
    added = []
    for entry in include:
        fixed = {key: value for key, value in entry.items() if key in axes}
        matching = [i for i, cell in enumerate(cells) if _has(cell.values, fixed)]
        for i in matching:
            cells[i] = MatrixCell(
                {**cells[i].values, **entry}, cells[i].extended | (entry.keys() - axes.keys())
            )
        if not matching:
            added.append(MatrixCell(entry))
    return cells + added if len(cells + added) <= MAX_JOBS else None


def plain_axes(cells: Sequence[MatrixCell] | None) -> tuple[str, ...] | None:
    """The keys that tell the jobs apart. None if a key or a value could not stand in a file's name."""
    pairs = [(k, v) for cell in cells or () for k, v in cell.values.items() if k not in cell.extended]
    plain = all(isinstance(v, str) and re.fullmatch(r"[\w-]+=[\w .+=-]*", f"{k}={v}") for k, v in pairs)
    return tuple(dict(pairs)) if plain and cells is not None else None


def _shown(value: Any) -> str:
    return EXPRESSION.sub(WILDCARD, value) if isinstance(value, str) else WILDCARD


def _flat(name: str, value: Any, depth: int = 0) -> dict[str, Any]:
    if isinstance(value, str) and "${{" not in value:
        return {name: {"true": True, "false": False}.get(value, value)}
    if not isinstance(value, Mapping) or depth > 2:
        return {name: UNKNOWN, f"{name}.*": UNKNOWN}
    inner = (_flat(f"{name}.{key.lower()}", each, depth + 1) for key, each in value.items())
    return {name: UNKNOWN} | {key: each for facts in inner for key, each in facts.items()}


def _has(row: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    return all(row.get(key) == value for key, value in wanted.items())
