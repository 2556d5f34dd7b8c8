"""One vocabulary for what forges hold. Times are aware; repositories are named `owner/name`."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal
from urllib.parse import urlsplit

Kind = Literal["github", "gitea"]
Conclusion = Literal["success", "failure", "cancelled", "skipped", "timed_out"]
State = Literal["pending", "success", "failure", "error"]
CloseReason = Literal["completed", "not_planned", "duplicate"]
Reaction = Literal["eyes", "+1", "-1", "rocket", "confused"]

PULL_EVENTS = ("pull_request", "pull_request_target", "pull_request_review", "pull_request_review_comment")
# A merge queue starts `merge_group` runs, and also `push` runs on its own branch. Those get this name.
QUEUE_PUSH = "queue_push"
QUEUE_EVENTS = ("merge_group", QUEUE_PUSH)

# Whom a CI job's own token speaks as. No person can register these names.
JOB_LOGINS: dict[Kind, str] = {"github": "github-actions[bot]", "gitea": "gitea-actions"}

OWN_LABEL_NAME = "flakebot"

GITHUB_API_VERSION = "2022-11-28"

# GitHub's limits, in characters. They are applied on Gitea too, so that a report reads alike on both.
MAX_TITLE = 256
MAX_BODY = 65_536
MAX_LABEL = 50
MAX_DESCRIPTION = 140


def is_githubs_own(url: str) -> bool:
    """Any other GitHub is an Enterprise Server."""
    host = urlsplit(url).hostname or ""
    return host == "github.com" or host.endswith(".ghe.com")


@dataclass(frozen=True)
class RepoInfo:
    name: str
    url: str
    default_branch: str
    private: bool
    can_write: bool | None
    """Whether the bot may push. None for a GitHub App, whose rights are listed in `Identity.rights`."""
    can_admin: bool


@dataclass(frozen=True)
class Identity:
    login: str
    is_app: bool = False
    rights: dict[str, str] = field(default_factory=dict)
    """An App's permissions, as in `{"issues": "write"}`."""
    events: tuple[str, ...] = ()
    """The events that an App's own webhook subscribes to."""
    in_job: bool = False
    """Whether flakebot runs in a CI job, which cannot know the account of a server that works beside it."""


@dataclass(frozen=True)
class GitAccess:
    """Pass the header as `http.extraHeader` through GIT_CONFIG_* variables, so that it reaches no file."""

    url: str
    header: str = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    """Every spelling of the credential, for masking."""


@dataclass(frozen=True)
class Run:
    """A workflow run as of its latest attempt. `(id, attempt)` names one execution."""

    id: int
    attempt: int
    workflow: str
    """The workflow's file name, such as `ci.yml`."""
    title: str
    event: str
    """`push`, `pull_request` (for every run on a pull request's code), `schedule`, `workflow_dispatch`..."""
    sha: str
    """The commit that statuses belong to. What CI checked out may differ: see `Repo.tested`."""
    branch: str | None
    """None for a pull request's run, so that a fork's `main` is never taken for ours."""
    pull: int | None
    """In a merge queue, the last pull request of the group. `sha` is then the group's commit."""
    from_fork: bool
    conclusion: Conclusion | None
    """None until the run ends."""
    started_at: datetime | None
    ended_at: datetime | None
    url: str


@dataclass(frozen=True)
class Job:
    id: int
    name: str
    attempt: int
    conclusion: Conclusion | None
    started_at: datetime | None
    ended_at: datetime | None
    url: str


@dataclass(frozen=True)
class Artifact:
    """No forge says which job or attempt uploaded an artifact. Compare `uploaded_at` with the jobs' times."""

    id: int
    name: str
    size: int
    uploaded_at: datetime


@dataclass(frozen=True)
class Tested:
    """The tree that CI ran, and that tree without the change. Both can be fetched by SHA."""

    head: str
    base: str | None
    """None when there is nothing to compare with, as for a push with no green run before it."""
    merge_with_base: bool = False
    """CI ran a merge commit that is gone. Merge `base` into `head` to get the same tree."""


@dataclass(frozen=True)
class Pull:
    number: int
    title: str
    body: str
    author: str
    open: bool
    head_sha: str
    head_branch: str
    base_branch: str
    from_fork: bool
    merged_as: str | None
    """The commit that landed it on the base branch."""
    updated_at: datetime
    url: str


@dataclass(frozen=True)
class Issue:
    number: int
    title: str
    body: str
    author: str
    open: bool
    labels: tuple[str, ...]
    close_reason: CloseReason | None
    """Gitea records none, so there it is read from labels such as `wontfix` and `duplicate`."""
    created_at: datetime
    closed_at: datetime | None
    url: str


@dataclass(frozen=True)
class Comment:
    id: int
    number: int
    """The issue or pull request that it is on."""
    on_pull: bool
    author: str
    body: str
    created_at: datetime
    edited: bool
    """Anyone who can write can edit anyone's comment, so an edited one is not its author's word."""
    url: str


@dataclass(frozen=True)
class Status:
    context: str
    state: State
    description: str
    url: str | None = None


@dataclass(frozen=True)
class Annotation:
    path: str
    line: int
    level: Literal["notice", "warning", "failure"]
    title: str
    message: str


@dataclass(frozen=True)
class Check:
    name: str
    conclusion: Literal["success", "failure", "neutral"]
    title: str
    summary: str
    annotations: tuple[Annotation, ...] = ()
    url: str | None = None


@dataclass(frozen=True)
class Label:
    name: str
    color: str = "ededed"
    description: str = ""


@dataclass(frozen=True)
class Hook:
    id: int
    url: str
    active: bool
    missing_events: tuple[str, ...]
    """Events that flakebot needs and this hook does not send, by the forge's names for them."""
