"""A build: what one set-up left behind. Once it is finished, nothing writes to it again."""

import re
import shlex
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import uv
from pydantic import BaseModel, ValidationError

from flakebot.model.job_host import WORKSPACE
from flakebot.runners.launcher import Launcher
from flakebot.sandbox import Sandbox, View
from flakebot.sandbox.image import Image
from flakebot.sandbox.network import Network
from flakebot.sandbox.toolchains import find_toolchains, has_locale, installation
from flakebot.settings.masking import Masker
from flakebot.settings.project import Environment
from flakebot.workspaces.commands import ADD_PIP, run_command
from flakebot.workspaces.disk import raise_if_full
from flakebot.workspaces.folders import copy, remove
from flakebot.workspaces.plan import SetupPlan
from flakebot.workspaces.sandboxed.contents import Contents
from flakebot.workspaces.sandboxed.errors import CORRECT_SETUP, GIVE_SETUP, SetupFailed
from flakebot.workspaces.sandboxed.reuse import Depends
from flakebot.workspaces.variables import for_installers, named_files

LOG_LINES = 60
# Trials cannot write to the virtual environment, so each would compile every import anew.
# The packages' own tests are half of the scientific stack, and nothing imports them.
COMPILE = 'python -I -m compileall -qq -j0 -x "packages/.*/tests/" "$VIRTUAL_ENV/lib" || true'


class Receipt(BaseModel):
    """Written last, where no sandbox reaches. A build without one is the remains of a killed job."""

    format: Literal[1] = 1
    recipe: str
    fingerprints: dict[Depends, str]
    depends: Depends
    made: tuple[str, ...]
    finished: float


@dataclass(frozen=True, slots=True)
class BuildRecipe:
    """All that goes into a build."""

    environment: Environment
    plan: SetupPlan
    python: Path | None
    variables: Mapping[str, str]
    objects: Path
    """The mirror's, which the tree's `.git` borrows."""
    contents: Contents
    job_env: Mapping[str, str]
    """The workflow's."""
    image: Image | None


