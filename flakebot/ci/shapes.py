"""Picking values out of YAML that may have any shape."""

from typing import Any


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def text(entries: dict[str, Any], key: str) -> str:
    value = entries.get(key)
    return value.strip() if isinstance(value, str) else ""
