"""What a CI system's variables say about the job that is running."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, slots=True)
class CiJob:
    system: str = ""
    """`github`, `gitea`, `gitlab` or `jenkins`. Empty outside CI."""
    target: str = ""
    """The branch that the pull request is for."""
    merged: bool = False
    """Whether CI says that it tests a merge of the change into `target`."""
    base: str = ""
    """The commit without the change, where CI names it."""
    branch: str = ""
    """The branch that was pushed to, outside a pull request."""
    default_branch: str = ""
    before: str = ""
    """Where `branch` was before the push."""
    event: Mapping[str, Any] = field(default_factory=dict)
    """On GitHub and Gitea: the payload that started the run."""


def ci_job(environ: Mapping[str, str]) -> CiJob:
    def get(*names: str) -> str:
        return next(filter(None, (environ.get(name, "").strip() for name in names)), "")

    if get("GITLAB_CI", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME"):
        merged = get("CI_MERGE_REQUEST_EVENT_TYPE") in ("merged_result", "merge_train")
        return CiJob(
            "gitlab",
            get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "CI_EXTERNAL_PULL_REQUEST_TARGET_BRANCH_NAME"),
            merged,
            "" if merged else get("CI_MERGE_REQUEST_DIFF_BASE_SHA"),
            get("CI_COMMIT_BRANCH"),
            get("CI_DEFAULT_BRANCH"),
            _commit(get("CI_COMMIT_BEFORE_SHA")),
        )
    if get("JENKINS_URL", "CHANGE_TARGET"):
        target = get("CHANGE_TARGET", "ghprbTargetBranch")
        branch = "" if target else get("BRANCH_NAME") or get("GIT_BRANCH").removeprefix("origin/")
        default = branch if get("BRANCH_IS_PRIMARY") == "true" else ""
        return CiJob("jenkins", target, False, "", branch, default, get("GIT_PREVIOUS_SUCCESSFUL_COMMIT"))
    if not get("GITHUB_ACTIONS", "GITEA_ACTIONS", "GITHUB_BASE_REF", "GITHUB_EVENT_PATH"):
        return CiJob()
    event, ref, target = _event(get("GITHUB_EVENT_PATH")), get("GITHUB_REF"), get("GITHUB_BASE_REF")
    return CiJob(
        "gitea" if get("GITEA_ACTIONS") else "github",
        target,
        ref.startswith("refs/pull/") and ref.endswith("/merge"),
        _text(event, "merge_group", "base_sha"),
        ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") and not target else "",
        _text(event, "repository", "default_branch"),
        _commit(_text(event, "before")),
        event,
    )


def _event(path: str) -> Mapping[str, Any]:
    with suppress(OSError, ValueError):
        if isinstance(event := json.loads(Path(path).read_bytes()), dict):
            return event
    return {}


def _text(event: Any, *keys: str) -> str:
    for key in keys:
        event = event.get(key) if isinstance(event, dict) else None
    return event if isinstance(event, str) else ""


def _commit(sha: str) -> str:
    """A new branch was at forty zeros."""
    return sha if sha.strip("0") else ""
