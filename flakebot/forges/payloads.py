"""The bodies of the webhook deliveries that flakebot reads."""

from dataclasses import replace
from typing import Literal

from pydantic import AliasChoices, BaseModel, Field

from flakebot.forges import shapes
from flakebot.forges.events import Commented, Event, IssueChanged, PullChanged, Pushed, RunEnded

PULL_ACTIONS: dict[str, Literal["opened", "pushed", "edited", "closed", "reopened"]] = {
    "opened": "opened",
    "synchronize": "pushed",
    "synchronized": "pushed",
    "edited": "edited",
    "closed": "closed",
    "reopened": "reopened",
}


class Delivery(BaseModel):
    def event(self) -> Event | None:
        return None


class Action(Delivery):
    action: str
    repository: shapes.RepositoryJson


class EndedRun(BaseModel):
    id: shapes.Id
    head_sha: shapes.Sha
    ended_at: shapes.Moment = Field(None, validation_alias=AliasChoices("completed_at", "updated_at"))


class RunDelivery(Action):
    workflow_run: EndedRun

    def event(self) -> Event | None:
        if self.action != "completed":
            return None
        run = self.workflow_run
        return RunEnded(self.repository.full_name, run.id, run.head_sha, run.ended_at)


class CommentSubject(BaseModel):
    number: shapes.Id
    pull_request: shapes.PullLink | None = None


class CommentDelivery(Action):
    issue: CommentSubject
    comment: shapes.CommentJson
    is_pull: bool | None = None

    def event(self) -> Event | None:
        if self.action != "created":
            return None
        on_pull = self.issue.pull_request is not None
        comment = replace(self.comment.value(), number=self.issue.number, on_pull=on_pull, edited=False)
        # Only Gitea sends `is_pull`, and only there do the repository's permissions describe the sender.
        rights = self.repository.permissions if self.is_pull is not None else None
        return Commented(self.repository.full_name, comment, rights.push if rights else None)


class PullDelivery(Action):
    pull_request: shapes.PullJson

    def event(self) -> Event | None:
        action = PULL_ACTIONS.get(self.action)
        return PullChanged(self.repository.full_name, action, self.pull_request.value()) if action else None


class IssueDelivery(Action):
    issue: CommentSubject
    sender: shapes.User

    def event(self) -> Event | None:
        for action in ("closed", "reopened"):
            if self.action == action:
                return IssueChanged(self.repository.full_name, action, self.issue.number, self.sender.login)
        return None


class PushDelivery(Delivery):
    repository: shapes.RepositoryJson
    ref: str
    before: shapes.Sha
    after: shapes.Sha

    def event(self) -> Event | None:
        deleted = not self.after.strip("0")
        if deleted or not self.ref.startswith("refs/heads/"):
            return None
        return Pushed(
            self.repository.full_name, self.ref.removeprefix("refs/heads/"), self.before, self.after
        )


BY_EVENT: dict[str, type[Delivery]] = {
    "workflow_run": RunDelivery,
    "issue_comment": CommentDelivery,
    "pull_request": PullDelivery,
    "issues": IssueDelivery,
    "push": PushDelivery,
}
