"""The commit without the change, in a checkout that may hold one commit and nothing else."""

import os
from dataclasses import dataclass

from flakebot.model.gap import Gap, Requirement
from flakebot.step.job import CiJob
from flakebot.workspaces.default_base import default_base
from flakebot.workspaces.fetching import FetchingRepository
from flakebot.workspaces.repository import Repository

# Histories are fetched this deep, until they meet.
DEPTHS = (30, 1000, 2**31 - 1)


@dataclass(frozen=True, slots=True)
class Base:
    commit: str | None
    on_default_branch: bool = False
    gap: Gap | None = None
    """Why there is no commit."""


def find_base(repository: FetchingRepository, job: CiJob, named: str | None) -> Base:
    remote = _Remote(repository)
    on_default = bool(job.branch) and job.branch == (job.default_branch or remote.default_branch())
    if named:
        return Base(remote.commit(named) or repository.commit(named), on_default)
    if not job.system and isinstance(usual := default_base(repository), str):
        on_default = usual == repository.find("HEAD") and not repository.changed_since(usual)
        if not on_default:
            return Base(usual)

    parents = _parents(repository)
    if job.base:
        wanted, found = job.base, remote.commit(job.base)
    elif job.merged and len(parents) == 2 and _tests_what_ci_merged(repository):
        wanted, found = parents[0], remote.commit(parents[0])
    elif on_default and not parents:
        return Base(repository.find("HEAD"), True)
    elif on_default:
        # A forced push may have left nothing of what was there before.
        wanted, found = parents[0], (job.before and remote.commit(job.before)) or remote.commit(parents[0])
    else:
        wanted = job.target or job.default_branch or remote.default_branch() or "the default branch"
        found = remote.merge_base(wanted)
    if found:
        return Base(found, on_default or (found == repository.find("HEAD") and not job.target))
    missing = f"There is no base to compare head with: `{wanted}` could not be fetched, or is no ancestor."
    remedy = "Let the job fetch from its repository, or check out the whole history and pass `--base REF`."
    return Base(None, on_default, Gap(Requirement.BASE_IS_BASE, missing, remedy))


def file_at(repository: Repository, commit: str | None, name: str) -> bytes:
    """Empty if there is none."""
    return repository.blob(f"{commit}:{name}") if commit else b""


def _parents(repository: Repository) -> list[str]:
    """A shallow clone hides them from every other command."""
    header = (repository.ask("cat-file", "commit", "HEAD") or "").partition("\n\n")[0]
    return [line.split()[1] for line in header.split("\n") if line.startswith("parent ")]


def _tests_what_ci_merged(repository: Repository) -> bool:
    """A job may check out the pull request's own head, which may end in a merge of its own."""
    return repository.find("HEAD") in (os.environ.get("GITHUB_SHA"), os.environ.get("CI_COMMIT_SHA"))


class _Remote:
    def __init__(self, repository: FetchingRepository) -> None:
        self._repository = repository
        self._name = next(iter(repository.remotes()), "")
        self._shallow = repository.is_shallow()

    def default_branch(self) -> str:
        words = self._list("--symref", self._name, "HEAD").split()
        return words[1].removeprefix("refs/heads/") if words[:1] == ["ref:"] else ""

    def commit(self, ref: str) -> str | None:
        """From the checkout if it is there, and else from the remote."""
        if found := self._repository.find(ref):
            return found
        if ref.startswith("HEAD"):
            self._fetch(DEPTHS[0], self._repository.find("HEAD") or "")
            return self._repository.find(ref)
        sha = self._tip(ref.removeprefix(f"{self._name}/")) or ref
        self._fetch(1, sha)
        return self._repository.find(sha)

    def merge_base(self, branch: str) -> str | None:
        repository = self._repository
        known = (repository.find(f"refs/{where}/{branch}") for where in (f"remotes/{self._name}", "heads"))
        # A fork's pull request may come from a branch with the target's name.
        tip = self._tip(branch) or next(known) or (None if self._name else next(known))
        if not tip:
            return None
        heads = [repository.find("HEAD") or "", *_parents(repository)]
        for depth in (0, *DEPTHS):
            if depth:
                self._fetch(depth, tip)
                # A merge that the job made is unknown to the remote, but its parents are known.
                if self._shallow and not self._fetch(depth, heads[0]):
                    self._fetch(depth, *heads[1:])
            if found := repository.ask("merge-base", "HEAD", tip):
                return found
        return None

    def _tip(self, name: str) -> str | None:
        listed = self._list("--", self._name, f"refs/heads/{name}", f"refs/tags/{name}")
        return next(iter(listed.split()), None)

    def _list(self, *args: str) -> str:
        return (self._name and self._repository.ask_remote("ls-remote", *args)) or ""

    def _fetch(self, depth: int, *commits: str) -> bool:
        deep = [f"--depth={depth}"] if self._shallow else []
        return bool(self._name and commits) and self._repository.fetch(*deep, "--", self._name, *commits)
