"""A Gitea repository: its people, issues and statuses, where they differ from GitHub's.

A webhook says whether a comment's author can push. For a comment that the poll found, Gitea has no direct
answer for a write collaborator. So where an organisation has a team that cannot push, only members of the
bot's own teams and outside collaborators can be shown to have the right.
"""

import re
from collections.abc import Sequence

from pydantic import BaseModel

from flakebot.forges import shapes, values
from flakebot.forges.errors import NotFound, Refused, RetryLater, Unsupported
from flakebot.forges.gitea_actions import GiteaActions, Server
from flakebot.forges.rest import Query, segment, segments

EDITS = 10
WRITERS = ("write", "admin", "owner")
REASON_LABELS = {
    "not_planned": values.Label("wontfix", "ffffff", "Closed with no fix"),
    "duplicate": values.Label("duplicate", "cccccc", "Tracked in another issue"),
}


class Team(BaseModel):
    id: int
    permission: str
    units_map: dict[str, str] | None = None

    def can_push(self) -> bool:
        return self.permission in ("admin", "owner") or (self.units_map or {}).get("repo.code") in WRITERS


class GiteaTimelineEvent(BaseModel):
    type: str
    ref_action: str = ""
    ref_commit_sha: str = ""
    ref_issue: shapes.IssueJson | None = None


class GiteaRepo(GiteaActions):
    creates_file = "POST"
    job_login = values.JOB_LOGINS["gitea"]
    forks_can_post = True
    hook_kind = {"type": "gitea"}
    hook_events = (
        "workflow_run",
        "issue_comment",
        "issues",
        "pull_request",
        "pull_request_comment",
        "pull_request_sync",
        "push",
    )

    def git_access(self) -> values.GitAccess:
        return self._server.git_access(self._api.name)

    def tip(self, branch: str) -> str:
        # The ref itself, since the list of branches is brought up to date only a moment after a push.
        _, refs = self._api.call("GET", f"/git/refs/heads/{segments(branch)}")
        for ref in refs if isinstance(refs, list) else [refs]:
            if ref["ref"] == f"refs/heads/{branch}":
                return str(ref["object"]["sha"])
        raise NotFound(f"{self.name} has no branch {branch}")

    def create_branch(self, branch: str, commit: str) -> None:
        self._send("POST", "/branches", new_branch_name=branch, old_ref_name=commit)

    def can_write(self, login: str) -> bool:
        """Gitea states rights only to an admin, and leaves out those from teams. In doubt, this says no."""
        assignees = {user.login.lower() for user in self._list(shapes.User, "/assignees")}
        if login.lower() not in assignees:
            return False
        # Assignees are those who can push, and also the members of any team, even one that only reads.
        try:
            teams = list(self._list(Team, "/teams"))
        except Refused as error:
            return "not owned by an organization" in str(error)
        who = segment(login)
        member = [(team, _exists(self._server, f"/teams/{team.id}/members/{who}")) for team in teams]
        if any(is_in and team.can_push() for team, is_in in member):
            return True
        if all(is_in is False or team.can_push() for team, is_in in member):
            return True
        try:
            return self._api.call("GET", f"/collaborators/{who}/permission")[1]["permission"] in WRITERS
        except Refused:
            owner = self._api.name.partition("/")[0]
            return _exists(self._server, f"/orgs/{segment(owner)}/members/{who}") is False

    def merged_in(self, commit: str) -> int | None:
        try:
            return self._get(shapes.PullJson, f"/commits/{commit}/pull").number
        except NotFound:
            return None

    def closing_commit(self, issue: values.Issue) -> str | None:
        if issue.open:
            return None
        history = self._timeline(issue.number)
        reopened = max((i for i, entry in enumerate(history) if entry.type == "reopen"), default=0)
        for entry in reversed(history[reopened:]):
            if entry.ref_commit_sha and self._closes(entry.ref_commit_sha, issue.number):
                return entry.ref_commit_sha
            source = entry.ref_issue
            home = source and source.repository and source.repository.full_name.lower()
            ours = home == self._api.name.lower()
            if entry.ref_action == "closes" and ours and source and source.pull_request:
                merged = self.pull(source.number).merged_as
                if merged:
                    return merged
        return None

    def _timeline(self, number: int) -> list[GiteaTimelineEvent]:
        # Its total counts only the page in hand, so the one sign of the end is an empty page.
        history: list[GiteaTimelineEvent] = []
        page = 1
        while entries := self._api.call("GET", f"/issues/{number}/timeline", {"page": page, "limit": 50})[1]:
            history += (shapes.read(GiteaTimelineEvent, entry) for entry in entries)
            page += 1
        return history

    def _closes(self, sha: str, number: int) -> bool:
        """The timeline shows every commit that mentions the issue, on any branch."""
        try:
            _, commit = self._api.call("GET", f"/git/commits/{sha}", {"stat": "false", "files": "false"})
        except NotFound:
            return False
        says = rf"\b(close[sd]?|fix(e[sd])?|resolve[sd]?):? +(\S*#|\S+/issues/){number}\b"
        if not re.search(says, commit["commit"]["message"], re.IGNORECASE):
            return False
        _, ahead = self._api.call("GET", f"/compare/{self.tip(self.info().default_branch)}...{sha}")
        return not ahead["total_commits"]

    def edit_issue(self, number: int, *, title: str | None = None, body: str | None = None) -> None:
        """Gitea refuses an edit that overlaps another. That one has then ended, so this one can follow."""
        for left in reversed(range(EDITS)):
            try:
                super().edit_issue(number, title=title, body=body)
                return
            except Refused as refusal:
                if not left or "already changed" not in str(refusal):
                    raise

    def close_issue(self, number: int, reason: values.CloseReason = "completed") -> None:
        if reason in REASON_LABELS:
            self.relabel(number, add=[REASON_LABELS[reason]])
        self._send("PATCH", f"/issues/{number}", state="closed")

    def reopen_issue(self, number: int) -> None:
        self._send("PATCH", f"/issues/{number}", state="open")
        self.relabel(number, remove=[label.name for label in REASON_LABELS.values()])

    def set_status(self, sha: str, status: values.Status) -> None:
        try:
            super().set_status(sha, status)
        except RetryLater:
            # An unknown commit gets a 500, which would be retried for ever. This raises NotFound for it.
            self._api.call("GET", f"/git/commits/{segment(sha)}", {"stat": "false", "files": "false"})
            raise

    def set_check(self, sha: str, check: values.Check) -> None:
        raise Unsupported("Gitea has no check runs")

    def _own_filters(self, pulls: bool) -> list[Query]:
        """Gitea cannot list by the account of its jobs, nor by a name that two labels have."""
        if pulls and self._me().login != self.job_login:
            return [{"type": "pulls", "created_by": self._me().login}]
        return [{"type": "pulls" if pulls else "issues"}]

    def _label_keys(self, labels: Sequence[shapes.LabelJson]) -> list[int]:
        return [label.id for label in labels]


def _exists(server: Server, path: str) -> bool | None:
    """None when the bot may not know."""
    try:
        server.call("GET", path)
    except NotFound:
        return False
    except Refused:
        return None
    return True
