"""Finding a finished build that a scope may use, or making one. This is where the trust rules hold."""

import dataclasses
import threading
import time
import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import timedelta

from flakebot.sandbox import Sandbox
from flakebot.workspaces.folders import digest, hold, remove, snapshot
from flakebot.workspaces.sandboxed.build import Build, BuildRecipe, Receipt
from flakebot.workspaces.sandboxed.mirror import Mirror
from flakebot.workspaces.sandboxed.reuse import Depends, depends, effects_of
from flakebot.workspaces.sandboxed.scope import DEFAULT_BRANCH, TrustScope

FRESH_FOR = timedelta(days=1)
"""CI installs the newest release of whatever is not pinned, so a build must not lag far behind."""


def fresh(receipt: Receipt | None, now: float) -> bool:
    return receipt is not None and now - receipt.finished < FRESH_FOR.total_seconds()


class BuildCache:
    """The builds that would do for one commit."""

    def __init__(
        self,
        mirror: Mirror,
        scope: TrustScope,
        recipe: BuildRecipe,
        prints: Mapping[Depends, str],
        branch: str | None,
    ) -> None:
        self._mirror = mirror
        self._scope = scope
        self._branch = branch
        self._recipe = recipe
        self._prints = dict(prints)
        where = recipe.environment
        # The variables count, so a fork never gets a build that may hold what it is not to see.
        given = [where.root, where.env, recipe.job_env, recipe.variables]
        submodules = [(part.path, part.commit) for part in recipe.contents.parts[1:]]
        system = [str(recipe.python), recipe.image and recipe.image.id]
        self._key = digest([dataclasses.asdict(recipe.plan), given, submodules, system])

    def take(
        self, stack: ExitStack, commit: str, sandbox: Sandbox, timeout: float, stop: threading.Event
    ) -> tuple[Build, Receipt]:
        """The build is held for as long as `stack`. Jobs that need the same one wait for the first."""
        if found := self._find(stack):
            return found
        home, scope = self._mirror.home, self._scope.folder
        with hold(home / "locks" / digest([scope, self._key, self._prints[Depends.MANIFESTS]]), alone=True):
            if found := self._find(stack):
                return found
            build = Build(home / "builds" / scope / uuid.uuid4().hex[:12])
            stack.enter_context(hold(build.folder))
            try:
                return build, self._make(build, commit, sandbox, timeout, stop)
            except BaseException:
                remove(build.folder)
                raise

    def _find(self, stack: ExitStack) -> tuple[Build, Receipt] | None:
        for scope in dict.fromkeys([DEFAULT_BRANCH, self._scope]):
            for build in map(Build, (self._mirror.home / "builds" / scope.folder).glob("*")):
                if (receipt := build.receipt()) and self._fits(receipt):
                    stack.enter_context(hold(build.folder))
                    if build.receipt():  # Unless it was pruned just now.
                        return build, receipt
        return None

    def _fits(self, receipt: Receipt) -> bool:
        same_files = receipt.fingerprints[receipt.depends] == self._prints[receipt.depends]
        return same_files and receipt.recipe == self._key and fresh(receipt, time.time())

    def _make(
        self, build: Build, commit: str, sandbox: Sandbox, timeout: float, stop: threading.Event
    ) -> Receipt:
        plan = self._recipe.plan
        self._recipe.contents.export(build.tree)
        self._mirror.add_git(commit, build.tree, self._branch)
        before = snapshot(build.tree)
        cache = self._mirror.home / "caches" / self._scope.folder
        with hold(cache):
            build.run_setup(self._recipe, sandbox, cache, timeout, stop)
        effects = effects_of(before, build.tree, build.virtualenv)
        receipt = Receipt(
            recipe=self._key,
            fingerprints=self._prints,
            depends=depends(plan, effects),
            made=effects.made,
            finished=time.time(),
        )
        build.finish(receipt)
        return receipt
