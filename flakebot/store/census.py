"""Counts for monitoring."""

from datetime import datetime

import sqlalchemy as sa

from flakebot.store.database import Database
from flakebot.store.tables import jobs, results


def of_jobs(db: Database) -> list[tuple[str, str, int, datetime]]:
    """Queue, state, how many, and when the oldest was submitted."""
    groups = (jobs.c.queue, jobs.c.state)
    return db.rows(sa.select(*groups, sa.func.count(), sa.func.min(jobs.c.created_at)).group_by(*groups))


def of_results(db: Database) -> list[tuple[str, str | None, int]]:
    """Kind, verdict and how many."""
    groups = (results.c.kind, results.c.verdict)
    return db.rows(sa.select(*groups, sa.func.count()).group_by(*groups))
