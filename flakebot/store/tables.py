"""The schema. A change here needs a file in `migrations/versions`; a test compares the two."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import Boolean, Column, Float, ForeignKey, Index, Integer, Table

from flakebot.model.failure import Failure
from flakebot.model.question import Replay
from flakebot.model.result import Progress, Result
from flakebot.store.columns import Document, Id, Text, Time

metadata = sa.MetaData()

runs = Table(
    "runs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("repo", Text, nullable=False),
    Column("forge_id", sa.BigInteger, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("workflow", Text, nullable=False),
    Column("event", Text, nullable=False),
    Column("sha", Text, nullable=False),
    Column("conclusion", Text, nullable=False),
    Column("ended_at", Time, nullable=False),
    Column("url", Text, nullable=False),
    Column("on_default", Boolean, nullable=False),
    Column("pull", Integer),
    Column("from_fork", Boolean, nullable=False),
    Column("head", Text),
    Column("base", Text),
    Column("merge", Boolean, nullable=False),
    Index("runs_by_forge_id", "repo", "forge_id", "attempt", unique=True),
    Index("runs_by_sha", "repo", "sha"),
    Index("runs_by_time", "repo", "ended_at"),
)

ci_jobs = Table(
    "ci_jobs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("run_id", Id, ForeignKey("runs.id", ondelete="CASCADE"), nullable=False),
    Column("name", Text, nullable=False),
    Column("environment", Text),
    Column("conclusion", Text, nullable=False),
    Column("seconds", Float, nullable=False),
    Column("url", Text, nullable=False),
    Column("reported", Boolean, nullable=False),
    Column("infrastructure", Text, nullable=False),
    Column("cut_short", Text, nullable=False),
    Column("unrun", Document(tuple[str, ...]), nullable=False, server_default='{"version": 1, "value": []}'),
    Index("ci_jobs_by_run", "run_id"),
)

# The id is a hash of the other two columns, so storing a run needs no look-up.
tests = Table(
    "tests",
    metadata,
    Column("id", Id, primary_key=True, autoincrement=False),
    Column("repo", Text, nullable=False),
    Column("name", Text, nullable=False),
)

# The one table that grows to millions of rows: narrow, and clustered by test.
outcomes = Table(
    "outcomes",
    metadata,
    Column("test_id", Id, primary_key=True, autoincrement=False),
    Column("ci_job_id", Id, ForeignKey("ci_jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("failed", Boolean, nullable=False),
    Index("outcomes_by_job", "ci_job_id"),
    sqlite_with_rowid=False,
)

results = Table(
    "results",
    metadata,
    Column("id", Id, primary_key=True),
    Column("repo", Text, nullable=False),
    Column("test_id", Id, nullable=False),
    Column("job_id", Text, nullable=False),
    Column("ask", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("environment", Text, nullable=False),
    Column("head", Text, nullable=False),
    Column("base", Text),
    Column("pull", Integer),
    Column("verdict", Text),
    Column("result", Document(Result), nullable=False),
    Column("created_at", Time, nullable=False),
    Index("results_by_test", "test_id", "id"),
    Index("results_by_verdict", "repo", "verdict", "test_id", "created_at", "job_id"),
    Index("results_by_job", "job_id", "ask", unique=True),
)

failures = Table(
    "failures",
    metadata,
    Column("id", Id, primary_key=True),
    Column("ci_job_id", Id, ForeignKey("ci_jobs.id", ondelete="CASCADE"), nullable=False),
    Column("test_id", Id, nullable=False),
    Column("failure", Document(Failure), nullable=False),
    Column("replay", Document(Replay), nullable=False),
    Column("retried", Boolean, nullable=False),
    Column("untried", Text, nullable=False),
    Column("result_id", Id, ForeignKey("results.id", ondelete="SET NULL")),
    Index("failures_by_job", "ci_job_id"),
    Index("failures_by_test", "test_id"),
    Index("failures_by_result", "result_id"),
)

cases = Table(
    "cases",
    metadata,
    Column("repo", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("number", Integer),
    Column("state", Text, nullable=False),
    Column("opened_at", Time),
    Column("record", Document(dict[str, Any]), nullable=False),
    Index("cases_by_number", "repo", "number"),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("repo", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("arguments", Document(dict[str, Any]), nullable=False),
    Column("queue", Text, nullable=False),
    Column("priority", Integer, nullable=False),
    Column("place", Integer, nullable=False),
    Column("number", Integer),
    Column("sha", Text),
    Column("state", Text, nullable=False),
    Column("turn", Integer, nullable=False),
    Column("starts", Integer, nullable=False),
    Column("faults", Integer, nullable=False),
    Column("cancel", Text, nullable=False),
    Column("note", Text, nullable=False),
    Column("worker", Text, nullable=False),
    Column("progress", Document(Progress)),
    Column("created_at", Time, nullable=False),
    Column("started_at", Time),
    Column("ended_at", Time),
    Index("jobs_by_state", "state", "created_at"),
    Index("jobs_by_number", "repo", "number"),
)

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("machine", Text, nullable=False),
    Column("labels", Document(tuple[str, ...]), nullable=False),
    Column("slots", Integer, nullable=False),
    Column("beat", Integer, nullable=False),
    Column("cores", Document(tuple[int, ...]), nullable=False),
)

heads = Table(
    "heads",
    metadata,
    Column("repo", Text, primary_key=True),
    Column("pull", Integer, primary_key=True, autoincrement=False),
    Column("seen_at", Time, primary_key=True),
    Column("sha", Text, nullable=False),
)

notes = Table(
    "notes",
    metadata,
    Column("repo", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Document(Any), nullable=False),
)
