"""With 10 million test outcomes stored: the time to store a 10,000-test run, and to read one test's history.

On SQLite, or on the empty PostgreSQL database that FLAKEBOT_DATABASE_URL names (postgresql+psycopg://...).
"""

import os
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from flakebot.ci.runs import CiJob, CiRun
from flakebot.store import Store
from flakebot.store.tables import ci_jobs, outcomes, tests

QUICK = "--quick" in sys.argv
TESTS, RUNS, SAMPLES = (1000, 20, 3) if QUICK else (10_000, 1000, 20)
REPO = "owner/shop"
NAMES = [f"tests/part{n // 50}/test_module.py::test_case[{n}]" for n in range(TESTS)]


def run(number, passed=()):
    job = CiJob("test", "default", "success", reported=True, passed=passed)
    ended = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=number)
    return CiRun(REPO, number, 1, "ci.yml", f"{number:040x}", "success", ended, on_default=True, jobs=(job,))


def fill(store):
    """Every test in every run, multiplied out by the database itself to save the wait."""
    store.runs.add(run(0, NAMES))
    for number in range(1, RUNS):
        store.runs.add(run(number))
    pairs = sa.select(tests.c.id, ci_jobs.c.id, sa.false()).select_from(tests.join(ci_jobs, ci_jobs.c.id > 1))
    store.db.write(outcomes.insert().from_select(outcomes.c, pairs.order_by(tests.c.id, ci_jobs.c.id)))
    store.db.write(sa.text("ANALYZE"))


def timed(action):
    took = []
    for sample in range(SAMPLES):
        started = time.perf_counter()
        action(sample)
        took.append(1000 * (time.perf_counter() - started))
    return f"{statistics.median(took):,.0f} | {max(took):,.0f}"


def main():
    with tempfile.TemporaryDirectory() as folder:
        store = Store(os.environ.get("FLAKEBOT_DATABASE_URL") or f"sqlite:///{folder}/history.db")
        fill(store)
        stored = store.db.rows(sa.select(sa.func.count()).select_from(outcomes))[0][0]
        print(f"| {stored:,} outcomes in {store.db.engine.dialect.name} | Median, ms | Worst, ms |")
        print("|---|--:|--:|")
        print(f"| One test's history | {timed(lambda n: store.runs.history(REPO, NAMES[n * 7]))} |")
        print(f"| One test's rate | {timed(lambda n: store.runs.rate(REPO, NAMES[n * 11]))} |")
        print(
            f"| Storing a run of {TESTS:,} tests | {timed(lambda n: store.runs.add(run(RUNS + n, NAMES)))} |"
        )
        store.close()


if __name__ == "__main__":
    main()
