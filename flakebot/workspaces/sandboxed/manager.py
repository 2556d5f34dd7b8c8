"""The bot's checkouts, and the builds that they share.

    REPOSITORY/mirror            git's objects
    REPOSITORY/modules/NAME      a submodule's mirror
    REPOSITORY/lfs               files from Git LFS
    REPOSITORY/builds/SCOPE/ID   a virtual environment, downloads, and the tree in which set-up ran
    REPOSITORY/caches/SCOPE      the installers' caches, which only set-up sees
    REPOSITORY/jobs/ID           one checkout
    REPOSITORY/locks/KEY         held while a build is made
    images/ID                    an unpacked image

All of it can be deleted while the bot is stopped.
"""

import contextlib
import dataclasses
import re
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import timedelta
from functools import partial
from pathlib import Path

from flakebot.model.errors import UserError
from flakebot.model.job_host import JobHost
from flakebot.runners.launcher import run_to_end
from flakebot.runners.protocol import Checkout
from flakebot.sandbox import Sandbox
from flakebot.sandbox.image import Image
from flakebot.sandbox.toolchains import find_python
from flakebot.settings.project import Environment
from flakebot.workspaces.folders import copy, discard, folder_name, hold, remove
from flakebot.workspaces.plan import plan_setup
from flakebot.workspaces.sandboxed.build import Build, BuildRecipe
from flakebot.workspaces.sandboxed.build_cache import BuildCache, fresh
from flakebot.workspaces.sandboxed.contents import Contents, Part, fetch_submodules
from flakebot.workspaces.sandboxed.errors import DO_WITHOUT, GIVE_PYTHON, GIVE_SETUP, SetupFailed
from flakebot.workspaces.sandboxed.images import Images, find_engine
from flakebot.workspaces.sandboxed.mirror import COMMIT_ID, Mirror
from flakebot.workspaces.sandboxed.missing import missing_from_checkout
from flakebot.workspaces.sandboxed.reuse import Depends, fingerprints
from flakebot.workspaces.sandboxed.scope import TrustScope
from flakebot.workspaces.sandboxed.services import ServedLauncher

