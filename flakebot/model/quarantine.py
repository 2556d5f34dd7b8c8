"""A test whose known failure may pass without a triage, until a date."""

from dataclasses import dataclass
from datetime import date

from flakebot.model.failure import Signature


@dataclass(frozen=True, slots=True)
class QuarantineEntry:
    signature: Signature
    """Its parts other than the test are empty where they are not known."""
    until: date
    """The last day on which it holds."""
    issue: int | None = None
    owner: str = ""
