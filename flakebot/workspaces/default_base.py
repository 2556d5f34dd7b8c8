"""Which commit is base when the user names none."""

import os
import shlex

from flakebot.model.gap import Gap, Requirement
from flakebot.workspaces.repository import Repository

USUAL = ("main", "master")
# These are the default only where the remote says so.
PLAUSIBLE = (*USUAL, "trunk", "develop", "development", "dev", "devel", "default")
# How CI systems name the commit that they test, and the branch that its pull request is for.
CI_TARGETS = {"GITHUB_SHA": "GITHUB_BASE_REF", "CI_COMMIT_SHA": "CI_MERGE_REQUEST_TARGET_BRANCH_NAME"}


def default_base(repository: Repository) -> str | Gap | None:
    """The merge base with the default branch, or what keeps it from being found. None before any commit.

    It is head's own commit only if that is on the default branch: anywhere else, that would excuse a fault.
    """
    if (head := repository.find("HEAD")) is None:
        return None
    listed = repository.ask("for-each-ref", "--format=%(refname) %(symref)", "refs/heads", "refs/remotes")
    refs = {name: to for name, _, to in (line.partition(" ") for line in (listed or "").splitlines())}
    remotes = repository.remotes()
    current = repository.ask("symbolic-ref", "--quiet", "--short", "HEAD")
    shallow = repository.is_shallow()
    target = next((os.environ.get(to) for sha, to in CI_TARGETS.items() if os.environ.get(sha) == head), None)

    usual = [*USUAL, *filter(None, [repository.ask("config", "init.defaultBranch")])]
    branches = [target] if target else [*_named_by_remote(repository, remotes, refs, usual), *usual]
    candidates = [f"refs/remotes/{remote}/{branch}" for remote in remotes for branch in branches]
    if not target:  # A fork's pull request may come from a branch with the same name.
        candidates += [f"refs/heads/{branch}" for branch in branches]
    known = [ref for ref in candidates if ref in refs]
    for ref in known:
        if found := repository.ask("merge-base", "HEAD", ref):
            return found
    if current and list(refs) == [f"refs/heads/{current}"] and not (remotes or shallow or target):
        return head
    return _no_base(remotes, known, branches[0], shallow)


def _named_by_remote(
    repository: Repository, remotes: list[str], refs: dict[str, str], usual: list[str]
) -> list[str]:
    """A clone of one branch calls that one the default, and so does a clone of somebody's checkout."""
    for remote in remotes[:1]:
        prefix = f"refs/remotes/{remote}/"
        named = refs.get(f"{prefix}HEAD", "").removeprefix(prefix)
        whole = "refs/heads/*" in (repository.ask("config", "--get-all", f"remote.{remote}.fetch") or "")
        rivals = any(prefix + branch in refs for branch in usual)
        ours = named == repository.ask("symbolic-ref", "--quiet", "--short", "HEAD")
        at_head = ours or repository.find(prefix + named) == repository.find("HEAD")
        if named and (not at_head or named in usual or (whole and (named in PLAUSIBLE or not rivals))):
            return [named]
    return []


def _no_base(remotes: list[str], known: list[str], branch: str, shallow: bool) -> Gap:
    if known:
        why = f"`{known[0].split('/', 2)[2]}` has no commit in common with it"
        why += " in this shallow clone" if shallow else ""
    else:
        why = "this checkout does not have the default branch, or does not say which it is"
    remedy = "Pass `--base REF`, with the branch that the change is for."
    if remotes:
        tracking = f"{remotes[0]}/{branch}"
        deepen = ["--unshallow"] if shallow else []
        fetch = shlex.join(["git", "fetch", *deepen, remotes[0], f"+{branch}:refs/remotes/{tracking}"])
        remedy = f"Run `{fetch}`, and try again. If the change is not for `{branch}`, pass `--base REF`."
    return Gap(Requirement.BASE_IS_BASE, f"There is no base to compare head with: {why}.", remedy)
