"""The bot and a Gitea on loopback, both gone when the demo ends."""

import contextlib
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import httpx

from demo.ci import RedRun
from flakebot.sandbox import NoSandbox, Sandbox
from tests.support.gitea import GiteaServer, free_port
from tests.support.gitea_world import GiteaWorld
from tests.support.world import until

FOR_INSTALLERS = re.compile(r"(PIP|UV|SSL_CERT)_.*|(HTTPS?|NO)_PROXY", re.IGNORECASE)
TIMEOUT = 600


@contextlib.contextmanager
def filed_issue(
    gitea: str, files: dict[str, str], run: RedRun, folder: Path
) -> Iterator[tuple[str, str, str]]:
    """The issue's title, body and address."""
    with GiteaServer(gitea) as server, GiteaWorld(server, "tinyml", private=False) as world:
        print(f"Gitea is at {server.url}", flush=True)
        with _bot(world, folder) as bot:
            commit = world.commit(files, message="Fit a line by gradient descent")
            world.end_ci(commit, "failure", run.log, {"junit": {"junit.xml": run.junit.read_bytes()}})
            print(
                "The red run is reported. The bot installs the project and runs its experiments.", flush=True
            )

            def outcome() -> object:
                _expect_running(bot, folder)
                status = world.status(commit)
                return world.issues() or (status and status.state != "pending")

            until(outcome, "the bot's verdict", TIMEOUT)
            try:
                issue = until(world.issues, "the bot's issue", 30)[0]
            except TimeoutError:
                sys.exit(f"The bot filed no issue: {world.status(commit).description}\n{_log(folder)}")
            yield issue.title, issue.body, issue.url


@contextlib.contextmanager
def _bot(world: GiteaWorld, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    port = free_port()
    env = {name: value for name, value in os.environ.items() if not name.upper().startswith("FLAKEBOT_")}
    env |= world.bot_env() | {
        "FLAKEBOT_PORT": str(port),
        "FLAKEBOT_DATA": str(folder / "data"),
        "FLAKEBOT_SETUP_ENV": ",".join(filter(FOR_INSTALLERS.fullmatch, os.environ)),
        "FLAKEBOT_DRAIN": "0",
    }
    try:
        Sandbox().check()
    except NoSandbox as reason:
        print(f"Note: {reason}.\nThe only code here is the example's, so the demo goes on without a sandbox.")
        env["FLAKEBOT_SANDBOX"] = "none"

    def answers() -> bool:
        _expect_running(bot, folder)
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/healthz", trust_env=False).is_success
        return False

    command = [sys.executable, "-m", "flakebot", "serve"]
    with (folder / "bot.log").open("wb") as log:
        bot = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        until(answers, "the bot to start")
        world.send_webhooks_to(f"http://127.0.0.1:{port}/webhook")
        print(f"flakebot is at http://127.0.0.1:{port}", flush=True)
        yield bot
    finally:
        bot.kill()
        bot.wait()


def _expect_running(bot: subprocess.Popen[bytes], folder: Path) -> None:
    if bot.poll() is not None:
        sys.exit(f"The bot stopped:\n{_log(folder)}")


def _log(folder: Path) -> str:
    return (folder / "bot.log").read_text(errors="replace")[-4000:]
