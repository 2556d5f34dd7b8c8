"""Carrying out what `lifecycle` decides, under one lock for each repository."""

import logging
import posixpath
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import ClassVar

from pydantic import Field

from flakebot.ci import lifecycle
from flakebot.ci.cases import CaseState, IssueCase
from flakebot.ci.lifecycle import IssueAction, Occurrence
from flakebot.ci.runs import surely_same
from flakebot.forges.errors import ForgeError, NotFound, TooLarge
from flakebot.forges.values import Issue
from flakebot.model.failure import Signature
from flakebot.model.trial import Tally
from flakebot.render.place import Place
from flakebot.server import markers
from flakebot.server.bisection import BisectIssue, is_cheap
from flakebot.server.context import Bot
from flakebot.server.issues import codeowners, digest, text
from flakebot.server.jobs.task import Running, Task
from flakebot.server.publisher import CapReached
from flakebot.server.quarantine import propose_removal
from flakebot.server.queue.ticket import Ticket
from flakebot.settings.project import Environment, ProjectSettings
from flakebot.workspaces.sandboxed import UnknownCommit

log = logging.getLogger(__name__)

# Issues are listed from this long before the last look, for clocks that differ.
_OVERLAP = timedelta(minutes=30)


class IssueTracker:
    """One repository's issues. Make one for each piece of work: it remembers settings and branches."""

    def __init__(self, bot: Bot, repo: str, *, lazy: bool = False) -> None:
        """`lazy` is for a database that is thrown away: what closed an issue is asked only if it matters."""
        self._lazy = lazy
        self._bot = bot
        self._repo = repo
        self._cases = bot.store.cases
        self._reader = bot.repo(repo)
        self._publisher = bot.publisher(repo)

    def case(self, key: str) -> IssueCase | None:
        found = self._cases.get(self._repo, key)
        return found and self._with_fix(found)

    def filed(self, signature: Signature) -> IssueCase | None:
        """The case that this failure would join."""
        return lifecycle.find(self._known, signature)

    def known(self, signature: Signature) -> IssueCase | None:
        """The case that is surely about this failure."""
        shared = lifecycle.family(signature)
        sure = (c for c in self._known if any(surely_same(lifecycle.family(s), shared) for s in c.signatures))
        return lifecycle.find(sure, signature)

    def record(self, occurrences: Sequence[Occurrence]) -> None:
        """Open, update or reopen the issue of each. Recording one again changes nothing."""
        if not occurrences:
            return
        with self.current():
            for occurrence in occurrences:
                self._record(occurrence)

    def sync(self) -> None:
        with self.current():
            pass

    @contextmanager
    def current(self) -> Iterator[None]:
        """Hold the lock, with the store knowing what people, or a write that seemed to fail, have done."""
        with self._bot.store.db.lock(self._repo, "issues"):
            self.look()
            yield
            digest.show_waiting(self._bot, self._repo)

    def look(self) -> None:
        """Read the issues into the store. It writes nothing to the forge."""
        now, last = datetime.now(UTC), self._bot.store.notes.time(self._repo, "issues-synced")
        issues = sorted(self._reader.own_issues(last and last - _OVERLAP), key=_number)
        for issue in issues:
            self._observe(issue)
        first_digest = next((issue for issue in issues if markers.DIGEST in issue.body), None)
        if first_digest and not last:
            digest.restore_waiting(self._bot, self._repo, markers.read_waiting(first_digest.body))
        self._bot.store.notes.set(self._repo, "issues-synced", now)

    def _observe(self, issue: Issue) -> None:
        stored = self._cases.by_number(self._repo, issue.number)
        if stored is None:
            marked = markers.read_case(issue.body)
            stored = marked and (self._cases.get(self._repo, marked.key) or marked)
            if stored is None or stored.number:
                return
        case = lifecycle.observe(stored, issue)
        if not self._lazy:
            case = self._with_fix(case, issue)
        if case != stored:
            self._cases.save(self._repo, case)

    def _with_fix(self, case: IssueCase, issue: Issue | None = None) -> IssueCase:
        if case.state is not CaseState.CLOSED or case.fix is not None or case.number is None:
            return case
        issue = issue or self._reader.issue(case.number)
        return replace(case, fix=self._reader.closing_commit(issue) or self._tip_at(case, issue.closed_at))

    def _tip_at(self, case: IssueCase, moment: datetime | None) -> str:
        """The default branch as it was then. A poll may notice a closing many pushes later."""
        mirror = self._bot.mirror(self._repo)
        commit = mirror.tip(self._branch)
        if moment and mirror.has(case.sha):
            later = {each.sha for each in mirror.commits(case.sha, commit, 1000) if each.time > moment}
            while commit in later and (parent := mirror.first_parent(commit)):
                commit = parent
        return commit

    def _record(self, occurrence: Occurrence) -> None:
        cases = self._cases.all(self._repo)
        old = lifecycle.find(cases, occurrence.failure.signature, occurrence.culprits)
        old = old or lifecycle.find_edited(cases, occurrence, self._source)
        old = old and self._with_fix(old)
        closed = old is not None and old.state in (CaseState.CLOSED, CaseState.DELETED)
        fixed = bool(old and closed and occurrence.commit and self.contains_fix(old, occurrence.commit))
        step = lifecycle.decide(old, occurrence, fixed)
        if step is IssueAction.IGNORE:
            return
        shown = lifecycle.shows(old, occurrence, step)
        case = lifecycle.absorb(old, occurrence, shown)
        place = replace(
            self.place(occurrence.commit or "", occurrence.last_green), in_ci=bool(occurrence.run)
        )
        blocks = {"report": text.report(occurrence.result, place)} if shown else {}
        self.apply(step, old, case, text.title(case), blocks | {"history": self.history(case)})
        if step is IssueAction.OPEN and self._project.issues.bisect and is_cheap(occurrence.result):
            filed = self._cases.get(self._repo, case.key)
            # A CI job's database ends with the job, and its queue with that.
            if filed and filed.number and not self._bot.forge.me().in_job:
                self._bot.queue.submit(BisectIssue(repo=self._repo, number=filed.number))

    def _source(self, case: IssueCase, commit: str) -> str:
        try:
            return (self._reader.file(self.path(case), commit) or b"").decode("utf-8-sig", "replace")
        except TooLarge:
            return ""

    def apply(
        self, step: IssueAction, old: IssueCase | None, case: IssueCase, title: str, blocks: Mapping[str, str]
    ) -> None:
        """Within `current`. The store is written last, so that a repeat after any failure does the rest."""
        try:
            if step is IssueAction.OPEN:
                cap = self._project.issues.daily_cap
                issue = self._publisher.open_issue(case, title, blocks, text.labels(case), cap=cap)
                if first := self._filed_meanwhile(case, issue):
                    self._publisher.close_duplicate(issue, first.number or 0)
                    merged = lifecycle.merge(first, case)
                    history = {"history": self.history(merged)}
                    case = self._update(IssueAction.UPDATE, first, merged, first.number or 0, history)
                else:
                    case = lifecycle.observe(case, issue)
                    self._assign(case, issue.number)
            elif old and case.number is not None:
                case = self._update(step, old, case, case.number, blocks)
        except CapReached:
            log.info("%s: the daily cap sends %s to the digest", self._repo, title)
        self._cases.save(self._repo, case)

    def _assign(self, case: IssueCase, number: int) -> None:
        """Only people who can write, since a forge refuses a team or a stranger."""
        if not (self._project.issues.assign_owners and case.tests):
            return
        people = [owner.removeprefix("@") for owner in self.owners(self.path(case)) if "/" not in owner]
        try:
            self._publisher.assign(number, list(filter(self._reader.can_write, people)))
        except ForgeError as error:
            log.warning("%s#%d cannot be assigned: %s", self._repo, number, error)

    def _filed_meanwhile(self, case: IssueCase, issue: Issue) -> IssueCase | None:
        """CI jobs share no lock. Of two that file at once, the later one sees both issues, and gives way."""
        earlier = [
            lifecycle.observe(marked, each)
            for each in self._reader.own_issues(issue.created_at - _OVERLAP)
            if each.open and each.number < issue.number and (marked := markers.read_case(each.body))
        ]
        same = (
            each
            for each in earlier
            if each.key == case.key or any(lifecycle.find([each], s, case.culprits) for s in case.signatures)
        )
        return next(same, None)

    def _update(
        self, step: IssueAction, old: IssueCase, case: IssueCase, number: int, blocks: Mapping[str, str]
    ) -> IssueCase:
        was, now = text.labels(old), text.labels(case)
        try:
            self._publisher.edit_issue(number, blocks, case)
        except NotFound:  # Whoever deletes an issue wants it even less than one who closes it.
            return replace(case, state=CaseState.DISMISSED)
        gone = [label.name for label in was if label not in now]
        self._publisher.relabel(number, [label for label in now if label not in was], gone)
        if step is not IssueAction.REOPEN:
            return case
        where = f"[Failed again]({case.runs[-1]})" if case.runs and case.runs != old.runs else "Failed again"
        said = f"**Reopened.** {where} on {case.sha}, which contains {old.fix}."
        self._publisher.comment(number, f"reopened:{old.fix}:{_stamp(old.closed_at)}", said)
        self._publisher.reopen_issue(number)
        return replace(case, state=CaseState.OPEN, closed_at=None)

    def close(self, key: str, fix: str, why: str, state: CaseState = CaseState.CLOSED) -> None:
        """Close with a comment that shows why. If someone was quicker, only the comment is added."""
        with self.current():
            case = self._cases.get(self._repo, key)
            if case is None or case.state is CaseState.DISMISSED:
                return
            if case.number is None:
                self._cases.remove(self._repo, key)
                return
            # Once for each fix, so that a person who disagrees and reopens has the last word.
            if self._bot.store.notes.get(self._repo, f"closed:{key}") == fix:
                return
            self._publisher.comment(case.number, f"closed:{fix}", why)
            if case.state is CaseState.OPEN:
                self._publisher.close_issue(case.number)
            self._cases.save(self._repo, replace(case, state=state, fix=fix, fixed_at=datetime.now(UTC)))
            propose_removal(self._bot, self._repo, case, fix)
            self._bot.store.notes.set(self._repo, f"closed:{key}", fix)

    def refresh(self, key: str) -> None:
        """Bring an open issue's rates up to date, after a soak."""
        with self.current():
            if (case := self._cases.get(self._repo, key)) and case.state is CaseState.OPEN and case.tests:
                self.apply(IssueAction.UPDATE, case, case, "", {"history": self.history(case)})

    def contains_fix(self, case: IssueCase, commit: str) -> bool:
        return case.fix is not None and self.contains(commit, case.fix)

    def contains(self, commit: str, ancestor: str) -> bool:
        mirror = self._bot.mirror(self._repo)
        try:
            mirror.fetch(ancestor, commit)
        except UnknownCommit:
            return commit == ancestor
        return mirror.is_ancestor(ancestor, commit)

    def on_default(self, commit: str) -> bool:
        mirror = self._bot.mirror(self._repo)
        tip = mirror.tip(self._branch)
        return mirror.has(commit) and mirror.is_ancestor(commit, tip)

    def place(self, commit: str, last_green: str | None) -> Place:
        return self._bot.place(commit, last_green, on_default_branch=True)

    def history(self, case: IssueCase) -> str:
        store, test = self._bot.store, next(iter(case.tests), "")
        latest = store.results.of_test(self._repo, test)
        soaks = (
            each.result.head
            for each in latest
            if each.kind in ("triage", "soak") and not each.pull and each.environment in case.environments
            if each.result.head.runs and not each.result.quarantine
        )
        return text.history(
            case,
            in_ci=store.runs.rate(self._repo, test),
            in_soak=next(soaks, Tally()),
            let_through=[each.result.quarantine for each in latest if each.result.quarantine],
            owners=self.owners(self.path(case)) if case.tests else [],
            mention=self._project.issues.mention_owners,
            home=f"{self._bot.settings.url}/{self._repo}",
        )

    def path(self, case: IssueCase) -> str:
        """The test's file, from the top of the repository."""
        root = self._project.environments.get(next(iter(case.environments), ""), Environment()).root
        return posixpath.normpath(posixpath.join(root, case.file or case.tests[0].partition("::")[0]))

    def owners(self, path: str) -> list[str]:
        kind = self._bot.forge.kind
        for place in codeowners.PLACES[kind]:
            try:
                if content := self._reader.file(place, self._branch):
                    return codeowners.owners(content, path, kind)
            except TooLarge:
                log.info("%s: %s is too large to read", self._repo, place)
        return []

    @cached_property
    def _known(self) -> list[IssueCase]:
        return self._cases.all(self._repo)

    @cached_property
    def _project(self) -> ProjectSettings:
        return self._bot.project_or_default(self._repo)

    @cached_property
    def _branch(self) -> str:
        return self._bot.default_branch(self._repo)


def _number(issue: Issue) -> int:
    return issue.number


def _stamp(moment: datetime | None) -> int:
    return int(moment.timestamp()) if moment else 0


class SyncIssues(Task):
    kind: ClassVar[str] = "issues"
    nonce: str = Field(default_factory=lambda: uuid.uuid4().hex)
    """A delivery does not say which closing it is, and looking twice does no harm."""

    def ticket(self) -> Ticket:
        return Ticket(self.nonce, "Look at issues that people changed")

    def run(self, job: Running) -> None:
        IssueTracker(job.bot, self.repo).sync()
