"""`flakebot worker` as a process with the real engine, beside a scripted bot, on a real PostgreSQL."""

import subprocess
import sys
from contextlib import ExitStack

import pytest

from flakebot.model.profile import Profile
from flakebot.model.trial import Tally
from flakebot.server.engines import TrialConfig
from flakebot.settings.project import Environment
from flakebot.store.workers import WorkerRecord
from tests.support.bot import PROJECT, TEST
from tests.support.errands import Errand
from tests.support.gitea import free_port
from tests.support.processes import VARIABLES, running
from tests.support.programs import need
from tests.support.world import until

pytestmark = pytest.mark.usefixtures("errands")

ON_A_GPU = {".flakebot.toml": '[environments.cuda]\nlabels = ["GPU"]\nsetup = ["sleep 600"]\n'}


@pytest.fixture
def start_worker(tmp_path):
    with ExitStack() as stack:
        yield lambda world, **settings: stack.enter_context(
            running("worker", world, free_port(), data=tmp_path / "worker", **settings)
        )


def test_a_worker_shares_a_soak_takes_a_labelled_job_and_is_taken_over(
    github_world, start_bot, start_worker, postgres_url, monkeypatch
):
    need("bwrap")
    monkeypatch.setattr("flakebot.server.member.this_machine", lambda: "another machine")
    world = github_world
    bot = start_bot(world, database_url=postgres_url)
    worker = start_worker(world, database_url=postgres_url, labels="gpu, big")
    sha = world.commit({"tests/test_estimate.py": "def test_slope():\n    pass\n"})

    # The worker has no errands of its own, so it hands this one back until the bot draws it.
    environment = Environment(runner="pytest", setup=(), env=VARIABLES)
    bench = TrialConfig(sha, None, "default", environment, Profile(runs=201, budget=None, seed=1, jobs=1))
    errand = Errand(repo=world.repo, bench=bench)
    bot.lab.held.add(sha)
    bot.core.queue.submit(errand)
    until(lambda: any(job.kind == "soak-part" and job.state == "done" for job in bot.store.jobs.recent()))
    bot.lab.held.clear()
    bot.settle()
    # The scripted engine fails 3 of its 101, and the worker's real one none of its 100.
    assert errand.result(bot.store).head == Tally(3, 201) and len(bot.lab.asked) == 1

    sha = world.commit(PROJECT | ON_A_GPU)
    bot.ci(sha, failing=[TEST], settle=False)
    until(lambda: any(each.labels and each.cores for each in bot.store.workers.all()), "the worker to begin")
    worker.kill()
    worker.wait()
    assert len(bot.lab.asked) == 1

    bot.stop()
    bot.start(labels="gpu", takeover=1)
    bot.settle()
    (issue,) = world.issues()
    assert "test_slope" in issue.title and world.status(sha).state == "success"
    until(lambda: len(bot.store.workers.all()) == 1, "the dead worker to be forgotten")


def test_a_soak_ends_though_its_helper_never_comes_and_a_missing_label_ends_in_an_error(
    github_world, start_bot, postgres_url
):
    world = github_world
    bot = start_bot(world, database_url=postgres_url)
    sha = world.commit(PROJECT | ON_A_GPU)
    bot.store.workers.put(WorkerRecord("silent", "another machine", slots=2))
    errand = Errand(
        repo=world.repo, bench=TrialConfig(sha, None, "default", Environment(), Profile(runs=1000))
    )
    bot.core.queue.submit(errand)
    bot.settle()
    assert errand.result(bot.store).head == Tally(9, 1000)
    assert len({bench.profile.seed for _, bench, _ in bot.lab.asked}) == 3

    bot.stop()
    bot.start(takeover=1, worker_wait=0.1)
    bot.ci(sha, failing=[TEST])
    (failed,) = bot.errors()
    assert "no worker with the labels `gpu`" in failed.note and world.status(sha).state == "error"


def test_a_worker_without_postgresql_says_so(github_world):
    variables = github_world.bot_env()
    command = [sys.executable, "-m", "flakebot", "worker"]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=180)
    assert done.returncode == 2 and "needs FLAKEBOT_DATABASE_URL" in done.stderr
