"""100 signed deliveries a second for a minute, each a new event, while the bot soaks a test on every core.

The forge is the tests' fake GitHub on loopback. Each answer is timed from when its delivery was due, so a
sender that falls behind counts against the bot.
"""

import asyncio
import hmac
import json
import math
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context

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
    """The bytes of one request. A run that ended at another time is another event."""
    payload = json.loads(model.body)
    payload["workflow_run"]["updated_at"] = (LONG_AGO + timedelta(seconds=number)).isoformat()
    body = json.dumps(payload)
    signature = hmac.new(secret.encode(), body.encode(), "sha256").hexdigest()
    headers = model.headers | {"X-Hub-Signature-256": f"sha256={signature}", "Content-Length": len(body)}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST /webhook HTTP/1.1\r\nHost: bot\r\nConnection: close\r\n{lines}\r\n{body}".encode()


def send_all(port, requests):
    """The seconds that each answer took. Plain sockets: an HTTP client would cost as much as the bot."""

    async def send(request, due):
        await asyncio.sleep(due - time.monotonic())
        try:
            async with asyncio.timeout(10):  # When GitHub gives up.
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                with closing(writer):
                    writer.write(request)
                    accepted = (await reader.read()).startswith(b"HTTP/1.1 202")
        except OSError:
            accepted = False
        return time.monotonic() - due if accepted else math.inf

    async def every():
        start = time.monotonic() + 1
        return await asyncio.gather(*(send(each, start + n / RATE) for n, each in enumerate(requests)))

    return sorted(asyncio.run(every()))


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
        requests = [signed(model, number, world.secret) for number in range(count)]
        # In a process of its own, or it would take turns with the fake GitHub.
        with ProcessPoolExecutor(1, get_context("spawn")) as sender:
            took = sender.submit(send_all, port, requests).result()
        assert soaking(), "the soak ended before the deliveries"
        ended = {job.arguments.get("ended") for job in store.jobs.recent(limit=2 * count)}
        lost = sum(int(LONG_AGO.timestamp()) + number not in ended for number in range(count))

    print("| Deliveries | Lost | Median, ms | 99th percentile, ms | Within 1 s |\n|--:|--:|--:|--:|--:|")
    median, worst = (1000 * took[int(count * share)] for share in (0.5, 0.99))
    print(f"| {count:,} | {lost} | {median:,.0f} | {worst:,.0f} | {sum(t < 1 for t in took) / count:.1%} |")


if __name__ == "__main__":
    main()
