"""Every write to a forge. Dry-run, masking and the cap on new issues hold because nothing else writes.

Each method may be repeated: after a 502 the write may have happened, so they look before they write.
"""

import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, ParamSpec, TypeVar

from flakebot.ci.cases import IssueCase
from flakebot.forges.errors import NotFound
from flakebot.forges.protocol import Forge
from flakebot.forges.values import MAX_BODY, Check, Issue, Label, Reaction, Status
from flakebot.render.text import clip
from flakebot.server import markers
from flakebot.settings.masking import Masker
from flakebot.store import Store

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Reply = TypeVar("Reply")

DIGEST_TITLE = "Flaky tests: digest"
OWN_LABEL = Label("flakebot", "5319e7", "Opened by flakebot")


class CapReached(Exception):
    """The repository has had all the new issues that it allows in a day."""


@dataclass(frozen=True, slots=True)
class Proposal:
    """A pull request that changes one file."""

    key: str
    """Its marker's, by which it is found again."""
    branch: str
    base: str
    start: str
    """The commit of `base` from which `content` was made."""
    path: str
    content: bytes
    title: str
    body: str


class Publisher:
    def __init__(self, forge: Forge, repo: str, store: Store, mask: Masker, *, dry_run: bool) -> None:
        self._forge = forge
        self._name = repo
        self._repo = forge.repo(repo)
        self._store = store
        self._mask = mask
        self._dry_run = dry_run

    def comment(self, number: int, key: str, body: str, *, create: bool = True) -> str | None:
        """Keep one comment for `key` on an issue or pull request, edited in place. Returns its address."""
        marker = markers.comment_marker(key)
        body = f"{clip(markers.defuse(self._mask(body)), MAX_BODY - len(marker) - 2)}\n\n{marker}"
        note, digest = f"comment:{number}:{key}", hashlib.sha256(body.encode(errors="replace")).hexdigest()
        with self._store.db.lock(self._name, "comments"):
            known = self._store.notes.get(self._name, note) or self._find_comment(number, marker)
            if known and known.get("digest") != digest:
                try:
                    self._store.notes.set(self._name, note, known | {"digest": None})
                    self._write(self._repo.edit_comment, known["id"], body)
                except NotFound:
                    known = self._forget(note)
            if not known and create and (made := self._write(self._repo.comment, number, body)):
                known = {"id": made.id, "url": made.url}
            if known and not self._dry_run:
                self._store.notes.set(self._name, note, known | {"digest": digest})
            return str(known["url"]) if known else None

    def _find_comment(self, number: int, marker: str) -> dict[str, Any]:
        me = self._forge.me().login
        # In a dry run, an issue that was never opened has the number 0.
        for comment in self._repo.comments(number) if number else ():
            if comment.author == me and marker in comment.body:
                return {"id": comment.id, "url": comment.url}
        return {}

    def _forget(self, note: str) -> dict[str, Any]:
        self._store.notes.set(self._name, note, {})
        return {}

    def react(self, comment_id: int, reaction: Reaction) -> None:
        self._write(self._repo.react, comment_id, reaction)

    def set_status(self, sha: str, status: Status) -> None:
        status = replace(status, description=self._mask(status.description))
        if status not in self._repo.statuses(sha):
            self._write(self._repo.set_status, sha, status)

    def set_check(self, sha: str, check: Check) -> None:
        """Only a GitHub App can, so for others this does nothing."""
        if self._forge.me().is_app:
            self._write(self._repo.set_check, sha, replace(self._mask.within(check), name=check.name))

    def open_issue(
        self, case: IssueCase, title: str, blocks: Mapping[str, str], labels: Sequence[Label], *, cap: int
    ) -> Issue:
        """Call it only through `Tracker`, which has looked for the issue first and holds the lock."""
        now = datetime.now(UTC)
        if self._store.cases.opened_since(self._name, now - timedelta(days=1)) >= cap:
            raise CapReached
        title, body = self._mask(title), self._body("", blocks, case)
        opened = self._write(self._repo.open_issue, title, body, (OWN_LABEL, *labels))
        return opened or Issue(0, title, body, "", True, (), None, now, None, "")

    def edit_issue(self, number: int, blocks: Mapping[str, str], case: IssueCase | None = None) -> None:
        """Replace the bot's blocks, and keep what people wrote around them."""
        old = self._repo.issue(number).body if number else ""
        new = self._body(old, blocks, case)
        if len(new) > MAX_BODY:
            log.warning("%s#%d is left as it is: an update would cut off its end", self._name, number)
        elif new != old:
            self._write(self._repo.edit_issue, number, body=new)

    def _body(self, old: str, blocks: Mapping[str, str], case: IssueCase | None) -> str:
        body = markers.splice(old, {name: self._mask(text) for name, text in blocks.items()})
        return markers.with_case(body, self._mask.within(case)) if case else body

    def relabel(self, number: int, add: Sequence[Label], remove: Sequence[str]) -> None:
        if add or remove:
            self._write(self._repo.relabel, number, add, remove)

    def assign(self, number: int, logins: Sequence[str]) -> None:
        if logins:
            self._write(self._repo.assign, number, logins)

    def propose(self, change: Proposal) -> int | None:
        """The new pull request's number. The caller has looked for its marker first, and holds a lock."""
        title = self._mask(change.title)
        try:
            self._repo.tip(change.branch)
        except NotFound:
            self._write(self._repo.create_branch, change.branch, change.start)
        if self._repo.file(change.path, change.branch) != change.content:
            self._write(self._repo.commit_file, change.branch, change.path, change.content, title)
        body = f"{markers.defuse(self._mask(change.body))}\n\n{markers.comment_marker(change.key)}"
        opened = self._write(self._repo.open_pull, change.branch, change.base, title, body)
        return opened.number if opened else None

    def close_issue(self, number: int) -> None:
        self._write(self._repo.close_issue, number)

    def reopen_issue(self, number: int) -> None:
        self._write(self._repo.reopen_issue, number)

    def digest(self, section: str, text: str, *, reopen: bool = True) -> None:
        """Replace one section of the repository's one digest issue. Empty text removes the section."""
        with self._store.db.lock(self._name, "digest"):
            issue = self._find_digest()
            if issue is None and text:
                body = self._body(markers.DIGEST, {section: text}, None)
                issue = self._write(self._repo.open_issue, DIGEST_TITLE, body, (OWN_LABEL,))
            elif issue and self._body(issue.body, {section: text}, None) != issue.body:
                dismissed = issue.close_reason in ("not_planned", "duplicate")
                if text and reopen and not issue.open and not dismissed:
                    self.reopen_issue(issue.number)
                self.edit_issue(issue.number, {section: text})
            if issue:
                self._store.notes.set(self._name, "digest", issue.number)

    def _find_digest(self) -> Issue | None:
        if number := self._store.notes.get(self._name, "digest"):
            try:
                return self._repo.issue(number)
            except NotFound:
                log.info("the digest of %s was deleted", self._name)
        return next((issue for issue in self._repo.own_issues() if markers.DIGEST in issue.body), None)

    def rerun_failed(self, run_id: int) -> None:
        """Raises `Unsupported` where the forge cannot. Store the run first: a rerun replaces its reports."""
        self._write(self._repo.rerun_failed, run_id)

    def dispatch(self, workflow: str, branch: str, inputs: Mapping[str, str]) -> None:
        self._write(self._repo.dispatch, workflow, branch, inputs)

    def _write(
        self, call: Callable[Arguments, Reply], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Reply | None:
        if not self._dry_run:
            return call(*args, **kwargs)
        said = "\n".join(map(str, (*args, *kwargs.values())))
        log.info("dry run: %s on %s: %s", call.__name__, self._name, self._mask(said))
        return None
