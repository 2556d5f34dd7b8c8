"""What idle repositories cost of GitHub's hourly limit, on the fake: python -m benchmarks.polling [COUNT]"""

import sys
import tempfile
from pathlib import Path

from flakebot.server.turns import turns
from tests.support.github import FakeGitHub
from tests.support.github_world import GitHubWorld
from tests.support.idle import idle_bot, look

REPOSITORIES = int(sys.argv[1]) if sys.argv[1:] else 500


def main():
    with FakeGitHub() as hub, GitHubWorld(hub) as world, tempfile.TemporaryDirectory() as data:
        world.end_ci(world.commit({"a": "1"}), "success")
        world.state.runs[max(world.state.runs)]["updated_at"] = "2020-01-01T00:00:00Z"
        with idle_bot(world, Path(data), REPOSITORIES) as bot:
            _, every, _ = next(turns(bot.settings, bot.settings.poll_interval))
            print(f"{REPOSITORIES} repositories, each polled every {every:g} s")
            for name in ("first", "second", "third", "fourth"):
                sent, counted = look(bot, hub)
                print(f"{name} round: {sent:,} requests, {counted:,} against the hourly limit")


if __name__ == "__main__":
    main()
