"""One `/bot soak` of a test that sleeps 50 ms, on one worker and then on two.

PostgreSQL, the fake GitHub, `flakebot serve` and the workers share this machine. Each worker runs one trial
at a time. The job is timed to its reply, from its start and from the first trial that it reports.
"""

import sys
import tempfile
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from flakebot.store import Store
from tests.support.gitea import free_port
from tests.support.github import FakeGitHub
from tests.support.github_world import GitHubWorld
from tests.support.postgres import Postgres
from tests.support.processes import SLEEPER, SLEEPING_PROJECT, running
from tests.support.world import until

RUNS = 200 if "--quick" in sys.argv else 1500


def soak(world, store):
    """Trials a second: once they have begun, and over the whole job with its set-up."""
    number = world.open_issue("Soak it")
    world.comment(number, f"/bot soak {SLEEPER} --runs {RUNS}")

    def job_if(condition):
        jobs = store.jobs.recent(world.repo, number)
        return next((job for job in jobs if job.kind == "command-soak" and condition(job)), None)

    begun = until(lambda: job_if(lambda job: job.progress and job.progress.head.runs), "the first trial")
    begun_at = datetime.now(UTC)
    job = until(lambda: job_if(lambda job: job.ended_at), "the soak to end", timeout=400)
    (stored,) = store.results.of_job(job.id)
    assert stored.result.head.runs == RUNS
    return (
        (RUNS - begun.progress.head.runs) / (job.ended_at - begun_at).total_seconds(),
        RUNS / (job.ended_at - job.started_at).total_seconds(),
    )


def main():
    with ExitStack() as stack:
        data = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(Postgres()).new_database()
        world = stack.enter_context(GitHubWorld(stack.enter_context(FakeGitHub(None))))
        world.commit(SLEEPING_PROJECT)
        port = free_port()
        stack.enter_context(running("serve", world, port, data=data / "bot", database_url=url, concurrency=0))
        world.send_webhooks_to(f"http://127.0.0.1:{port}/webhook")
        store = Store(url)
        stack.callback(store.close)
        measured = {}
        for workers in (1, 2):
            folder = data / f"worker{workers}"
            stack.enter_context(running("worker", world, free_port(), data=folder, database_url=url))
            measured[workers] = soak(world, store)

    print(f"| {RUNS:,} trials | One worker, a second | Two | Ratio |\n|---|--:|--:|--:|")
    for name, one, two in zip(("From the first trial", "With set-up"), *measured.values(), strict=True):
        print(f"| {name} | {one:.1f} | {two:.1f} | {two / one:.2f} |")


if __name__ == "__main__":
    main()
