"""Keeping secrets out of all that is stored, logged or posted."""

import dataclasses
import logging
import re
from collections.abc import Iterable
from enum import Enum
from typing import Any, TypeVar

Value = TypeVar("Value")

MASK = "[masked]"
# Set-up variables are often switches such as `1` or `true`, and masking those would garble every count.
SHORTEST = 6

_PASSWORD = re.compile(r"://(?:[^/:@\s]*:)?([^/\s]+)@")
# A forge's token is masked by its shape as well, since an App gets a new one every hour.
_GITHUB_TOKEN = r"\bgh[pousr]_[A-Za-z0-9_.-]{30,}|\bgithub_pat_\w{30,}"


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        whole = set(secrets)
        parts = {part for text in whole for part in (*_PASSWORD.findall(text), *text.splitlines())}
        known = sorted({text.strip() for text in whole | parts}, key=len, reverse=True)
        literal = (re.escape(text) for text in known if len(text) >= SHORTEST)
        self._pattern = re.compile("|".join([*literal, _GITHUB_TOKEN]))

    def __call__(self, text: str) -> str:
        return self._pattern.sub(MASK, text)

    def within(self, value: Value) -> Value:
        """Mask every text in nested dataclasses and tuples, before escaping can respell a secret."""
        masked: Any = value
        if isinstance(value, str) and not isinstance(value, Enum):
            masked = self(value)
        elif type(value) is tuple:
            masked = tuple(map(self.within, masked))
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            changes = {f.name: self.within(getattr(value, f.name)) for f in dataclasses.fields(value)}
            masked = dataclasses.replace(value, **changes)
        return masked  # type: ignore[no-any-return]


class MaskingFormatter(logging.Formatter):
    """Masks the finished line, so tracebacks and other libraries' messages are covered."""

    def __init__(self, mask: Masker) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")
        self._mask = mask

    def format(self, record: logging.LogRecord) -> str:
        return self._mask(super().format(record))
