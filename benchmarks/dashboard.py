"""CPU time of the dashboard's pages, with a million test outcomes and a million stored results, on SQLite.

A month of CI: 500 tests in 2,000 runs, of which 120 are flaky. A folder as argument keeps the database.
"""

import random
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import sqlalchemy as sa
from fastapi import FastAPI
from fastapi.testclient import TestClient

from flakebot.model.result import Result, Verdict
from flakebot.server.web.responses import link
from flakebot.server.web.routes import add_dashboard
from flakebot.settings.bot import BotSettings
from flakebot.store import Store
from flakebot.store.tables import ci_jobs, failures, outcomes, results, tests
from tests.support.history import Scribe
from tests.support.results import FLAKE

QUICK = "--quick" in sys.argv
TESTS, FLAKY, RUNS, SAMPLES = (50, 12, 40, 1) if QUICK else (500, 120, 2000, 5)
NAMES = [f"tests/part{n // 50}/test_module.py::test_case_{n}" for n in range(TESTS)]
PASSWORD = "correct horse"


def fill(store):
    ci, dice = Scribe(store, days_ago=29), random.Random(1)
    ci.run(passed=NAMES)
    for number in range(1, RUNS):
        ci.now += timedelta(days=27) / RUNS
        failed = [name for name in NAMES[:FLAKY] if dice.random() < 0.02]
        ci.run(*failed, pull=number // 4 + 1 if number % 2 else None, reported=True)
    for number, name in enumerate(NAMES[: FLAKY // 2], 1):
        ci.issue(replace(FLAKE, test=name), number)
    # The passes and the results are multiplied out by the database itself, to save the wait.
    pairs = sa.select(tests.c.id, ci_jobs.c.id, sa.false()).select_from(tests.join(ci_jobs, sa.true()))
    passes = pairs.where(sa.true()).order_by(tests.c.id, ci_jobs.c.id)
    store.db.write(store.db.insert(outcomes).from_select(outcomes.c, passes).on_conflict_do_nothing())
    for index, name in enumerate(NAMES):
        ci.result(Result(name, Verdict.FLAKE if index < FLAKY else None))
    source = results.alias()
    own = {"job_id": "copy-" + sa.cast(ci_jobs.c.id, sa.Text), "ask": sa.cast(source.c.id, sa.Text)}
    names = [column.name for column in results.c if column.name != "id"]
    copies = sa.select(*(own.get(name, source.c[name]) for name in names))
    copies = copies.select_from(ci_jobs.join(source, source.c.id > FLAKY // 2)).where(ci_jobs.c.id > 1)
    store.db.write(results.insert().from_select(names, copies))
    latest = sa.select(sa.func.max(results.c.id)).where(results.c.test_id == failures.c.test_id)
    store.db.write(failures.update().values(result_id=latest.scalar_subquery()))


def cpu_seconds(client, address):
    took = []
    for _ in range(SAMPLES + 1):
        started = time.process_time()
        client.get(f"/dashboard/{address.removeprefix('./')}").raise_for_status()
        took.append(time.process_time() - started)
    return f"{took[0]:.2f} | {statistics.median(took[1:]):.2f}"


def main(folder):
    given = {"forge": "gitea", "url": "https://forge.invalid", "token": "token", "repos": "owner/shop"}
    settings = BotSettings(**given, data=folder, dashboard_password=PASSWORD)
    store = Store(settings.database)
    if not store.runs.failed_since("owner/shop", datetime.now(UTC) - timedelta(days=2)):
        fill(store)
    app = FastAPI()
    add_dashboard(app, store, settings)
    sizes = [store.db.rows(sa.select(sa.func.count()).select_from(t))[0][0] for t in (outcomes, results)]
    print("| {:,} outcomes, {:,} results | First, CPU s | Then, median |\n|---|--:|--:|".format(*sizes))
    pages = {"The list": "", "A test": link("test", repo="owner/shop", test=NAMES[0]), "The queue": "queue"}
    with TestClient(app, headers={"Authorization": f"Bearer {PASSWORD}"}) as client:
        for name, address in pages.items():
            print(f"| {name} | {cpu_seconds(client, address)} |")
    store.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(next((each for each in sys.argv[1:] if each != "--quick"), temporary)))