@dataclass(frozen=True, slots=True)
class Build:
    folder: Path

    @property
    def tree(self) -> Path:
        return self.folder / "tree"

    @property
    def virtualenv(self) -> Path:
        return self.folder / "venv"

    @property
    def downloads(self) -> Path:
        """Crates and Go modules, which trials only read."""
        return self.folder / "downloads"

    @property
    def home(self) -> Path:
        """Compilers' caches among other things. Each checkout gets a copy."""
        return self.folder / "home"

    @property
    def scratch(self) -> Path:
        """What a checkout's scratch folder starts with: for Rust, the compiled dependencies."""
        return self.folder / "scratch"

    def receipt(self) -> Receipt | None:
        try:
            return Receipt.model_validate_json((self.folder / "receipt.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def finish(self, receipt: Receipt) -> None:
        (self.folder / "receipt.json").write_text(receipt.model_dump_json())

    def run_setup(
        self,
        recipe: BuildRecipe,
        sandbox: Sandbox,
        cache: Path,
        timeout: float,
        stop: threading.Event,
    ) -> None:
        """`tree` holds the commit. Raises `SetupFailed`, or `OSError` if the disk is full."""
        temporary = self.folder / "tmp"  # On disk: some wheels unpack to gigabytes.
        writable = [self.tree, self.virtualenv, self.downloads, self.home, self.scratch, temporary, cache]
        for folder in writable:
            folder.mkdir(exist_ok=True)
        installer = Path(uv.find_uv_bin())
        environ = self._environ(recipe, self.home)
        own = environ | {
            "PATH": f"{environ['PATH']}:{installer.parent}",
            "FLAKEBOT_SCRATCH": str(self.scratch),
            "TMPDIR": str(temporary),
            "PIP_CACHE_DIR": str(cache / "pip"),
            "npm_config_cache": str(cache / "npm"),
            "npm_config_prefix": str(self.downloads / "npm"),
            "pnpm_config_store_dir": str(cache / "pnpm"),
            "npm_config_store_dir": str(cache / "pnpm"),
            "YARN_CACHE_FOLDER": str(cache / "yarn"),
            "POETRY_CACHE_DIR": str(cache / "poetry"),
            "PDM_CACHE_DIR": str(cache / "pdm"),
            "MAMBA_ROOT_PREFIX": str(cache / "conda"),
            "MAMBA_ALWAYS_COPY": "true",
            "UV_CACHE_DIR": str(cache / "uv"),
            "UV_PROJECT_ENVIRONMENT": str(self.virtualenv),
            "UV_PYTHON": str(self.virtualenv / "bin/python"),
            "UV_SYSTEM_PYTHON": "0",
            "UV_LINK_MODE": "copy",
        }
        given = {name: value for name, value in for_installers(recipe.variables).items() if name not in own}
        readable = [installer, recipe.objects, *_interpreter(recipe), *named_files(given)]
        view = View(writable, readable, network=True, image=recipe.image, user=_user(recipe))
        launcher = sandbox.launcher(view, self._wanted(recipe) | given | own | recipe.environment.env)
        deadline = time.monotonic() + timeout
        for command in self._commands(recipe):
            problem, log = run_command(launcher, command, self.tree / recipe.environment.root, deadline, stop)
            if problem:
                raise_if_full(self.folder, log)
                mask = Masker(recipe.variables.values())
                end = "\n".join(mask(log).splitlines()[-LOG_LINES:])
                guessed = recipe.plan.guessed and command not in recipe.plan.extra
                remedy = GIVE_SETUP if guessed else CORRECT_SETUP
                raise SetupFailed(mask(f"set-up {problem}: {command}"), end, remedy)
        remove(temporary)

    def _commands(self, recipe: BuildRecipe) -> list[str]:
        if not recipe.plan.virtualenv:
            return list(recipe.plan.commands)
        # An image has its own interpreters. The environment that is yet to be made is not among them.
        python = shlex.quote(str(recipe.python or recipe.environment.python or "python3"))
        virtualenv = shlex.quote(str(self.virtualenv))
        create = recipe.plan.conda or f"uv venv --quiet --no-project --python {python} {virtualenv}"
        given = recipe.plan.extra if recipe.plan.guessed else ("pip",)
        pip = [ADD_PIP] if any(re.search(r"(?<!uv )\bpip", each) for each in given) else []
        return [create, *pip, *recipe.plan.commands, COMPILE]

    def add_made_files(self, receipt: Receipt, tree: Path) -> None:
        """Put what set-up generated into another commit's tree."""
        for path in receipt.made:
            target = tree / path
            # That commit may have a link where this one had a folder, and the link may lead anywhere.
            inside = target.parent.is_dir() and target.parent.resolve() == target.parent
            if inside and not target.is_symlink() and not target.exists():
                copy(self.tree / path, target)

    def launcher(
        self,
        recipe: BuildRecipe,
        sandbox: Sandbox,
        tree: Path,
        scratch: Path,
        home: Path,
        network: Network | None = None,
        hosts: Path | None = None,
    ) -> Launcher:
        """For trials. Whatever remembers the build's own folders finds the checkout's there."""
        view = View(
            writable=[tree, scratch, home],
            readable=[self.virtualenv, self.downloads, recipe.objects, *_interpreter(recipe)],
            aliases={self.tree: tree, self.home: home, self.scratch: scratch},
            network=sandbox.trial_network,
            shared_network=network,
            hosts=hosts,
            image=recipe.image,
            user=_user(recipe),
        )
        offline = (
            {} if sandbox.trial_network and not network else {"CARGO_NET_OFFLINE": "true", "GOPROXY": "off"}
        )
        own = self._environ(recipe, home) | offline
        return sandbox.launcher(view, self._wanted(recipe) | own | recipe.environment.env)

    def _wanted(self, recipe: BuildRecipe) -> dict[str, str]:
        """What the project's own files set. The bot's variables and the settings win over it."""
        wanted = {**recipe.job_env, **recipe.plan.env}
        # Asking for a locale that is not installed is an error to some programs, and ASCII to others.
        return {
            name: value.replace(WORKSPACE, str(self.tree))
            for name, value in wanted.items()
            if recipe.image or not re.fullmatch(r"LANG|LC_\w+", name) or has_locale(value)
        }

    def _environ(self, recipe: BuildRecipe, home: Path) -> dict[str, str]:
        first = [self.virtualenv / "bin"] if recipe.plan.virtualenv else []
        tools = [self.downloads / "cargo/bin", self.downloads / "npm/bin"]
        path = [*first, *tools, (recipe.image.env if recipe.image else find_toolchains().environ)["PATH"]]
        return {
            "CI": "true",
            "HOME": str(home),
            "PATH": ":".join(map(str, path)),
            "CARGO_HOME": str(self.downloads / "cargo"),
            "GOMODCACHE": str(self.downloads / "go"),
            **({"VIRTUAL_ENV": str(self.virtualenv)} if recipe.plan.virtualenv else {}),
        }


def _user(recipe: BuildRecipe) -> int | None:
    """A job in a container runs as root."""
    return 0 if recipe.image else None


def _interpreter(recipe: BuildRecipe) -> list[Path]:
    return installation(recipe.python) if recipe.python else []
