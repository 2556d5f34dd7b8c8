"""A repository that can fetch, and still leave the checkout's `.git` as it is."""

import base64
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from flakebot.workspaces.repository import Repository, git

# The checkout's settings that say where its remotes are, and how to reach them.
FOR_REMOTES = re.compile(r"remote\..*\.(?:url|proxy)|(?:http|url|credential|protocol)\..*|core\.sshcommand")
ONLY_OBJECTS = ("--no-tags", "--no-auto-maintenance", "--no-recurse-submodules")
UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "60"}


class FetchingRepository(Repository):
    def __init__(
        self, folder: Path, aside: Path, *, ignore_untracked: bool = False, server: str = "", token: str = ""
    ) -> None:
        """What is fetched goes into `aside`, a bare repository whose objects count as the checkout's own.

        `token` is sent to `server` alone, and only if the checkout has kept no credentials.
        """
        super().__init__(folder)
        objects, shallow = self.paths("objects", "shallow")
        hashes = self.ask("rev-parse", "--show-object-format")
        self.ask("init", "--quiet", "--bare", "--template=", f"--object-format={hashes}", str(aside))
        with suppress(FileNotFoundError):
            shutil.copyfile(shallow, aside / "shallow")
        if head := self.find("HEAD"):
            (aside / "refs/heads/checkout").write_text(f"{head}\n")  # So the remote sends only what differs.

        entries = (entry.partition("\n") for entry in self.listing("config", "--local", "--includes", "-lz"))
        settings = [(key, value) for key, _, value in entries if FOR_REMOTES.fullmatch(key)]
        if server and token and not any(key.endswith(".extraheader") for key, _ in settings):
            basic = base64.b64encode(f"x-access-token:{token.strip()}".encode()).decode()
            settings.append((f"http.{server.rstrip('/')}/.extraheader", f"Authorization: Basic {basic}"))
        self._for_remotes = {
            "GIT_DIR": str(aside),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": str(objects),
            **_as_variables(settings),
            **UNATTENDED,
        }
        self.fetched = aside
        self.environ = {
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": str(aside / "objects"),
            "GIT_SHALLOW_FILE": str(aside / "shallow"),
        }
        if ignore_untracked:
            (aside / "ignored").write_text("*\n")
            self.environ |= _as_variables([("core.excludesFile", str(aside / "ignored"))])

    def fetch(self, *args: str) -> bool:
        return self.ask_remote("fetch", *ONLY_OBJECTS, *args) is not None

    def ask_remote(self, *args: str) -> str | None:
        return git(self.top, *args, env=self._for_remotes)


def _as_variables(settings: Iterable[tuple[str, str]]) -> dict[str, str]:
    """After those that are set already. Credentials stay out of files and command lines this way."""
    variables: dict[str, str] = {}
    for number, (key, value) in enumerate(settings, int(os.environ.get("GIT_CONFIG_COUNT") or 0)):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        variables["GIT_CONFIG_COUNT"] = str(number + 1)
    return variables
