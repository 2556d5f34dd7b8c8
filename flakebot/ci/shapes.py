"""Picking values out of YAML that may have any shape."""

from typing import Any


def table(value: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = table(value).get(key)
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def text(entries: dict[str, Any], key: str) -> str:
    value = entries.get(key)
    return value.strip() if isinstance(value, str) else ""
