"""Running base's set-up on the user's machine, and keeping what it made for the next run.

bases/KEY/venv   head's packages, changed as base needs
bases/KEY/made   the files that set-up wrote in the tree
bases/KEY/done   written last
"""

import os
import shlex
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import uv

from flakebot.model.errors import CannotRun
from flakebot.workspaces.commands import ADD_PIP, run_command
from flakebot.workspaces.dependencies import Amendment
from flakebot.workspaces.folders import digest, hold, remove, remove_unless_held, snapshot
from flakebot.workspaces.installed import Installed, clone, inspect
from flakebot.workspaces.interpreter import activated
from flakebot.workspaces.inventory import Item, ItemKind
from flakebot.workspaces.launcher import CopyLauncher
from flakebot.workspaces.leftovers import cache_folder
from flakebot.workspaces.options import CopyOptions
from flakebot.workspaces.repository import own_environ
from flakebot.workspaces.trees import Tree
from flakebot.workspaces.variables import for_installers, from_pip_conf

LONGEST_SETUP = 1800.0
KEPT_SECONDS = 7 * 86_400
LOG_LINES = 8
POINTERS = ("*.pth", "*.egg-link", "*editable*.py")


@dataclass(frozen=True, slots=True)
class BuildSteps:
    """All that base's set-up does."""

    commit: str
    root: str
    start: Installed | None = None
    """The environment that base's own starts as a copy of. None if it needs none."""
    amendment: Amendment = field(default_factory=Amendment)
    options: Sequence[str] = ()
    """Lines of base's requirements files that say where packages come from."""
    own_commands: Sequence[str] = ()
    """From `.flakebot.toml`."""
    projects: Mapping[str, str] = field(default_factory=dict)
    """The command that installs each of the checkout's own packages, should those commands not."""
    builds: Sequence[str] = ()
    """Run where there are no such commands."""
    env: Mapping[str, str] = field(default_factory=dict)
    withheld: Sequence[str] = ()

    def requirements(self) -> list[str]:
        install = self.amendment.install
        return sorted({text for name, needs in install.items() for text in [n.text for n in needs] or [name]})


