"""Starting a copy's processes so that whatever points into the checkout leads into the copy."""

import errno
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import flakebot.probe
from flakebot.model.errors import CannotRun
from flakebot.probe.file_changes import SHARED_VARIABLE, UNGUARDED_VARIABLE
from flakebot.runners.launcher import LocalLauncher, Stream, spawn
from flakebot.workspaces.overlay import Namespace, NoOverlay, OverlayView
from flakebot.workspaces.repository import own_environ

PROBE = os.path.dirname(flakebot.probe.__file__)


@dataclass(frozen=True, slots=True)
class Layout:
    """One side's first copy. Each job's copy lies in its scratch folder, and its path ends the same way."""

    view: OverlayView
    home: Path
    tree: Path
    guarded: bool
    """Whether its processes get an overlay."""
    mounted: Mapping[str, Path] = field(default_factory=dict)
    """Folders that were not copied, by their paths in the tree, and where they really are."""
    outside: Sequence[Path] = ()
    """Folders outside the checkout that its links lead to."""

    def tree_of(self, cwd: Path) -> Path:
        ending = self.tree.relative_to(self.home).parts
        copies = (f for f in (*reversed(cwd.parents), cwd) if f.parts[-len(ending) :] == ending)
        return next((folder for folder in copies if folder.is_relative_to(self.home)), self.tree)


class CopyLauncher(LocalLauncher):
    def __init__(self, layout: Layout, variables: Mapping[str, str] = {}) -> None:
        self._layout = layout
        self._environ = {**own_environ(), **variables, SHARED_VARIABLE: str(layout.view.shared)}
        self._environ[UNGUARDED_VARIABLE] = "" if layout.guarded else str(layout.view.checkout)
        self._namespaces: dict[Path, Namespace] = {}
        self._lock = threading.Lock()

    @property
    def environ(self) -> Mapping[str, str]:
        return self._environ

    def start(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        stdin: Stream = subprocess.DEVNULL,
        output: Stream = subprocess.DEVNULL,
        pass_fds: Sequence[int] = (),
    ) -> subprocess.Popen[bytes]:
        layout, tree = self._layout, self._layout.tree_of(cwd)
        environ = {**self._environ, **env, "PWD": str(cwd)}
        if not layout.guarded:
            environ = {name: self._moved(name, value, tree) for name, value in environ.items()}
        elif not cwd.is_dir() or not shutil.which(_from(cwd, argv[0]), path=environ.get("PATH")):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), argv[0])
        else:
            argv = self._namespace(tree).command([self._if_probe(word) for word in argv], cwd)
        return spawn(argv, cwd=cwd, environ=environ, stdin=stdin, output=output, pass_fds=pass_fds)

    def close(self) -> None:
        while self._namespaces:
            self._namespaces.popitem()[1].close()

    def _namespace(self, tree: Path) -> Namespace:
        layout = self._layout
        with self._lock:
            if tree not in self._namespaces:
                try:
                    self._namespaces[tree] = Namespace(layout.view, tree, layout.mounted, layout.outside)
                except NoOverlay as error:
                    raise CannotRun(f"cannot make an overlay ({error}); set FLAKEBOT_OVERLAY=off") from None
            return self._namespaces[tree]

    def _if_probe(self, word: str) -> str:
        """flakebot may itself live in the checkout, and base's copy may hold another version of it."""
        view = self._layout.view
        if word.startswith(PROBE) and Path(word).is_relative_to(view.checkout):
            return str(view.shared / Path(word).relative_to(view.checkout))
        return word

    def _moved(self, name: str, value: str, tree: Path) -> str:
        """With no namespace to do it, variables that name a path in the checkout are rewritten."""
        checkout = str(self._layout.view.checkout)
        if name == UNGUARDED_VARIABLE or checkout not in value:
            return value

        def move(found: re.Match[str]) -> str:
            kept = any(f"{found[1]}/".startswith(f"/{path}/") for path in self._layout.mounted)
            return found[0] if kept else f"{tree}{found[1]}"

        return re.sub(rf"(?<![^:=]){re.escape(checkout)}((?:/[^:]*)?)(?![^:])", move, value)


def _from(cwd: Path, program: str) -> str:
    return os.path.join(cwd, program) if "/" in program else program
