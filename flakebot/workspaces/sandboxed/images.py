"""Getting images through Podman or Docker. The engine only fetches and unpacks: it starts no process."""

import contextlib
import json
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from flakebot.sandbox.image import Image
from flakebot.workspaces.disk import raise_if_full
from flakebot.workspaces.folders import folder_name, hold, remove
from flakebot.workspaces.sandboxed.errors import DO_WITHOUT, SetupFailed

ENGINES = ("podman", "docker")
TIMEOUT = 1800
PULL_AGAIN = 86_400
"""Seconds after which a tag may stand for something newer."""
NAME = re.compile(
    r"(?:([a-z0-9-]+(?:\.[a-z0-9-]+)+(?::\d+)?|localhost(?::\d+)?)/)?"
    r"([a-z0-9][a-z0-9._/-]*)((?::\w[\w.-]*)?(?:@sha256:[0-9a-f]{64})?)",
    re.ASCII,
)
USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def find_engine() -> str | None:
    return next(filter(None, map(shutil.which, ENGINES)), None)


def full_name(name: str) -> str:
    """With its registry, so that Podman neither asks for one nor takes the name for a file's."""
    if not (found := NAME.fullmatch(name)):
        raise SetupFailed(f"{name!r} in the workflow is not the name of an image", remedy=DO_WITHOUT)
    registry, path, version = found.groups()
    return f"{registry or 'docker.io'}/{'' if registry or '/' in path else 'library/'}{path}{version}"


class Images:
    def __init__(self, folder: Path, engine: str) -> None:
        self._folder = folder
        self._engine = engine

    def take(self, stack: contextlib.ExitStack, name: str) -> Image:
        """It is held for as long as `stack`. Raises `SetupFailed`."""
        name = full_name(name)
        note = self._folder / f"name-{folder_name(name)}"
        with hold(note, alone=True):
            about = self._inspect(name, note / "pulled")
            home = self._folder / about["Id"].rpartition(":")[2]
            stack.enter_context(hold(home))
            with hold(home / "lock", alone=True):
                if not (home / "root").exists():
                    self._unpack(name, about["Id"], home)
        config = about.get("Config") or {}
        return Image(
            home.name,
            home / "root",
            {"PATH": USUAL_PATH} | dict(each.partition("=")[::2] for each in config.get("Env") or ()),
            config.get("User") or "",
            config.get("WorkingDir") or "/",
            tuple(config.get("Entrypoint") or ()),
            tuple(config.get("Cmd") or ()),
            tuple(config.get("Volumes") or ()),
            tuple(map(int, re.findall(r"(\d+)/tcp", " ".join(config.get("ExposedPorts") or ())))),
        )

    def _inspect(self, name: str, pulled: Path) -> Any:
        found = self._run("image", "inspect", name)
        stale = not pulled.exists() or time.time() - pulled.stat().st_mtime > PULL_AGAIN
        # `localhost/` is the mark of an image that was built on this machine.
        if (found.returncode or stale) and not name.startswith("localhost/"):
            pull = self._run("pull", "--quiet", name)
            pulled.touch()
            found = self._run("image", "inspect", name)
            found = pull if found.returncode and pull.returncode else found
        return json.loads(self._output(name, found))[0]

    def _unpack(self, name: str, image: str, home: Path) -> None:
        draft, archive = home / "draft", home / "image.tar"
        remove(draft)
        draft.mkdir()
        create = self._run("create", "--network=none", "--entrypoint=/none", image)
        container = self._output(name, create).strip()
        try:
            self._output(name, self._run("export", "--output", str(archive), container))
            as_ours = ("--no-same-owner", "--no-same-permissions", "--anchored", "--exclude=dev/*")
            self._output(name, _run("tar", *as_ours, "-xf", str(archive), "-C", str(draft)))
            self._output(name, _run("chmod", "-R", "u+rwX,ug-s", str(draft)))
        finally:
            self._run("rm", "--volumes", container)
            archive.unlink(missing_ok=True)
        draft.rename(home / "root")

    def _output(self, name: str, done: subprocess.CompletedProcess[str]) -> str:
        if done.returncode:
            raise_if_full(self._folder, done.stderr)
            reason = f"{Path(done.args[0]).name} could not supply the image {name}"
            raise SetupFailed(reason, done.stderr[-2000:], DO_WITHOUT)
        return done.stdout

    def _run(self, *args: str) -> subprocess.CompletedProcess[str]:
        return _run(self._engine, *args)


def _run(*argv: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=TIMEOUT
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(argv, 1, "", f"it did not end in {TIMEOUT} s")
