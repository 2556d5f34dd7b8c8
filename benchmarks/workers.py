"""One `/bot soak` of a test that sleeps 50 ms, on one worker and then on two.

PostgreSQL, the fake GitHub, `flakebot serve` and the workers share this machine. Each worker runs one trial
at a time. The time is that of the whole job, from its start to its reply, so it includes set-up.
"""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from flakebot.store import Store
from tests.support.gitea import free_port
from tests.support.github import FakeGitHub
from tests.support.github_world import GitHubWorld
from tests.support.postgres import Postgres
from tests.support.processes import SLEEPER, SLEEPING_PROJECT, running
from tests.support.world import until

RUNS = 200 if "--quick" in sys.argv else 1500


def soak(world, store):
    """The trials that ran, and the seconds that the job took."""
    number = world.open_issue("Soak it")
    world.comment(number, f"/bot soak {SLEEPER} --runs {RUNS}")

    def ended():
        jobs = store.jobs.recent(world.repo, number)
        return next((job for job in jobs if job.kind == "command-soak" and job.ended_at), None)

    job = until(ended, "the soak to end", patience=400)
    (stored,) = store.results.of_job(job.id)
    return stored.result.head.runs, (job.ended_at - job.started_at).total_seconds()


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

    print("| Workers | Trials | Seconds | Trials a second | Against one |\n|--:|--:|--:|--:|--:|")
    alone = measured[1][0] / measured[1][1]
    for workers, (runs, seconds) in measured.items():
        print(
            f"| {workers} | {runs:,} | {seconds:.1f} | {runs / seconds:.1f} | {runs / seconds / alone:.2f} |"
        )


if __name__ == "__main__":
    main()
