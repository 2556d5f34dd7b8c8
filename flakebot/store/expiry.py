"""Deleting old records. Issues' records are never deleted, nor is what they or an unfinished job show."""

from datetime import datetime

import sqlalchemy as sa

from flakebot.store.database import Database
from flakebot.store.jobs import UNFINISHED
from flakebot.store.tables import cases, failures, heads, jobs, notes, results, runs

BATCH = 500


def expire_history(db: Database, before: datetime) -> int:
    """CI runs with their outcomes, results with their trials' counts, and pull requests' old heads."""
    count = 0
    # One run at a time, since each may have 10,000 outcomes and webhooks need the database meanwhile.
    for (run,) in db.rows(sa.select(runs.c.id).where(runs.c.ended_at < before)):
        count += db.write(runs.delete().where(runs.c.id == run))

    shown = {record.get("result_id") for (record,) in db.rows(sa.select(cases.c.record))}
    unused = sa.select(results.c.id).where(
        results.c.created_at < before,
        ~sa.exists().where(failures.c.result_id == results.c.id),
        ~sa.exists().where(jobs.c.id == results.c.job_id, jobs.c.state.in_(UNFINISHED)),
    )
    old = [number for (number,) in db.rows(unused) if number not in shown]
    for start in range(0, len(old), BATCH):
        count += db.write(results.delete().where(results.c.id.in_(old[start : start + BATCH])))

    later = heads.alias()
    replaced = sa.exists().where(
        later.c.repo == heads.c.repo, later.c.pull == heads.c.pull, later.c.seen_at > heads.c.seen_at
    )
    return count + db.write(heads.delete().where(heads.c.seen_at < before, replaced))


def expire_jobs(db: Database, before: datetime) -> int:
    """Jobs that ended before then, and what any job that has ended noted for its own restarts."""
    unfinished = sa.exists().where(
        jobs.c.state.in_(UNFINISHED),
        sa.func.substr(notes.c.name, 5, sa.func.length(jobs.c.id)) == jobs.c.id,
    )
    count = db.write(notes.delete().where(notes.c.name.startswith("job:"), ~unfinished))
    return count + db.write(jobs.delete().where(jobs.c.state.not_in(UNFINISHED), jobs.c.ended_at < before))
