"""The JSON that both forges send, in replies and in webhooks, reduced to the fields that flakebot reads."""

import re
from datetime import datetime
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, AliasChoices, AwareDatetime, BaseModel, Field, ValidationError

from flakebot.forges import values
from flakebot.forges.errors import Refused

Shape = TypeVar("Shape", bound=BaseModel)

Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]
Id = Annotated[int, Field(ge=0, lt=2**63)]
# Gitea writes a time that is not set as the year 1 or 1970.
Moment = Annotated[AwareDatetime | None, AfterValidator(lambda at: at if at and at.year > 1970 else None)]

CONCLUSIONS: dict[str, values.Conclusion] = {
    "success": "success",
    "failure": "failure",
    "startup_failure": "failure",
    "timed_out": "timed_out",
    "cancelled": "cancelled",
    "stale": "cancelled",
}

REASON_LABELS: dict[values.CloseReason, re.Pattern[str]] = {
    "duplicate": re.compile(r"\bduplicate$", re.IGNORECASE),
    "not_planned": re.compile(r"\b(won'?t[ -]?fix|not[ _-]planned|invalid)$", re.IGNORECASE),
}


def read(shape: type[Shape], reply: Any) -> Shape:
    try:
        return shape.model_validate(reply)
    except ValidationError as error:
        wanted = re.sub("^GitHub|^Gitea|Json$", "", shape.__name__).lower()
        raise Refused(f"the forge's reply is no {wanted}: {first_fault(error)}") from None


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc'])) or 'body'}: {fault['msg']}"


def conclusion(status: str | None, word: str | None) -> values.Conclusion | None:
    # GitHub calls a run that waits for a maintainer's approval "completed", though nothing has run.
    if status != "completed" or word == "action_required":
        return None
    return CONCLUSIONS.get(word or "", "skipped")


class User(BaseModel):
    login: str


def _login(user: User | None) -> str:
    return user.login if user else "ghost"


class Rights(BaseModel):
    admin: bool = False
    push: bool = False


class RepositoryJson(BaseModel):
    full_name: str
    permissions: Rights | None = None


class FullRepository(RepositoryJson):
    html_url: str
    default_branch: str
    private: bool


class LabelJson(BaseModel):
    id: int
    name: str


class BranchJson(BaseModel):
    ref: str
    sha: Sha
    label: str | None = None
    repo: RepositoryJson | None = None


class PullJson(BaseModel):
    number: Id
    title: str
    body: str | None = None
    user: User | None = None
    state: str
    head: BranchJson
    base: BranchJson
    merge_base: str | None = None
    merge_commit_sha: str | None = None
    merged_at: Moment = None
    updated_at: AwareDatetime
    html_url: str

    def value(self) -> values.Pull:
        ours = self.head.repo and self.base.repo and self.head.repo.full_name == self.base.repo.full_name
        # On Gitea any reader can open a pull request by pushing to refs/for/BRANCH. It has no label.
        from_fork = not ours or self.head.label == ""
        return values.Pull(
            number=self.number,
            title=self.title,
            body=self.body or "",
            author=_login(self.user),
            open=self.state == "open",
            head_sha=self.head.sha,
            head_branch=self.head.ref,
            base_branch=self.base.ref,
            from_fork=from_fork,
            merged_as=self.merge_commit_sha if self.merged_at else None,
            updated_at=self.updated_at,
            url=self.html_url,
        )


class PullLink(BaseModel):
    merged_at: Moment = None


class IssueJson(BaseModel):
    number: Id
    title: str
    body: str | None = None
    user: User | None = None
    state: str
    state_reason: str | None = None
    labels: list[LabelJson] | None = None
    pull_request: PullLink | None = None
    repository: RepositoryJson | None = None
    created_at: AwareDatetime
    updated_at: Moment = None
    closed_at: Moment = None
    html_url: str

    def value(self) -> values.Issue:
        labels = tuple(label.name for label in self.labels or ())
        closed = self.state == "closed"
        return values.Issue(
            number=self.number,
            title=self.title,
            body=self.body or "",
            author=_login(self.user),
            open=not closed,
            labels=labels,
            close_reason=self._reason(labels) if closed else None,
            created_at=self.created_at,
            closed_at=self.closed_at if closed else None,
            url=self.html_url,
        )

    def _reason(self, labels: tuple[str, ...]) -> values.CloseReason:
        for reason, pattern in REASON_LABELS.items():
            if self.state_reason == reason or any(map(pattern.search, labels)):
                return reason
        return "completed"


class CommentJson(BaseModel):
    id: Id
    user: User | None = None
    body: str | None = None
    created_at: AwareDatetime
    updated_at: AwareDatetime
    html_url: str = Field(pattern=r"/[0-9]{1,18}#[^/]*$")

    def value(self) -> values.Comment:
        # Only the web address says, on both forges, what a listed comment is on.
        *_, section, number = self.html_url.rpartition("#")[0].split("/")
        return values.Comment(
            id=self.id,
            number=int(number),
            on_pull=section != "issues",
            author=_login(self.user),
            body=self.body or "",
            created_at=self.created_at,
            edited=self.updated_at > self.created_at,
            url=self.html_url,
        )


class JobJson(BaseModel):
    id: int
    name: str
    run_attempt: int = 1
    status: str
    conclusion: str | None = None
    started_at: Moment = None
    completed_at: Moment = None
    html_url: str | None = None

    def value(self) -> values.Job:
        return values.Job(
            id=self.id,
            name=self.name,
            attempt=max(self.run_attempt, 1),
            conclusion=conclusion(self.status, self.conclusion),
            started_at=self.started_at,
            ended_at=self.completed_at,
            url=self.html_url or "",
        )


class RunLink(BaseModel):
    id: int


class ArtifactJson(BaseModel):
    id: int
    name: str
    size_in_bytes: int
    expired: bool
    updated_at: AwareDatetime
    workflow_run: RunLink | None = None


class StatusJson(BaseModel):
    id: int
    context: str
    state: str = Field(validation_alias=AliasChoices("state", "status"))
    description: str | None = None
    target_url: str | None = None

    def value(self) -> values.Status:
        known: dict[str, values.State] = {"pending": "pending", "success": "success", "failure": "failure"}
        state = known.get(self.state, "error")
        return values.Status(self.context, state, self.description or "", self.target_url or None)


class HookConfig(BaseModel):
    url: str = ""


class HookJson(BaseModel):
    id: int
    active: bool
    events: list[str] | None = None
    config: HookConfig

    def value(self, needed: tuple[str, ...]) -> values.Hook:
        sent = self.events or []
        missing = () if "*" in sent else tuple(event for event in needed if event not in sent)
        return values.Hook(self.id, self.config.url, self.active, missing)


def whole_second(at: datetime) -> datetime:
    """Forges keep whole seconds, so a finer `since` would skip what happened within its own second."""
    return at.replace(microsecond=0)
