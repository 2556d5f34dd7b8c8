"""Who goes first, and on which cores."""

import os
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import pytest
from dbos import DBOSClient, DBOSPortableJSONSerializer
from hypothesis import given
from hypothesis import strategies as st

from flakebot.model.profile import Profile
from flakebot.model.result import Result, Verdict
from flakebot.model.trial import Tally
from flakebot.server.ci.ingest import IngestRun
from flakebot.server.engines import TrialConfig
from flakebot.server.fleet.split import combine, divide
from flakebot.server.fleet.takeover import Unchanged
from flakebot.server.jobs.task import Stopped
from flakebot.server.member import Member, free_cores
from flakebot.server.poll import poll
from flakebot.server.queue.client import QueueFull
from flakebot.server.queue.inbox import Inbox
from flakebot.server.queue.order import place, queues_served
from flakebot.settings.bot import BotSettings
from flakebot.settings.project import Environment
from flakebot.store import Store
from flakebot.store.jobs import Backlog, JobRecord
from flakebot.store.workers import WorkerRecord
from tests.support.bot import PROJECT, TEST
from tests.support.errands import Errand
from tests.support.world import until

COMMAND, TRIAGE, NIGHTLY = 5, 10, 30


class Line:
    def __init__(self):
        self.waiting = []

    def add(self, repo, priority, times=1):
        for _ in range(times):
            backlogs = [Backlog("trials", r, p, at, at) for at, r, p in self.waiting]
            self.waiting.append((place("trials", repo, priority, backlogs), repo, priority))

    def take(self):
        first = min(self.waiting, key=lambda job: job[0])
        self.waiting.remove(first)
        return first[1:]


@given(st.integers(1, 80), st.integers(0, 80), st.sampled_from([TRIAGE, NIGHTLY]))
def test_a_flood_from_one_repository_holds_another_up_only_briefly(flood, served, priority):
    line = Line()
    line.add("busy", TRIAGE, flood)
    for _ in range(served):
        line.add("busy", TRIAGE)
        line.take()
    line.add("quiet", priority)
    taken = []
    for _ in range(2 + priority - TRIAGE):
        line.add("busy", TRIAGE, 2)
        taken.append(line.take())
    assert ("quiet", priority) in taken


def test_a_worker_serves_every_subset_of_its_labels():
    assert queues_served(["big", "gpu"], 1)[2:] == ["trials", "trials big", "trials gpu", "trials big gpu"]
    assert queues_served(["gpu"], 0) == ["quick"]


@given(st.integers(200, 10**6), st.integers(2, 32))
def test_parts_add_up_and_have_seeds_of_their_own(runs, count):
    parts = divide(Profile(runs=runs, seed=7), count)
    assert sum(part.runs for part in parts) == runs and len({part.seed for part in parts}) == count


def test_a_part_that_could_not_run_is_named_and_not_counted():
    lost = Result(TEST, Verdict.ERROR, "no interpreter")
    whole = combine([Result(TEST, head=Tally(1, 100)), lost, Result(TEST, head=Tally(2, 100))])
    assert (whole.verdict, whole.head) == (None, Tally(3, 200)) and "no interpreter" in whole.notes[-1]
    assert combine([lost, lost]) == lost


def test_only_a_value_that_stays_is_still():
    beats = Unchanged(10)
    assert beats.still({"a": 1, "b": 1}, now=0) == beats.still({"a": 1, "b": 2}, now=9) == []
    assert beats.still({"a": 1, "b": 2}, now=10) == ["a"]


