"""The part of a repository's API that is the same on both forges."""

import base64
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar, Protocol
from urllib.parse import quote

from flakebot.forges import shapes, transfer, values
from flakebot.forges.errors import NotFound, Refused, TooLarge
from flakebot.forges.renames import Renames
from flakebot.forges.shapes import Shape, read, whole_second
from flakebot.forges.values import MAX_BODY, MAX_DESCRIPTION, MAX_LABEL, MAX_TITLE, OWN_LABEL_NAME

MAX_FILE = 1_000_000
MAX_LABEL_DESCRIPTION = 100

Query = Mapping[str, str | int]
Reply = tuple[Mapping[str, str], Any]
"""Its headers and its JSON."""


class Api(Protocol):
    """Requests below `/repos/owner/name`. Failures are raised as `ForgeError`."""

    page_size: Query

    @property
    def name(self) -> str:
        """The repository's present name."""

    def rename(self, name: str) -> None: ...

    def call(
        self, method: str, path: str, query: Query | None = None, body: Mapping[str, Any] | None = None
    ) -> Reply: ...

    def download(self, path: str) -> AbstractContextManager[Iterator[bytes]]: ...


class RenamableApi:
    """The part of an `Api` that follows its repository to a new name."""

    def __init__(self, renames: Renames, repo: str) -> None:
        self._renames = renames
        self._repo = repo

    @property
    def name(self) -> str:
        return self._renames.current(self._repo)

    def rename(self, name: str) -> None:
        self._renames.learn(self._repo, name)

    @property
    def _root(self) -> str:
        return f"/repos/{segments(self.name)}"


def cut(text: str, limit: int) -> str:
    # Half a surrogate pair, which a file name or a test's output may hold, has no form in UTF-8.
    text = text.encode(errors="replace").decode()
    return text if len(text) <= limit else text[: limit - 1] + "…"


def segment(text: str) -> str:
    """Text as one step of a path. Dots are escaped too, since clients would resolve `..`."""
    return quote(text, safe="").replace(".", "%2E") if text in (".", "..") else quote(text, safe="")


def segments(path: str) -> str:
    return "/".join(map(segment, path.split("/")))


def stamp(at: datetime) -> str:
    return at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def git_access(url: str, user: str, token: str) -> values.GitAccess:
    basic = base64.b64encode(f"{user}:{token}".encode()).decode()
    return values.GitAccess(url, f"Authorization: Basic {basic}", (token, basic))


def who_am_i(ask: Callable[[], Any], kind: values.Kind, *, in_job: bool) -> values.Identity:
    """A job's own token may not ask who it is."""
    try:
        return values.Identity(read(shapes.User, ask()).login, in_job=in_job)
    except Refused:
        if not in_job:
            raise
        return values.Identity(values.JOB_LOGINS[kind], in_job=True)


