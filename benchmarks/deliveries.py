"""100 signed deliveries a second for a minute, each a new event, while the bot soaks a test on every core.

The forge is the tests' fake GitHub on loopback. Each answer is timed from when its delivery was due, so a
sender that falls behind counts against the bot.
"""

import hmac
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

sys.path.insert(0, str(Path(__file__).parents[1]))

from flakebot.store import Store
from tests.support.gitea import free_port
from tests.support.github import FakeGitHub
from tests.support.github_world import GitHubWorld
from tests.support.processes import SLEEPER, SLEEPING_PROJECT, running
from tests.support.world import until

RATE, SECONDS = 100, 5 if "--quick" in sys.argv else 60
BUSY_PROJECT = {
    "tests/test_sleep.py": "def test_sleep():\n    assert sum(range(1_000_000))\n",
    ".flakebot.toml": SLEEPING_PROJECT[".flakebot.toml"].replace("jobs = 1", ""),
}
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


def signed(model, number, secret):
    """A run that ended at another time is another event."""
    payload = json.loads(model.body)
    payload["workflow_run"]["updated_at"] = (LONG_AGO + timedelta(seconds=number)).isoformat()
    body = json.dumps(payload).encode()
    signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
    return {"content": body, "headers": model.headers | {"X-Hub-Signature-256": f"sha256={signature}"}}


def send_all(url, deliveries):
    """The seconds that each answer took."""

    def send(delivery, due):
        try:
            client.post(url, **delivery)
        except httpx.TransportError:
            return float("inf")
        return time.perf_counter() - due

    # GitHub gives up after ten seconds.
    with httpx.Client(timeout=10, trust_env=False) as client, ThreadPoolExecutor(64) as pool:
        started, answers = time.perf_counter(), []
        for number, delivery in enumerate(deliveries):
            due = started + number / RATE
            time.sleep(max(due - time.perf_counter(), 0))
            answers.append(pool.submit(send, delivery, due))
        time.sleep(1)
        pool.shutdown(cancel_futures=True)
        return sorted(float("inf") if answer.cancelled() else answer.result() for answer in answers)


def main():
    port = free_port()
    with (
        tempfile.TemporaryDirectory() as data,
        FakeGitHub(None) as hub,
        GitHubWorld(hub) as world,
        running("serve", world, port, data=data, poll_interval=3600),
    ):
        store = Store(f"sqlite:///{data}/flakebot.db")
        world.send_webhooks_to(f"http://127.0.0.1:{port}/webhook")
        world.end_ci(world.commit(BUSY_PROJECT), "success")
        model = next(each for each in reversed(hub.deliveries) if each.event == "workflow_run")
        world.comment(world.open_issue("Soak it"), f"/bot soak {SLEEPER} --runs 100000")

        def soaking():
            return any(job.progress and job.progress.head.runs for job in store.jobs.running())

        until(soaking, "the soak to begin")
        count = RATE * SECONDS
        took = send_all(model.url, [signed(model, number, world.secret) for number in range(count)])
        assert soaking(), "the soak ended before the deliveries"
        ended = {job.arguments.get("ended") for job in store.jobs.recent(limit=2 * count)}
        lost = sum(int(LONG_AGO.timestamp()) + number not in ended for number in range(count))

    print("| Deliveries | Lost | Median, ms | 99th percentile, ms | Within 1 s |\n|--:|--:|--:|--:|--:|")
    median, worst = (1000 * took[int(count * share)] for share in (0.5, 0.99))
    print(f"| {count:,} | {lost} | {median:,.0f} | {worst:,.0f} | {sum(t < 1 for t in took) / count:.1%} |")


if __name__ == "__main__":
    main()
