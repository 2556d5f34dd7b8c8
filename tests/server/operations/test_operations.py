import json
import logging
import os
import re
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from flakebot.server.operations.logs import JsonFormatter, current_job
from flakebot.server.operations.retention import tidy
from flakebot.settings.masking import Masker
from flakebot.store.jobs import JobRecord
from tests.support.bot import PROJECT, TEST
from tests.support.programs import need
from tests.support.world import until

MANUAL = (Path(__file__).parents[3] / "docs/operating.md").read_text()


def get(bot, path):
    return httpx.get(bot.url + path, timeout=120, trust_env=False)


def metrics(bot):
    families = text_string_to_metric_families(get(bot, "/metrics").text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_a_json_line_names_its_job_and_holds_no_secret():
    secret = 'pa"ss\\wörd'
    try:
        raise ValueError(secret)
    except ValueError as error:
        record = logging.makeLogRecord(
            {"msg": "a\n%s", "args": (secret,), "levelname": "WARNING", "name": "x"}
        )
        record.exc_info = (ValueError, error, error.__traceback__)
    token = current_job.set(JobRecord("run:1", "run", "a/b", "", {}, "quick", 5, datetime.now(UTC)))
    line = JsonFormatter(Masker([secret])).format(record)
    current_job.reset(token)
    entry = json.loads(line)
    assert "\n" not in line and entry["exception"].endswith("ValueError: [masked]")
    assert (entry["message"], entry["level"], entry["job"]) == ("a\n[masked]", "warning", "run:1")


def test_metrics_readiness_and_retention(github_world, start_bot, postgres, postgres_url):
    world = github_world
    bot = start_bot(world, database_url=postgres_url, keep_caches=0)
    sha = world.commit(PROJECT | {".flakebot.toml": "[issues]\nbisect = false\n"})
    bot.ci(sha, failing=[TEST])
    pull = world.open_pull({"a": "1"})
    bot.lab.verdicts[pull.sha] = "regression"
    bot.ci(pull.sha, failing=[TEST])

    seen = metrics(bot)
    assert seen["flakebot_jobs", "trials", "done"] >= 2 and seen["flakebot_results", "triage", "flake"] == 1
    assert seen["flakebot_delivery_seconds_count", "202"] >= 2 and seen[("flakebot_workers",)] == 1
    assert world.repo not in get(bot, "/metrics").text and get(bot, "/readyz").status_code == 200
    named = {
        re.sub("_(bucket|count|sum|created)$", "", name) for name, *_ in seen if name.startswith("flakebot")
    }
    assert [name for name in named if f"`{name}`" not in MANUAL] == []

    now, store = datetime.now(UTC), bot.store
    waiting = JobRecord("a:1", "later", world.repo, "", {}, "nowhere", 10, now + timedelta(days=1))
    store.jobs.add(waiting)
    for name in ("job:a:1:part", "job:ended:part"):
        store.notes.set(world.repo, name, 1)
    tidy(bot.core, now)
    assert store.runs.on_commit(world.repo, sha) and len(store.results.of_test(world.repo, TEST)) == 2
    assert [store.notes.get(world.repo, name) for name in ("job:a:1:part", "job:ended:part")] == [1, None]
    assert not list(bot.core.settings.data.glob("workspaces/*/mirror"))
    tidy(bot.core, now + timedelta(days=400))
    (kept,) = store.results.of_test(world.repo, TEST)
    assert kept.id == bot.case(world.issues()[0].number).result_id
    assert not store.runs.history(world.repo, TEST) and store.jobs.recent() == [waiting]

    postgres.stop()
    try:
        ready = get(bot, "/readyz")
        assert (ready.status_code, ready.json()["database"]) == (503, False)
        assert metrics(bot)[("flakebot_database_up",)] == 0 and get(bot, "/healthz").is_success
    finally:
        postgres.start()


@pytest.mark.parametrize("database", ["SQLite", "PostgreSQL"])
def test_the_manuals_backup_is_restored_and_posts_nothing_twice(
    database, github_world, start_bot, tmp_path, request
):
    backup, restore = re.search(rf"^\| {database} \| `(.+)` \| `(.+)` \|$", MANUAL, re.MULTILINE).groups()
    need(backup.split()[0])

    def place():
        return {"database_url": request.getfixturevalue("postgres").new_database()} if "pg_" in backup else {}

    def run(command, data, database_url=""):
        variables = {
            "FLAKEBOT_DATA": str(data),
            "FLAKEBOT_DATABASE_URL": database_url.replace("+psycopg", ""),
        }
        subprocess.run(command, shell=True, cwd=tmp_path, env=os.environ | variables, check=True, timeout=180)

    world, old = github_world, place()
    bot = start_bot(world, **old)
    sha = world.commit(PROJECT)
    bot.lab.held.add(sha)
    bot.ci(sha, failing=[TEST], settle=False)
    until(lambda: bot.lab.asked, "trials to begin")
    run(backup, bot.core.settings.data, **old)
    bot.lab.held.clear()
    bot.settle()
    bot.stop()

    new = {"data": tmp_path / "new", **place()}
    new["data"].mkdir()
    run(restore, **new)
    bot.start(takeover=1, **new)
    bot.settle()
    (issue,) = world.issues()
    assert len(bot.lab.asked) == 2 and bot.case(issue.number) and bot.store.runs.history(world.repo, TEST)
