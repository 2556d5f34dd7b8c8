"""A GitHub repository: its people, issues and checks, where they differ from Gitea's."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import BaseModel

from flakebot.forges import shapes, values
from flakebot.forges.errors import NotFound, Refused, Unsupported
from flakebot.forges.github_actions import GitHubActions, Pointer
from flakebot.forges.rest import Api, Query, cut, segment, segments, stamp

ANNOTATIONS_PER_REQUEST = 50
MAX_CHECK_BYTES = 65_535
MAX_CHECK_TITLE = 255
# A merge closes its issues in the background.
CLOSING_DELAY = timedelta(minutes=1)


class Ref(BaseModel):
    object: Pointer


class TreeEntry(BaseModel):
    path: str


class Tree(BaseModel):
    tree: list[TreeEntry]
    truncated: bool


class MergedPull(BaseModel):
    number: int
    merged_at: datetime | None = None


class EventSource(BaseModel):
    issue: shapes.IssueJson | None = None


class GitHubTimelineEvent(BaseModel):
    event: str = ""
    commit_id: str | None = None
    source: EventSource | None = None


class GitHubRepo(GitHubActions):
    creates_file = "PUT"
    job_login = values.JOB_LOGINS["github"]
    hook_kind = {"name": "web"}
    hook_events = ("workflow_run", "issue_comment", "issues", "pull_request", "push")

    def __init__(
        self, name: str, api: Api, me: Callable[[], values.Identity], access: Callable[[], values.GitAccess]
    ) -> None:
        super().__init__(name, api, me)
        self._access = access

    def git_access(self) -> values.GitAccess:
        return self._access()

    def tip(self, branch: str) -> str:
        return self._get(Ref, f"/git/ref/heads/{segments(branch)}").object.sha

    def file(self, path: str, ref: str) -> bytes | None:
        """Each 404 counts against the rate limit, and a listing that has not changed does not."""
        if "/" not in path:
            with suppress(Refused):
                top = self._get(Tree, f"/git/trees/{segment(ref)}")
                if not top.truncated and all(entry.path != path for entry in top.tree):
                    return None
        return super().file(path, ref)

    def create_branch(self, branch: str, commit: str) -> None:
        self._send("POST", "/git/refs", ref=f"refs/heads/{branch}", sha=commit)

    def merged_in(self, commit: str) -> int | None:
        pulls = self._list(MergedPull, f"/commits/{commit}/pulls")
        return next((pull.number for pull in pulls if pull.merged_at), None)

    def can_write(self, login: str) -> bool:
        try:
            _, reply = self._api.call("GET", f"/collaborators/{segment(login)}/permission")
        except NotFound:
            return False
        return reply["permission"] in ("write", "admin")

    def closing_commit(self, issue: values.Issue) -> str | None:
        if issue.closed_at is None:
            return None
        history = list(self._list(GitHubTimelineEvent, f"/issues/{issue.number}/timeline"))
        closings = [entry for entry in history if entry.event == "closed"]
        if closings and closings[-1].commit_id:
            return closings[-1].commit_id
        # A closing by a pull request names no commit. It is the one that cites the issue and was merged then.
        for source in (entry.source.issue for entry in reversed(history) if entry.source):
            if source and source.pull_request and (merged_at := source.pull_request.merged_at):
                ours = f"/{self._api.name}/pull/".lower() in source.html_url.lower()
                if ours and timedelta(0) <= issue.closed_at - merged_at <= CLOSING_DELAY:
                    return self.pull(source.number).merged_as
        return None

    def close_issue(self, number: int, reason: values.CloseReason = "completed") -> None:
        self._send("PATCH", f"/issues/{number}", state="closed", state_reason=reason)

    def reopen_issue(self, number: int) -> None:
        self._send("PATCH", f"/issues/{number}", state="open")

    def set_status(self, sha: str, status: values.Status) -> None:
        # GitHub refuses a description with a four-byte character, which a test's id may hold.
        plain = re.sub("[\U00010000-\U0010ffff]", "?", status.description)
        super().set_status(sha, replace(status, description=plain))

    def set_check(self, sha: str, check: values.Check) -> None:
        """A new check run hides the last of its name, whereas an update would keep the old annotations."""
        if not self._me().is_app:
            raise Unsupported("only a GitHub App can create check runs")
        notes = [_annotation(note) for note in check.annotations]
        outputs = [
            {
                "title": cut(check.title, MAX_CHECK_TITLE),
                "summary": _cut_bytes(check.summary),
                "annotations": notes[start : start + ANNOTATIONS_PER_REQUEST],
            }
            for start in range(0, len(notes) or 1, ANNOTATIONS_PER_REQUEST)
        ]
        created = self._send(
            "POST",
            "/check-runs",
            name=check.name,
            head_sha=sha,
            status="completed",
            conclusion=check.conclusion,
            details_url=check.url,
            output=outputs[0],
        )
        for output in outputs[1:]:
            self._send("PATCH", f"/check-runs/{created['id']}", output=output)

    def _since(self, since: datetime) -> str:
        """The day's start, since only a request that repeats an address can be conditional."""
        return stamp(since.astimezone(UTC).replace(hour=0, minute=0, second=0))

    def _own_filters(self, pulls: bool) -> list[Query]:
        return [{"creator": self._me().login}, {"labels": values.OWN_LABEL_NAME}]

    def _label_keys(self, labels: Sequence[shapes.LabelJson]) -> list[str]:
        return [label.name for label in labels]


def _annotation(note: values.Annotation) -> dict[str, Any]:
    return {
        "path": note.path,
        "start_line": max(note.line, 1),
        "end_line": max(note.line, 1),
        "annotation_level": note.level,
        "title": cut(note.title, MAX_CHECK_TITLE),
        "message": _cut_bytes(note.message),
    }


def _cut_bytes(text: str) -> str:
    data = text.encode(errors="replace")
    return text if len(data) <= MAX_CHECK_BYTES else data[: MAX_CHECK_BYTES - 3].decode(errors="ignore") + "…"
