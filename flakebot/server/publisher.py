"""Every write to a forge. Dry-run, masking and the cap on new issues hold because nothing else writes.

Each method may be repeated: after a 502 the write may have happened, so they look before they write.
"""

import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, ParamSpec, TypeVar

from flakebot.ci import sections
from flakebot.ci.cases import IssueCase
from flakebot.ci.sections import Section
from flakebot.forges.errors import NotFound
from flakebot.forges.protocol import Forge
from flakebot.forges.rest import cut
from flakebot.forges.values import MAX_BODY, OWN_LABEL_NAME, Check, Comment, Issue, Label, Reaction, Status
from flakebot.render.text import clip
from flakebot.server import markers
from flakebot.settings.masking import Masker
from flakebot.store import Store

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Reply = TypeVar("Reply")

DIGEST_TITLE = "Flaky tests: digest"
OWN_LABEL = Label(OWN_LABEL_NAME, "5319e7", "Opened by flakebot")


class CapReached(Exception):
    """The repository has had all the new issues that it allows in a day."""


@dataclass(frozen=True, slots=True)
class Proposal:
    """A pull request that changes some files."""

    key: str
    """Its marker's, by which it is found again."""
    branch: str
    base: str
    start: str
    """The commit of `base` from which `files` were made."""
    files: Mapping[str, bytes]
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

    def comment(
        self,
        number: int,
        key: str,
        body: str,
        *,
        create: bool = True,
        keep: Callable[[Section], bool] | None = None,
    ) -> str | None:
        """Keep one comment for `key` on an issue or pull request, edited in place. Returns its address.

        `keep` picks the sections that stay, of those that CI jobs wrote into it.
        """
        marker = markers.comment_marker(key)
        room = MAX_BODY - len(marker) - 2
        body, found = (
            clip(markers.defuse(self._mask(body)), room),
            self.own_comments(number, key) if keep else [],
        )
        theirs = [each for comment in found[:1] for each in sections.split(comment.body)[1]]
        if kept := list(filter(keep, theirs)):
            body = sections.join(body if create else "", kept, room)
        body = f"{body}\n\n{marker}"
        note, digest = f"comment:{number}:{key}", hashlib.sha256(body.encode(errors="replace")).hexdigest()
        with self._store.db.lock(self._name, "comments"):
            known = self._store.notes.get(self._name, note) or self._find_comment(number, key)
            if known and (known.get("digest") != digest or theirs != kept):
                try:
                    self._store.notes.set(self._name, note, known | {"digest": None})
                    self._write(self._repo.edit_comment, known["id"], body)
                except NotFound:
                    known = self._forget(note)
            if not known and create and (made := self._write(self._repo.comment, number, body)):
                known = self._first_of(made, key)
            if known and not self._dry_run:
                self._store.notes.set(self._name, note, known | {"digest": digest})
            return str(known["url"]) if known else None

    def amend(self, number: int, key: str, revised: Callable[[str], str]) -> None:
        """Change the comment for `key`, if the store knows of one. The next `comment` replaces it whole."""
        note = f"comment:{number}:{key}"
        with self._store.db.lock(self._name, "comments"):
            known = self._store.notes.get(self._name, note)
            for old in self.own_comments(number, key)[:1] if known else ():
                if (body := revised(old.body)) != old.body and len(body) <= MAX_BODY:
                    self._store.notes.set(self._name, note, known | {"digest": None})
                    with suppress(NotFound):
                        self._write(self._repo.edit_comment, old.id, body)

    def _first_of(self, made: Comment, key: str) -> dict[str, Any]:
        """CI jobs share no lock, so another may have said the same a moment ago."""
        first = self._find_comment(made.number, key) if self._forge.me().in_job else {}
        if first and first["id"] < made.id:
            self._write(self._repo.delete_comment, made.id)
            return first
        return {"id": made.id, "url": made.url}

    def _find_comment(self, number: int, key: str) -> dict[str, Any]:
        return next(({"id": each.id, "url": each.url} for each in self.own_comments(number, key)), {})

    def own_comments(self, number: int, key: str) -> list[Comment]:
        """Oldest first. There is more than one only where parallel jobs began at once."""
        marker, in_job = markers.comment_marker(key), self._forge.me().in_job
        # In a dry run, an issue that was never opened has the number 0.
        marked = (each for each in (self._repo.comments(number) if number else ()) if marker in each.body)
        return [
            each
            for each in sorted(marked, key=lambda each: each.id)
            # A reply that quotes the comment has the marker too, but not as its last line.
            if self._repo.is_own(each.author, vouched=in_job and each.body.strip().endswith(f"\n\n{marker}"))
        ]

    def share_comment(
        self, number: int, key: str, found: Sequence[Comment], rest: str, parts: Sequence[Section]
    ) -> bool:
        """Make the first of `found` say this, and remove the others. False if all was so already."""
        marker = markers.comment_marker(key)
        text = sections.join(markers.defuse(rest), parts, MAX_BODY - len(marker) - 2)
        body = cut(f"{self._mask(text)}\n\n{marker}", MAX_BODY)
        stale = not found or found[0].body.replace("\r\n", "\n") != body.replace("\r\n", "\n")
        if not found:
            self._write(self._repo.comment, number, body)
        elif stale:
            self._write(self._repo.edit_comment, found[0].id, body)
        extra = [each for each in found[1:] if self._repo.is_own(each.author)]
        for each in extra:
            with suppress(NotFound):
                self._write(self._repo.delete_comment, each.id)
        return stale or bool(extra)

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
        self._revise(number, lambda old: self._body(old, blocks, case))

    def _revise(self, number: int, revised: Callable[[str], str]) -> None:
        old = self._repo.issue(number).body if number else ""
        new = revised(old)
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
        for path, content in change.files.items():
            if self._repo.file(path, change.branch) != content:
                self._write(self._repo.commit_file, change.branch, path, content, title)
        body = f"{markers.defuse(self._mask(change.body))}\n\n{markers.comment_marker(change.key)}"
        opened = self._write(self._repo.open_pull, change.branch, change.base, title, body)
        return opened.number if opened else None

    def close_issue(self, number: int) -> None:
        self._write(self._repo.close_issue, number)

    def close_duplicate(self, issue: Issue, first: int) -> None:
        """Its marker stays, so that a job which cannot see the first issue files no third."""
        self.edit_issue(
            issue.number, {"report": f"Duplicate of #{first}, where this is tracked.", "history": ""}
        )
        self._write(self._repo.close_issue, issue.number, "duplicate")

    def reopen_issue(self, number: int) -> None:
        self._write(self._repo.reopen_issue, number)

    def digest(
        self, section: str, text: str, *, reopen: bool = True, waiting: Sequence[IssueCase] | None = None
    ) -> None:
        """Replace one section of the repository's one digest issue. Empty text removes the section."""

        def revised(old: str) -> str:
            body = self._body(old, {section: text}, None)
            return body if waiting is None else markers.with_waiting(body, self._mask.within(tuple(waiting)))

        with self._store.db.lock(self._name, "digest"):
            issue = self._find_digest()
            if issue is None and text:
                issue = self._write(
                    self._repo.open_issue, DIGEST_TITLE, revised(markers.DIGEST), (OWN_LABEL,)
                )
                first = self._find_digest() if self._forge.me().in_job else None
                if issue and first and first.number < issue.number:
                    self.close_duplicate(issue, first.number)
                    issue = first
            if issue and revised(issue.body) != issue.body:
                dismissed = issue.close_reason in ("not_planned", "duplicate")
                if text and reopen and not issue.open and not dismissed:
                    self.reopen_issue(issue.number)
                self._revise(issue.number, revised)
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