class BaseBuild:
    def __init__(self, stack: ExitStack, order: BuildSteps, tree: Tree, options: CopyOptions) -> None:
        """The build is held for as long as `stack`."""
        self._order, self._tree, self._options = order, tree, options
        top = tree.inventory.top
        shelf = (cache_folder(top) or tree.home) / "bases"
        packages = [order.start and order.start.stamp(), order.requirements(), sorted(order.amendment.remove)]
        steps = [
            order.root,
            order.own_commands,
            order.projects,
            order.builds,
            order.env,
            order.withheld,
            tree.guarded,
        ]
        self._folder = shelf / digest([str(top), order.commit, packages, steps])[:16]
        stack.enter_context(hold(self._folder))
        for other in shelf.iterdir():
            with suppress(OSError):
                if time.time() - other.stat().st_mtime > KEPT_SECONDS or not (other / "done").exists():
                    remove_unless_held(other)
        self._deadline = time.monotonic() + LONGEST_SETUP
        self.virtualenv = self._folder / "venv"
        self.python = str(self.virtualenv / "bin/python") if order.start else None

    def apply(self) -> list[str]:
        """Returns the files that set-up made in the tree. Raises `CannotRun`."""
        made = self._folder / "made"
        with hold(self._folder / "lock", alone=True):
            if (self._folder / "done").exists():
                paths = [path for path, written in snapshot(made).items() if written]
                for path in paths:
                    self._tree.put(path, made / path)
                return paths
            remove(made)
            remove(self.virtualenv)
            before = snapshot(self._tree.path)
            self._set_up()
            paths = [
                p for p, written in snapshot(self._tree.path).items() if written and written != before.get(p)
            ]
            made.mkdir()
            for path in paths:
                (made / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self._tree.path / path, made / path, follow_symlinks=False)
            (self._folder / "done").touch()
            return paths

    def _set_up(self) -> None:
        order, say = self._order, self._options.say
        say(f"setting base up in {self._folder}, since the change concerns its dependencies or builds")
        if order.start and self.python:
            self._run(
                shlex.join(
                    ["uv", "venv", "-q", "--no-project", "-p", order.start.python, str(self.virtualenv)]
                )
            )
            if order.amendment.remove:
                say(f"base goes without {', '.join(sorted(order.amendment.remove))}")
            clone(order.start, inspect(self.python), {*order.amendment.remove, *order.projects})
            # Otherwise `pip` would be one on PATH, and would change the environment that it belongs to.
            if order.own_commands and not (self.virtualenv / "bin/pip").exists():
                self._run(f"python -m ensurepip --default-pip || {ADD_PIP}")
            self.replace_environment()
        for command in order.own_commands:
            say(f"base: {command}")
            self._run(command)
        if self.python and (names := self._still_to_install(inspect(self.python))):
            say(f"base: installing {', '.join(order.requirements())}")
            lines = [*order.options, *order.requirements(), *order.amendment.keep]
            listed = shlex.join(["printf", r"%s\n", *lines])
            upgrades = [word for name in names if "/" not in name for word in ("--upgrade-package", name)]
            self._run(
                f"{listed} | {shlex.join(['uv', 'pip', 'install', '-r', '-', *upgrades])}", "uv pip install"
            )
        present = inspect(self.python).packages if self.python and order.own_commands else {}
        missing = (command for name, command in order.projects.items() if name not in present)
        for command in (*missing, *(() if order.own_commands else order.builds)):
            say(f"base: {command.partition(' || ')[0]}")
            self._run(
                f'export CARGO_TARGET_DIR="$FLAKEBOT_SCRATCH/build"\n{command}', command.partition(" || ")[0]
            )
        if not self._tree.guarded:
            self._point_at_checkout()

    def replace_environment(self) -> None:
        """A command such as `.venv/bin/pytest` must find base's packages."""
        top = self._tree.inventory.top
        home = Path(self._order.start.python).parents[1] if self._order.start else top
        if home != top and home.is_relative_to(top) and (home / "pyvenv.cfg").exists():
            self._tree.stand_in(Item(str(home.relative_to(top)), ItemKind.ENVIRONMENT), self.virtualenv)

    def _still_to_install(self, now: Installed) -> list[str]:
        """The project's own commands may have seen to it, from an index that only they know."""
        earlier = self._order.start.packages if self._order.start else {}

        def done(name: str) -> bool:
            wanted = (need.requirement for need in self._order.amendment.install[name])
            if name not in now.packages or (
                name in earlier and earlier[name].version == now.packages[name].version
            ):
                return False
            return all(each and now.satisfies(each) for each in wanted)

        return [name for name in self._order.amendment.install if not done(name)]

    def _run(self, command: str, called: str = "") -> None:
        tree, order = self._tree, self._order
        own = activated(self.python)
        path = [own.get("PATH") or os.environ.get("PATH", os.defpath), os.path.dirname(uv.find_uv_bin())]
        own |= {"PATH": os.pathsep.join(path), "FLAKEBOT_SCRATCH": str(tree.home / "scratch")}
        if self.python:
            own |= {"UV_PYTHON": self.python, "UV_PROJECT_ENVIRONMENT": str(self.virtualenv)}
            own |= {"UV_SYSTEM_PYTHON": "0", "PIP_USER": "0", "UV_COMPILE_BYTECODE": "0"}
        beside = [Path(order.start.python).parents[1] / "pip.conf"] if order.start else []
        given = for_installers(from_pip_conf(os.environ, *beside) | own_environ())
        # Builds remember where they ran. The checkout's path will show base's copy in later runs too.
        place = shlex.quote(str((tree.inventory.top if tree.guarded else tree.path) / order.root))
        with closing(CopyLauncher(tree.layout(), {**given, **own, **order.env})) as launcher:
            problem, log = run_command(
                launcher, f"cd {place}\n{command}", tree.path, self._deadline, self._options.stop
            )
        if problem:
            end = "\n".join(log.strip().splitlines()[-LOG_LINES:])
            self._options.say(f"base's set-up {problem}:\n{end}")
            raise CannotRun(f"`{called or command}` {problem}")

    def _point_at_checkout(self) -> None:
        """This run's tree will go. The probe sends imports from the checkout's path to each run's own."""
        for pattern in POINTERS:
            for pointer in self.virtualenv.glob(f"lib/*/site-packages/{pattern}"):
                if bytes(self._tree.path) in (text := pointer.read_bytes()):
                    pointer.write_bytes(text.replace(bytes(self._tree.path), bytes(self._tree.inventory.top)))