KEPT = ("*/caches/*", "*/mirror", "*/modules/*", "*/lfs", "images/*")
FETCHES_ITSELF = re.compile(r"\bgit\b.* (clone|submodule)\b")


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
        private_submodules: Collection[str] = (),
    ) -> None:
        """`setup_env` holds the values for set-up, and `fork_safe` names those that forks get too."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder.resolve()
        self._sandbox = dataclasses.replace(sandbox, hidden=[*sandbox.hidden, self._folder])
        self._setup_env = dict(setup_env)
        self._fork_env = {name: value for name, value in setup_env.items() if name in fork_safe}
        self._setup_timeout = setup_timeout
        self._private_submodules = private_submodules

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
        host: JobHost | None = None,
        trusted: str | None = None,
    ) -> Iterator[Checkout]:
        """Fetch, set up, and afterwards remove. Raises `SetupFailed`, `UnknownCommit` or `FetchFailed`.

        `branch` is the one that git in the checkout says it is on. `trusted` is the commit that says
        where submodules may come from: the default branch's tip.
        """
        if COMMIT_ID.fullmatch(commit):
            mirror.fetch(commit)
        stop = stop or threading.Event()
        job = mirror.home / "jobs" / uuid.uuid4().hex[:12]
        with contextlib.ExitStack() as stack:
            stack.enter_context(mirror.in_use())
            files = mirror.files(commit)
            host, notes = host or JobHost(), list[str]()
            try:
                images = self._images(stack, host.images if environment.containers else [])
            except SetupFailed as error:
                if environment.setup is None:
                    raise
                # Whoever wrote the set-up may have made up for them.
                images, notes = {}, [f"The trials ran without the job's containers: {error.reason}."]
            contents = self._contents(stack, Part("", mirror, commit), trusted, environment, scope)
            recipe = self._recipe(contents, environment, scope, files, host, images.get(host.image or ""))
            prints = fingerprints(files, recipe.plan)
            builds = BuildCache(mirror, scope, recipe, prints, branch)
            build, receipt = builds.take(stack, commit, self._sandbox, self._setup_timeout, stop)

            stack.enter_context(hold(job))
            stack.callback(remove, job)
            tree, scratch, home = job / "tree", job / "scratch", job / "home"
            if receipt.fingerprints[Depends.EVERYTHING] == prints[Depends.EVERYTHING]:
                copy(build.tree, tree)
            else:
                contents.export(tree)
                build.add_made_files(receipt, tree)
            if not (tree / environment.root).resolve().is_relative_to(tree):
                raise SetupFailed(f"the root {environment.root} leads out of the repository")
            mirror.add_git(commit, tree, branch)
            copy(build.home, home)
            copy(build.scratch, scratch)
            launcher = partial(build.launcher, recipe, self._sandbox, tree, scratch, home)
            served = None
            if services := [(each, images[each.image]) for each in host.services if images]:
                served = ServedLauncher(services, self._sandbox, launcher, job / "services", stop)
                stack.callback(served.close)
            checkout = Checkout(
                tree,
                scratch,
                served or launcher(),
                notes=tuple(notes),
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
            yield dataclasses.replace(checkout, flaws=missing_from_checkout(contents, checkout))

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
            *(folder for pattern in KEPT for folder in self._folder.glob(pattern) if idle(folder)),
        ]
        trash = self._folder / "trash"
        with hold(trash, alone=True):
            count = sum(discard(folder, trash) for folder in spent)
            for lock in list(self._folder.glob("*/locks/*")):
                discard(lock, trash)
            remove(trash)
        return count

    def lacks_for_images(self) -> str | None:
        if not self._sandbox.enabled:
            return "the sandbox, which is switched off on this worker"
        return None if find_engine() else "Podman or Docker, and this worker has neither"

    def _images(self, stack: contextlib.ExitStack, names: Collection[str]) -> dict[str, Image]:
        if names and (lack := self.lacks_for_images()):
            raise SetupFailed(f"the job's images ({', '.join(names)}) need {lack}", remedy=DO_WITHOUT)
        return {
            name: Images(self._folder / "images", find_engine() or "").take(stack, name) for name in names
        }

    def _contents(
        self,
        stack: contextlib.ExitStack,
        own: Part,
        trusted: str | None,
        environment: Environment,
        scope: TrustScope,
    ) -> Contents:
        # git would refuse to clone into a folder that we had filled.
        if trusted is None or any(map(FETCHES_ITSELF.search, environment.setup or ())):
            return Contents((own,))
        private = () if scope.fork else self._private_submodules
        return Contents((own, *fetch_submodules(stack, own, trusted, private)))

    def _recipe(
        self,
        contents: Contents,
        environment: Environment,
        scope: TrustScope,
        files: Collection[str],
        host: JobHost,
        image: Image | None,
    ) -> BuildRecipe:
        mirror, commit = contents.parts[0].mirror, contents.parts[0].commit
        if environment.root != "." and not any(path.startswith(f"{environment.root}/") for path in files):
            raise SetupFailed(f"the root {environment.root} is not a folder in commit {commit[:10]}")
        has_conda = image is None and shutil.which("micromamba") is not None
        try:
            plan = plan_setup(environment, files, partial(mirror.read, commit), has_conda=has_conda)
        except UserError as error:
            raise SetupFailed(f"set-up cannot start: {error}", remedy=GIVE_SETUP) from None
        if plan.conda and not has_conda:
            raise SetupFailed("a conda environment needs micromamba, on the worker, and no `container`")
        from_host = plan.virtualenv and not plan.conda and image is None
        python = find_python(plan.python) if from_host else None
        if from_host and python is None:
            if environment.python is not None:
                reason = f"the interpreter {environment.python} is not installed on this worker"
                raise SetupFailed(reason, remedy=GIVE_PYTHON)
            python = find_python(None)  # .python-version is a developer's choice, and CI may well ignore it.
        variables = self._fork_env if scope.fork else self._setup_env
        return BuildRecipe(environment, plan, python, variables, mirror.objects, contents, host.env, image)