class RestRepo(ABC):
    creates_file: ClassVar[str]
    """The HTTP method that adds a file."""
    job_login: ClassVar[str]
    forks_can_post: ClassVar[bool] = False
    """Whether a fork's job can open an issue under `job_login`. It cannot give it a label."""
    hook_kind: ClassVar[dict[str, str]]
    hook_events: ClassVar[tuple[str, ...]]

    def __init__(self, name: str, api: Api, me: Callable[[], values.Identity]) -> None:
        self.name = name
        self._api = api
        self._me = me
        self._writers: dict[str, bool] = {}

    @abstractmethod
    def can_write(self, login: str) -> bool: ...

    @abstractmethod
    def _own_filters(self, pulls: bool) -> Sequence[Query]:
        """Lists that together hold all of the bot's issues, or all of its pull requests."""

    @abstractmethod
    def _label_keys(self, labels: Sequence[shapes.LabelJson]) -> Sequence[str | int]:
        """What this forge calls these labels in a request."""

    def _since(self, since: datetime) -> str:
        """What to ask a list for. It may give more, so the caller filters."""
        return stamp(since)

    def _get(self, shape: type[Shape], path: str, **query: str | int) -> Shape:
        return read(shape, self._api.call("GET", path, query)[1])

    def _send(self, method: str, path: str, **body: Any) -> Any:
        given = {key: value for key, value in body.items() if value is not None}
        return self._api.call(method, path, body=given or None)[1]

    def _list(self, shape: type[Shape], path: str, key: str = "", /, **query: str | int) -> Iterator[Shape]:
        """Gitea gives some lists only a total, and no link to the next page."""
        seen = 0
        for page in itertools.count(1):
            headers, reply = self._api.call("GET", path, {**query, **self._api.page_size, "page": page})
            items = (reply.get(key) if key else reply) or []
            yield from (read(shape, item) for item in items)
            seen += len(items)
            total = int(reply.get("total_count", 0) if key else headers.get("x-total-count", 0))
            if not items or not ('rel="next"' in headers.get("link", "") or seen < total):
                return

    def info(self) -> values.RepoInfo:
        repo = self._get(shapes.FullRepository, "")
        self._api.rename(repo.full_name)
        rights = repo.permissions or shapes.Rights()
        can_write = None if self._me().is_app else rights.push
        return values.RepoInfo(
            repo.full_name, repo.html_url, repo.default_branch, repo.private, can_write, rights.admin
        )

    def file(self, path: str, ref: str) -> bytes | None:
        try:
            _, entry = self._api.call("GET", f"/contents/{segments(path)}", {"ref": ref})
        except NotFound:
            return None
        if not isinstance(entry, dict) or entry["type"] != "file":
            return None
        if entry["size"] > MAX_FILE:
            raise TooLarge(f"{path} in {self.name} is larger than the limit of {MAX_FILE:,} bytes")
        return base64.b64decode(entry["content"] or "")

    def pull(self, number: int) -> values.Pull:
        return self._get(shapes.PullJson, f"/pulls/{number}").value()

    def open_pulls(self) -> list[values.Pull]:
        return [pull.value() for pull in self._list(shapes.PullJson, "/pulls", state="open")]

    def artifacts(self, run: values.Run) -> list[values.Artifact]:
        listed = self._list(shapes.ArtifactJson, f"/actions/runs/{run.id}/artifacts", "artifacts")
        newest = {a.name: a for a in sorted(listed, key=lambda a: (a.updated_at, a.id)) if not a.expired}
        return [values.Artifact(a.id, a.name, a.size_in_bytes, a.updated_at) for a in newest.values()]

    def save_log(self, job: values.Job, to: Path, limit: int) -> None:
        with self._api.download(f"/actions/jobs/{job.id}/logs") as chunks:
            transfer.save_end(chunks, to, limit)

    def save_artifact(self, artifact: values.Artifact, to: Path, limit: int) -> None:
        with self._api.download(f"/actions/artifacts/{artifact.id}/zip") as chunks:
            transfer.save(transfer.at_most(chunks, limit, f"the artifact {artifact.name!r}"), to)

    def issue(self, number: int) -> values.Issue:
        return self._get(shapes.IssueJson, f"/issues/{number}").value()

    def is_own(self, login: str, *, vouched: bool = False) -> bool:
        if login in (self._me().login, self.job_login):
            return True
        if vouched and login not in self._writers:
            try:
                self._writers[login] = login.endswith("[bot]") or self.can_write(login)
            except Refused:
                return False
        return vouched and self._writers[login]

    def own_issues(self, since: datetime | None = None) -> list[values.Issue]:
        return self._own(since, pulls=False)

    def own_pulls(self) -> list[values.Issue]:
        return self._own(None, pulls=True)

    def _own(self, since: datetime | None, *, pulls: bool) -> list[values.Issue]:
        query = {"state": "all", **({"since": self._since(since)} if since else {})}
        lists = (self._list(shapes.IssueJson, "/issues", **query, **by) for by in self._own_filters(pulls))
        found = {
            each.number: each.value()
            for each in itertools.chain(*lists)
            if bool(each.pull_request) is pulls
            if not (since and each.updated_at and each.updated_at < whole_second(since))
        }
        return [
            issue
            for _, issue in sorted(found.items())
            if (self.is_own(issue.author) if pulls else self._believes(issue))
        ]

    def _believes(self, issue: values.Issue) -> bool:
        labelled = OWN_LABEL_NAME in issue.labels
        if self.forks_can_post and issue.author == self.job_login and not labelled:
            return False
        return self.is_own(issue.author, vouched=labelled and "<!-- flakebot:" in issue.body)

    def comments(self, number: int) -> list[values.Comment]:
        return [comment.value() for comment in self._list(shapes.CommentJson, f"/issues/{number}/comments")]

    def recent_comments(self, since: datetime) -> list[values.Comment]:
        listed = self._list(shapes.CommentJson, "/issues/comments", since=self._since(since))
        new = {comment.id: comment.value() for comment in listed if comment.created_at >= whole_second(since)}
        return [comment for _, comment in sorted(new.items())]

    def hooks(self) -> list[values.Hook]:
        return [hook.value(self.hook_events) for hook in self._list(shapes.HookJson, "/hooks")]

    def open_issue(self, title: str, body: str, labels: Sequence[values.Label] = ()) -> values.Issue:
        keys = self._label_keys(self._labels(labels))
        reply = self._send(
            "POST", "/issues", title=cut(title, MAX_TITLE), body=cut(body, MAX_BODY), labels=keys
        )
        return read(shapes.IssueJson, reply).value()

    def edit_issue(self, number: int, *, title: str | None = None, body: str | None = None) -> None:
        if title is not None or body is not None:
            title, body = title and cut(title, MAX_TITLE), body and cut(body, MAX_BODY)
            self._send("PATCH", f"/issues/{number}", title=title, body=body)

    def relabel(self, number: int, add: Sequence[values.Label] = (), remove: Sequence[str] = ()) -> None:
        if add:
            self._send("POST", f"/issues/{number}/labels", labels=self._label_keys(self._labels(add)))
        if remove:
            unwanted = {cut(name, MAX_LABEL).lower() for name in remove}
            worn = self._get(shapes.IssueJson, f"/issues/{number}").labels or []
            for key in self._label_keys([label for label in worn if label.name.lower() in unwanted]):
                self._send("DELETE", f"/issues/{number}/labels/{segment(str(key))}")

    def assign(self, number: int, logins: Sequence[str]) -> None:
        self._send("PATCH", f"/issues/{number}", assignees=list(logins))

    def commit_file(self, branch: str, path: str, content: bytes, message: str) -> None:
        address, text = f"/contents/{segments(path)}", base64.b64encode(content).decode()
        try:
            method, replaced = "PUT", self._api.call("GET", address, {"ref": branch})[1]["sha"]
        except NotFound:
            method, replaced = self.creates_file, None
        self._send(
            method, address, branch=branch, content=text, message=cut(message, MAX_TITLE), sha=replaced
        )

    def open_pull(self, branch: str, base: str, title: str, body: str) -> values.Pull:
        title, body = cut(title, MAX_TITLE), cut(body, MAX_BODY)
        reply = self._send("POST", "/pulls", head=branch, base=base, title=title, body=body)
        return read(shapes.PullJson, reply).value()

    def create_labels(self, labels: Sequence[values.Label]) -> None:
        self._labels(labels)

    def _labels(self, wanted: Sequence[values.Label]) -> list[shapes.LabelJson]:
        """Looks first, since Gitea would create a second label of the same name."""
        known = self._oldest_labels() if wanted else {}
        found = {}
        for label in wanted:
            name = cut(label.name, MAX_LABEL)
            if name.lower() not in known:
                known = self._create_label(name, label)
            found[name.lower()] = known[name.lower()]
        return list(found.values())

    def _oldest_labels(self) -> dict[str, shapes.LabelJson]:
        listed = sorted(self._list(shapes.LabelJson, "/labels"), key=lambda label: -label.id)
        return {label.name.lower(): label for label in listed}

    def _create_label(self, name: str, label: values.Label) -> dict[str, shapes.LabelJson]:
        """Returns all labels. If a parallel job was quicker, GitHub refuses and Gitea makes a second one."""
        about = cut(label.description, MAX_LABEL_DESCRIPTION)
        try:
            reply = self._send("POST", "/labels", name=name, color=label.color.lstrip("#"), description=about)
        except Refused:
            if name.lower() not in (known := self._oldest_labels()):
                raise
            return known
        made = read(shapes.LabelJson, reply)
        known = {name.lower(): made} | self._oldest_labels()
        if known[name.lower()].id != made.id:
            self._send("DELETE", f"/labels/{made.id}")
        return known

    def comment(self, number: int, body: str) -> values.Comment:
        reply = self._send("POST", f"/issues/{number}/comments", body=cut(body, MAX_BODY))
        return read(shapes.CommentJson, reply).value()

    def edit_comment(self, comment_id: int, body: str) -> None:
        self._send("PATCH", f"/issues/comments/{comment_id}", body=cut(body, MAX_BODY))

    def delete_comment(self, comment_id: int) -> None:
        self._send("DELETE", f"/issues/comments/{comment_id}")

    def react(self, comment_id: int, reaction: values.Reaction) -> None:
        self._send("POST", f"/issues/comments/{comment_id}/reactions", content=reaction)

    def statuses(self, sha: str) -> list[values.Status]:
        latest: dict[str, shapes.StatusJson] = {}
        for status in sorted(
            self._list(shapes.StatusJson, f"/commits/{segment(sha)}/statuses"), key=lambda s: s.id
        ):
            latest[status.context] = status
        return [status.value() for status in latest.values()]

    def set_status(self, sha: str, status: values.Status) -> None:
        self._send(
            "POST",
            f"/statuses/{segment(sha)}",
            context=status.context,
            state=status.state,
            description=cut(status.description, MAX_DESCRIPTION),
            target_url=status.url,
        )

    def dispatch(self, workflow: str, branch: str, inputs: Mapping[str, str]) -> None:
        self._send(
            "POST", f"/actions/workflows/{segment(workflow)}/dispatches", ref=branch, inputs=dict(inputs)
        )

    def create_hook(self, url: str, secret: str) -> values.Hook:
        config = {"url": url, "content_type": "json", "secret": secret}
        reply = self._send(
            "POST", "/hooks", **self.hook_kind, active=True, events=self.hook_events, config=config
        )
        return read(shapes.HookJson, reply).value(self.hook_events)