def test_cores_are_shared_out_by_the_machines_slots():
    me, busy = WorkerRecord("me", "m"), WorkerRecord("busy", "m", slots=3, cores=(0, 1, 2, 3))
    assert free_cores(range(8), [me], 2) == tuple(range(8))
    assert free_cores(range(8), [me, busy], 2) == (4, 5)
    assert free_cores(range(5), [me, busy], 1) == (4,)
    assert free_cores(range(5), [me, busy], 2) == ()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_jobs_on_one_machine_never_share_a_core(tmp_path):
    settings = BotSettings(forge="github", token="t", repos="a/b", data=tmp_path)
    everything = os.sched_getaffinity(0)

    def give_up():
        raise Stopped

    with closing(Store(settings.database)) as store:
        one, other = Member(settings, store), Member(settings, store)
        with one.joined("one"), other.joined("other"):
            with one.cores(1, give_up):
                show = "import os; print(*sorted(os.sched_getaffinity(0)))"
                childs = set(map(int, subprocess.check_output([sys.executable, "-S", "-c", show]).split()))
                os.sched_setaffinity(0, everything)
                with other.cores(1, give_up):
                    assert childs and childs.isdisjoint(os.sched_getaffinity(0))
                with pytest.raises(Stopped), other.cores(len(everything), give_up):
                    pass
            with other.cores(len(everything), give_up):
                assert os.sched_getaffinity(0) == everything
        assert store.workers.live() == []


@pytest.mark.usefixtures("errands")
def test_a_command_goes_first_and_the_nightly_last_and_a_full_queue_waits(github_world, start_bot):
    world = github_world
    bot = start_bot(world, queue_limit=4)
    sha = world.commit(PROJECT)
    bot.lab.held.add(sha)
    for name, priority in {
        "running": TRIAGE,
        "nightly": NIGHTLY,
        "triage": TRIAGE,
        "command": COMMAND,
    }.items():
        bench = TrialConfig(sha, None, name, Environment(), Profile(runs=10))
        bot.core.queue.submit(Errand(repo=world.repo, name=name, bench=bench, priority=priority))
        until(lambda: bot.lab.asked, "the first to begin")

    world.hub.hold = True
    world.end_ci(sha, "success")
    assert world.hub.redeliver(world.hub.deliveries[-1]) == 503
    bot.lab.held.clear()
    bot.settle()
    assert [bench.name for _, bench, _ in bot.lab.asked] == ["running", "command", "triage", "nightly"]
    poll(bot.core, world.repo)
    bot.read(sha)


def test_a_burst_of_events_is_stored_once_each_and_up_to_the_limit(github_world, start_bot):
    bot = start_bot(github_world)
    bot.stop()
    tasks = [IngestRun(repo=repo, run_id=n, ended=0) for repo in ("a/busy", "a/quiet") for n in (1, 1, 2, 3)]
    inbox = Inbox(bot.core.queue, limit=2)
    answers = [inbox.offer(task) for task in tasks]
    said = [type(answer.exception(180)) if answer.exception(180) else answer.result() for answer in answers]
    assert said == [True, False, True, QueueFull] * 2
    assert sorted(job.place for job in bot.store.jobs.unfinished()) == [1, 1, 2, 2]


def test_a_job_as_the_first_release_queued_it_still_runs(github_world, start_bot):
    """Written out, so that it fails if a later release renames any of this."""
    world = github_world
    bot = start_bot(world, webhooks=False, poll_interval=3600)
    bot.stop()
    sha = world.commit(PROJECT)
    run_id = world.end_ci(sha, "success")
    bot.store.notes.set(world.repo, "watched-since", datetime(2100, 1, 1, tzinfo=UTC))
    arguments = {"repo": world.repo, "run_id": run_id, "ended": 0}
    client = DBOSClient(
        system_database_url=bot.store.db.url,
        application_name="flakebot",
        serializer=DBOSPortableJSONSerializer(),
    )
    for kind in ("run", "from-the-future"):
        bot.store.jobs.add(JobRecord(kind, kind, world.repo, "", arguments, "quick", 5, datetime.now(UTC)))
        options = {
            "workflow_name": "job",
            "workflow_id": f"{kind}#0",
            "queue_name": "quick",
            "app_version": "1",
        }
        client.enqueue(options, kind, 0)
    client.destroy()

    bot.start()
    until(lambda: bot.store.jobs.get("run").state == "done", "the old job")
    assert bot.store.jobs.get("run").turn == 0 and bot.store.runs.on_commit(world.repo, sha)
    until(lambda: "wait for a newer flakebot" in bot.store.jobs.get("from-the-future").note)
