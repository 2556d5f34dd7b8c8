"""Kill the bot at seeded random moments while it works, then count what was lost or posted twice.

The forge is the tests' fake GitHub on loopback. The engine is scripted, so that the kills fall on the steps
that read, store and post, and not on trials.
"""

import logging
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace

from flakebot.server import service
from flakebot.server.context import open_bot
from flakebot.settings.bot import load_bot_settings
from flakebot.store import Store
from tests.support.bot import PROJECT, ScriptedLab, junit
from tests.support.gitea import free_port
from tests.support.github import FakeGitHub
from tests.support.github_world import GitHubWorld
from tests.support.world import until

KILLS = 2 if "--quick" in sys.argv else 100
# About as long as the bot needs for one round's runs.
LONGEST_LIFE = 2.5


def serve():
    logging.basicConfig(level=logging.ERROR)
    bot = replace(open_bot(load_bot_settings()), engines=ScriptedLab())
    service.serve(bot)


def red_round(world, number):
    """A new flaky test fails on the default branch, and then on a pull request."""
    report = {"junit": {"junit.xml": junit([f"tests/test_estimate.py::test_{number}"])}}
    sha = world.commit({"round": str(number)})
    world.end_ci(sha, artifacts=report)
    pull = world.open_pull({f"change{number}": ""})
    world.end_ci(pull.sha, artifacts=report)
    return sha, pull


def main():
    chance, rounds, interrupted = random.Random(0), [], 0
    with tempfile.TemporaryDirectory() as data, FakeGitHub(None) as hub, GitHubWorld(hub) as world:
        hub.requests_an_hour = 10**6  # The bot polls every second here, and would wait out the real limit.
        own = {"DATA": data, "PORT": free_port(), "POLL_INTERVAL": 1, "RETRY_DELAY": 1}
        env = os.environ | world.bot_env() | {f"FLAKEBOT_{name}": str(value) for name, value in own.items()}
        store = Store(f"sqlite:///{data}/flakebot.db")
        world.commit(PROJECT | {".flakebot.toml": "[issues]\ndaily_cap = 100\n"})

        def start():
            polled = store.notes.get(world.repo, "polled:runs")
            process = subprocess.Popen([sys.executable, "-m", "benchmarks.kills", "--serve"], env=env)
            try:
                until(lambda: store.notes.get(world.repo, "polled:runs") != polled, "the bot's first poll")
            except BaseException:
                process.kill()
                raise
            return process

        bot = start()
        try:
            for number in range(KILLS):
                rounds.append(red_round(world, number))
                until(store.jobs.unfinished, "the bot to begin")
                time.sleep(chance.uniform(0, LONGEST_LIFE))
                bot.kill()
                bot.wait()
                interrupted += any(job.state == "running" for job in store.jobs.unfinished())
                bot = start()
            until(lambda: not store.jobs.unfinished(), "the queue to empty", timeout=1200)
        finally:
            bot.kill()
            bot.wait()

        issues = Counter(issue.title for issue in world.issues())
        comments = [len(world.bot_said(pull.number)) for _, pull in rounds]
        statuses = [world.status(sha) for on_main, pull in rounds for sha in (on_main, pull.sha)]
        lost = KILLS - len(issues) + comments.count(0) + sum(not s or s.state != "success" for s in statuses)
        twice = issues.total() - len(issues) + sum(max(count - 1, 0) for count in comments)
        print("| Kills | Of those, under a running job | Lost | Posted twice |\n|--:|--:|--:|--:|")
        print(f"| {KILLS} | {interrupted} | {lost} | {twice} |")


if __name__ == "__main__":
    serve() if "--serve" in sys.argv else main()
