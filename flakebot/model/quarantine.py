"""A test whose known failure may pass without a triage, until a date."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime

from flakebot.model.failure import Signature

DEFAULT_DAYS = 30

# What may be left out of an id: cargo's `package::target `, and Go's `folder::`.
_PACKAGE = re.compile(r"^[\w:/-]+ |^[\w./-]+(?<!\.py)::(?=Test|Example|Fuzz)")


@dataclass(frozen=True, slots=True)
class QuarantineEntry:
    signature: Signature
    """Its parts other than the test are empty where they are not known."""
    until: date
    """The last day on which it holds."""
    issue: int | None = None
    owner: str = ""

    @property
    def in_words(self) -> str:
        issue = f", under issue #{self.issue}" if self.issue else ""
        return f"until {self.until}{issue}" + (f", in the care of `{self.owner}`" if self.owner else "")

    def names(self, test: str) -> bool:
        return covers(self.signature.test, test)

    def lists(self, signature: Signature) -> bool:
        return self.names(signature.test) and replace(self.signature, test=signature.test).matches(signature)


@dataclass(frozen=True, slots=True)
class Quarantine:
    entries: tuple[QuarantineEntry, ...] = ()

    def entry_for(self, signature: Signature) -> QuarantineEntry | None:
        """One that has run out or lists another failure too, so that the report can say so."""
        named = (entry for entry in self.entries if entry.names(signature.test))
        return max(named, key=lambda entry: (entry.lists(signature), entry.until), default=None)


def covers(listed: str, test: str) -> bool:
    """An id stands for all that is below it: variants, subtests, and the tests of a class, file or folder."""
    below = (f"{listed}[", f"{listed}::", f"{listed}/")
    return any(name == listed or name.startswith(below) for name in (test, _PACKAGE.sub("", test)))


def today() -> date:
    """In UTC, so that an entry runs out at the same moment on every machine."""
    return datetime.now(UTC).date()
