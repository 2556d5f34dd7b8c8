"""Logs as one JSON object a line."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

from flakebot.settings.masking import Masker
from flakebot.store.jobs import JobRecord

current_job: ContextVar[JobRecord | None] = ContextVar("current_job", default=None)


class JsonFormatter(logging.Formatter):
    def __init__(self, mask: Masker) -> None:
        super().__init__()
        self._mask = mask

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if job := current_job.get():
            entry |= {"job": job.id, "kind": job.kind, "repo": job.repo}
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        # Before JSON's escapes can respell a secret.
        return json.dumps({name: self._mask(value) for name, value in entry.items()})
