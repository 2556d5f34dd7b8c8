"""Each repository's latest scan, kept for the dashboard after its night's log has gone."""

from dataclasses import asdict, dataclass
from datetime import datetime

from pydantic import TypeAdapter

from flakebot.server.engines import StoredScan
from flakebot.store import Store

_NOTE = "last-scan"


@dataclass(frozen=True, slots=True)
class LastScan:
    repo: str
    commit: str
    environment: str
    at: datetime
    scan: StoredScan


_SHAPE = TypeAdapter(LastScan)


def keep_scan(store: Store, last: LastScan) -> None:
    store.notes.set(last.repo, _NOTE, asdict(last))


def last_scan(store: Store, repo: str) -> LastScan | None:
    stored = store.notes.get(repo, _NOTE)
    return _SHAPE.validate_python(stored) if stored else None
