"""Starting a copy's processes where they cannot change the user's checkout.

Each copy has a mount namespace. In it, the checkout's own path shows the copy, so whatever points there (an
editable install, a console script, PATH) finds the copy's files. Large files are links into the view, an
overlay of the checkout that keeps writes to itself. Outside a namespace, the view is a link to the checkout.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

MOUNTER = Path(__file__).with_name("mounter.py")


class NoOverlay(Exception):
    """The message says why this machine offers none."""


@dataclass(frozen=True, slots=True)
class OverlayView:
    checkout: Path
    folder: Path
    beside: Mapping[str, Path] = field(default_factory=dict)
    """Folders next to the checkout, by their names in the view."""

    @property
    def shared(self) -> Path:
        return self.folder / "checkout"

    def create(self) -> None:
        self.folder.mkdir()
        for name, target in {"checkout": self.checkout, **self.beside}.items():
            (self.folder / name).symlink_to(target)


class Namespace:
    """Only descriptors keep it, so it ends with flakebot and its tests, however they end."""

    def __init__(
        self, view: OverlayView, tree: Path, mounted: Mapping[str, Path] = {}, outside: Sequence[Path] = ()
    ) -> None:
        """`mounted` are shown at those paths in the tree, and `outside` get overlays where they are."""
        if sys.platform != "linux":
            raise NoOverlay("they need Linux")
        nsenter, unshare = shutil.which("nsenter"), shutil.which("unshare")
        if not nsenter or not unshare:
            raise NoOverlay("util-linux's `nsenter` and `unshare` are not on PATH")
        orders = {
            "view": view.folder,
            "checkout": view.checkout,
            "beside": view.beside,
            "store": tempfile.mkdtemp(prefix="writes-", dir=view.folder.parent),
            "tree": tree,
            "mounted": mounted,
            "outside": outside,
        }
        command = [sys.executable, "-IS", str(MOUNTER)]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, start_new_session=True) as mounter:
            assert mounter.stdin and mounter.stdout
            print(json.dumps(orders, default=str), file=mounter.stdin, flush=True)
            answer = json.loads(mounter.stdout.readline() or '{"refused": "the mounts could not be made"}')
            if "refused" in answer:
                raise NoOverlay(answer["refused"])
            self._fds = {k: os.open(f"/proc/{mounter.pid}/ns/{k}", os.O_RDONLY) for k in answer["kinds"]}
        flags = {"user": "--user", "mnt": "--mount"}
        entering = [f"{flags[kind]}=/proc/{os.getpid()}/fd/{fd}" for kind, fd in self._fds.items()]
        self._prefix = [nsenter, "--preserve-credentials", *entering, "--", unshare]

    def command(self, argv: Sequence[str], cwd: Path) -> list[str]:
        """Entering loses the working folder. `unshare` here only sets it again, and both just exec."""
        return [*self._prefix, f"--wd={cwd}", "--", *argv]

    def close(self) -> None:
        while self._fds:
            os.close(self._fds.popitem()[1])


def why_no_overlay(view: OverlayView) -> str | None:
    """None if a process really starts in one here."""
    try:
        namespace = Namespace(
            OverlayView(view.checkout, view.folder), Path(tempfile.mkdtemp(dir=view.folder.parent))
        )
    except (NoOverlay, OSError) as error:
        return str(error)
    try:
        done = subprocess.run(namespace.command(["true"], view.shared), capture_output=True, text=True)
    finally:
        namespace.close()
    return (done.stderr.strip() or "a process does not start in one") if done.returncode else None
