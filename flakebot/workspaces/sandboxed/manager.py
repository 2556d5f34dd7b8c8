"""The bot's checkouts, and the builds that they share.

    REPOSITORY/mirror            git's objects
    REPOSITORY/builds/SCOPE/ID   a virtual environment, downloads, and the tree in which set-up ran
    REPOSITORY/caches/SCOPE      the installers' caches, which only set-up sees
    REPOSITORY/jobs/ID           one checkout
    REPOSITORY/locks/KEY         held while a build is made

All of it can be deleted while the bot is stopped.
"""

import contextlib
import dataclasses
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import timedelta
from functools import partial
from pathlib import Path

from flakebot.model.errors import UserError
from flakebot.runners.launcher import run_to_end
from flakebot.runners.protocol import Checkout
from flakebot.sandbox import Sandbox
from flakebot.sandbox.toolchains import find_python
from flakebot.settings.project import Environment
from flakebot.workspaces.folders import copy, discard, folder_name, hold, remove
from flakebot.workspaces.plan import plan_setup
from flakebot.workspaces.sandboxed.build import Build, BuildRecipe
from flakebot.workspaces.sandboxed.build_cache import BuildCache, fresh
from flakebot.workspaces.sandboxed.errors import GIVE_PYTHON, GIVE_SETUP, SetupFailed
from flakebot.workspaces.sandboxed.mirror import COMMIT_ID, Mirror
from flakebot.workspaces.sandboxed.missing import missing_from_checkout
from flakebot.workspaces.sandboxed.reuse import Depends, fingerprints
from flakebot.workspaces.sandboxed.scope import TrustScope


class Workspaces:
    """Any number of threads and processes may share one folder."""

    def __init__(
        self,
        folder: Path,
        sandbox: Sandbox,
        *,
        setup_env: Mapping[str, str] = {},
        fork_safe: Collection[str] = (),
        setup_timeout: float = 1800,
    ) -> None:
        """`setup_env` holds the values for set-up, and `fork_safe` names those that forks get too."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder.resolve()
        self._sandbox = dataclasses.replace(sandbox, hidden=[*sandbox.hidden, self._folder])
        self._setup_env = dict(setup_env)
        self._fork_env = {name: value for name, value in setup_env.items() if name in fork_safe}
        self._setup_timeout = setup_timeout

    def mirror(self, repository: str, url: str, token: Callable[[], str | None] = lambda: None) -> Mirror:
        """`token` is called for each fetch, since an App's tokens expire."""
        return Mirror(self._folder / folder_name(repository.lower()), url, token)

    @contextlib.contextmanager
    def checkout(
        self,
        mirror: Mirror,
        commit: str,
        environment: Environment,
        scope: TrustScope,
        *,
        stop: threading.Event | None = None,
        branch: str | None = None,
    ) -> Iterator[Checkout]:
        """Fetch, set up, and afterwards remove. Raises `SetupFailed`, `UnknownCommit` or `FetchFailed`.

        `branch` is the one that git in the checkout says it is on.
        """
        if COMMIT_ID.fullmatch(commit):
            mirror.fetch(commit)
        stop = stop or threading.Event()
        job = mirror.home / "jobs" / uuid.uuid4().hex[:12]
        with contextlib.ExitStack() as stack:
            stack.enter_context(mirror.in_use())
            files = mirror.files(commit)
            recipe = self._recipe(mirror, commit, environment, scope, files)
            prints = fingerprints(files, recipe.plan)
            builds = BuildCache(mirror, scope, recipe, prints, branch)
            build, receipt = builds.take(stack, commit, self._sandbox, self._setup_timeout, stop)

            stack.enter_context(hold(job))
            stack.callback(remove, job)
            tree, scratch, home = job / "tree", job / "scratch", job / "home"
            if receipt.fingerprints[Depends.EVERYTHING] == prints[Depends.EVERYTHING]:
                copy(build.tree, tree)
            else:
                mirror.export(commit, tree)
                build.add_made_files(receipt, tree)
            if not (tree / environment.root).resolve().is_relative_to(tree):
                raise SetupFailed(f"the root {environment.root} leads out of the repository")
            mirror.add_git(commit, tree, branch)
            copy(build.home, home)
            copy(build.scratch, scratch)
            checkout = Checkout(
                tree,
                scratch,
                build.launcher(recipe, self._sandbox, tree, scratch, home),
                root=environment.root,
                runner=environment.runner,
                python=str(build.virtualenv / "bin/python") if recipe.plan.virtualenv else None,
                command=environment.command,
                junit=environment.junit,
                origin=build.tree if recipe.plan.virtualenv else None,
            )
            # Until then, commands such as `git diff-index` call every file changed.
            run_to_end(
                checkout.launcher,
                ["sh", "-c", "git update-index -q --refresh"],
                cwd=tree,
                env={},
                timeout=120,
            )
            yield dataclasses.replace(checkout, flaws=missing_from_checkout(mirror, commit, files, checkout))

    def prune(self, unused_for: timedelta = timedelta(days=7)) -> int:
        """Remove what no job can use again, and caches and mirrors unused that long. Returns how many."""
        now = time.time()

        def idle(folder: Path) -> bool:
            try:
                return now - folder.stat().st_mtime >= unused_for.total_seconds()
            except FileNotFoundError:
                return False

        builds = self._folder.glob("*/builds/*/*")
        spent = [
            *self._folder.glob("*/jobs/*"),
            *(build for build in builds if idle(build) or not fresh(Build(build).receipt(), now)),
            *filter(idle, [*self._folder.glob("*/caches/*"), *self._folder.glob("*/mirror")]),
        ]
        trash = self._folder / "trash"
        with hold(trash, alone=True):
            count = sum(discard(folder, trash) for folder in spent)
            for lock in list(self._folder.glob("*/locks/*")):
                discard(lock, trash)
            remove(trash)
        return count

    def _recipe(
        self, mirror: Mirror, commit: str, environment: Environment, scope: TrustScope, files: Collection[str]
    ) -> BuildRecipe:
        if environment.root != "." and not any(path.startswith(f"{environment.root}/") for path in files):
            raise SetupFailed(f"the root {environment.root} is not a folder in commit {commit[:10]}")
        has_conda = shutil.which("micromamba") is not None
        try:
            plan = plan_setup(environment, files, partial(mirror.read, commit), has_conda=has_conda)
        except UserError as error:
            raise SetupFailed(f"set-up cannot start: {error}", remedy=GIVE_SETUP) from None
        if plan.conda and not has_conda:
            raise SetupFailed("a conda environment needs micromamba, which is not installed on this worker")
        python = find_python(plan.python) if plan.virtualenv and not plan.conda else None
        if plan.virtualenv and not plan.conda and python is None:
            if environment.python is not None:
                reason = f"the interpreter {environment.python} is not installed on this worker"
                raise SetupFailed(reason, remedy=GIVE_PYTHON)
            python = find_python(None)  # .python-version is a developer's choice, and CI may well ignore it.
        variables = self._fork_env if scope.fork else self._setup_env
        return BuildRecipe(environment, plan, python, variables, mirror.objects)
