"""GitHub's workflow runs, and the commit that each one really tested.

No API records which merge a run checked out, and GitHub replaces it whenever the base branch moves. So base
is read from the checkout step's log, and believed only if it is on the base branch. With no such line it is
the branch's tip at the time of the run. If the merge commit is gone, the same two commits are merged again.
"""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import PurePosixPath

from pydantic import AwareDatetime, BaseModel

from flakebot.forges import shapes, values
from flakebot.forges.errors import NotFound
from flakebot.forges.rest import RestRepo, segment, segments, stamp
from flakebot.forges.shapes import whole_second

# Runs are listed by creation, so one that was queued for long, or rerun, ends far down the list.
LONGEST_RUN = timedelta(hours=24)
MAX_RUNS = 300
# The checkout is among a job's first steps.
LOG_START = 512 * 1024
# The commit is the one that this entry was put on: the target's tip, or the entry ahead of it.
QUEUE_BRANCH = re.compile(r"gh-readonly-queue/(?P<target>.+)/pr-(?P<pull>\d{1,18})-(?P<on>[0-9a-f]{40,64})")


class GitHubRun(BaseModel):
    id: int
    run_attempt: int = 1
    path: str
    display_title: str
    event: str
    head_sha: shapes.Sha
    head_branch: str | None = None
    status: str | None = None
    conclusion: str | None = None
    repository: shapes.RepositoryJson
    head_repository: shapes.RepositoryJson | None = None
    created_at: AwareDatetime
    updated_at: AwareDatetime
    run_started_at: shapes.Moment = None
    html_url: str

    @property
    def from_fork(self) -> bool:
        return self.head_repository is None or self.head_repository.full_name != self.repository.full_name

    @property
    def branch(self) -> str | None:
        return None if self.from_fork or self.event in values.PULL_EVENTS else self.head_branch


class Pointer(BaseModel):
    sha: shapes.Sha


class GitHubCommit(Pointer):
    parents: list[Pointer]


class GitHubComparison(BaseModel):
    merge_base_commit: Pointer


class GitHubActions(RestRepo):
    def merge_base(self, pull: values.Pull) -> str:
        return self._merge_base(self._get(shapes.PullJson, f"/pulls/{pull.number}").base.sha, pull.head_sha)

    def run(self, run_id: int) -> values.Run:
        return self._value(self._get(GitHubRun, f"/actions/runs/{run_id}"))

    def runs(self, since: datetime) -> Iterator[values.Run]:
        since = whole_second(since)
        # With any filter, GitHub would stop at 1,000 runs.
        listed = self._list(GitHubRun, "/actions/runs", "workflow_runs")
        for run in itertools.takewhile(lambda run: run.created_at >= since - LONGEST_RUN, listed):
            if shapes.conclusion(run.status, run.conclusion) and run.updated_at >= since:
                yield self._value(run)

    def run_ids_on(self, sha: str) -> list[int]:
        listed = self._list(GitHubRun, "/actions/runs", "workflow_runs", head_sha=sha)
        return [run.id for run in itertools.islice(listed, MAX_RUNS)]

    def dispatched(self, workflow: str, since: datetime) -> list[values.Run]:
        listed = self._runs_of(workflow, event="workflow_dispatch", created=f">={stamp(since)}")
        return [self._value(run) for run in listed]

    def jobs(self, run: values.Run) -> list[values.Job]:
        listed = self._list(shapes.JobJson, f"/actions/runs/{run.id}/attempts/{run.attempt}/jobs", "jobs")
        return [job.value() for job in listed]

    def last_green(self, run: values.Run) -> str | None:
        if run.branch is None:
            return None
        # Runs that GitHub itself starts, as for Pages, have no workflow file.
        with suppress(NotFound):
            for green in itertools.islice(
                self._runs_of(run.workflow, branch=run.branch, status="success"), MAX_RUNS
            ):
                if green.id < run.id and green.branch == run.branch and green.head_sha != run.sha:
                    return green.head_sha
        return None

    def tested(self, run: values.Run) -> values.Tested:
        """A pull request's run checks out a merge with the base as it then was, which no API records."""
        if run.pull is None:
            return values.Tested(run.sha, self.last_green(run))
        if entry := _queue_entry(run.event, run.branch):
            # Not the entry ahead: what that one broke would pass for `broken`, and be merged with this one.
            base = self._merge_base(entry["target"], run.sha)
            return values.Tested(run.sha, entry["on"] if base == run.sha else base)
        pull = self._get(shapes.PullJson, f"/pulls/{run.pull}")
        log = self._log_start(run)
        merge = re.search(rf"HEAD is now at \w+ Merge {run.sha} into ([0-9a-f]{{{len(run.sha)}}})", log)
        if not merge and f"HEAD is now at {run.sha[:7]}" in log:
            return values.Tested(run.sha, self._merge_base(pull.base.sha, run.sha))
        # The change can write to the log, so only a commit that is on the base branch is believed.
        if merge and self._on_branch(merge[1], pull.base.ref):
            base = merge[1]
        else:
            base = self._tip_when_created(run, pull)
        if pull.merge_commit_sha and pull.merged_at is None:
            with suppress(NotFound):
                commit = self._get(GitHubCommit, f"/git/commits/{pull.merge_commit_sha}")
                if [parent.sha for parent in commit.parents] == [base, run.sha]:
                    return values.Tested(commit.sha, base)
        return values.Tested(run.sha, base, merge_with_base=True)

    def rerun_failed(self, run_id: int) -> None:
        self._send("POST", f"/actions/runs/{run_id}/rerun-failed-jobs")

    def _value(self, run: GitHubRun) -> values.Run:
        conclusion = shapes.conclusion(run.status, run.conclusion)
        on_pull, entry = run.event in values.PULL_EVENTS, _queue_entry(run.event, run.branch)
        event = values.QUEUE_PUSH if entry and run.event == "push" else run.event
        return values.Run(
            id=run.id,
            attempt=run.run_attempt,
            workflow=PurePosixPath(run.path.partition("@")[0]).name,
            title=run.display_title,
            event="pull_request" if on_pull else event,
            sha=run.head_sha,
            branch=run.branch,
            pull=self._pull_of(run) if on_pull else int(entry["pull"]) if entry else None,
            from_fork=run.from_fork,
            conclusion=conclusion,
            started_at=run.run_started_at,
            ended_at=run.updated_at if conclusion else None,
            url=run.html_url,
        )

    def _pull_of(self, run: GitHubRun) -> int | None:
        """The run's own list of pull requests is empty for forks, and once the pull request is closed."""
        if run.head_repository is None:
            return None
        head = f"{run.head_repository.full_name.partition('/')[0]}:{run.head_branch}"
        # A branch name such as `patch-1` is used again and again. The list starts with the newest.
        pulls = itertools.islice(self._list(shapes.PullJson, "/pulls", state="all", head=head), MAX_RUNS)
        best = max(
            pulls, key=lambda pull: (pull.head.sha == run.head_sha, pull.state == "open"), default=None
        )
        return best.number if best else None

    def _runs_of(self, workflow: str, **query: str) -> Iterator[GitHubRun]:
        return self._list(GitHubRun, f"/actions/workflows/{segment(workflow)}/runs", "workflow_runs", **query)

    def _log_start(self, run: values.Run) -> str:
        ran = [job for job in self.jobs(run) if job.conclusion in ("failure", "timed_out", "success")]
        job = min(ran, key=lambda job: job.conclusion == "success", default=None)
        start = bytearray()
        if job:
            with suppress(NotFound), self._api.download(f"/actions/jobs/{job.id}/logs") as chunks:
                while len(start) < LOG_START and (chunk := next(chunks, None)):
                    start += chunk
        return start.decode(errors="replace")

    def _merge_base(self, base: str, head: str) -> str:
        # Only the first page lists the changed files, which may be many and are of no use here.
        found = self._get(GitHubComparison, f"/compare/{segments(base)}...{head}", per_page=1, page=2)
        return found.merge_base_commit.sha

    def _on_branch(self, sha: str, branch: str) -> bool:
        try:
            return self._merge_base(branch, sha) == sha
        except NotFound:
            return False

    def _tip_when_created(self, run: values.Run, pull: shapes.PullJson) -> str:
        created = self._get(GitHubRun, f"/actions/runs/{run.id}").created_at
        with suppress(NotFound):
            for commit in self._list(Pointer, "/commits", sha=pull.base.ref, until=stamp(created)):
                return commit.sha
        return pull.base.sha


def _queue_entry(event: str, branch: str | None) -> re.Match[str] | None:
    """A run's JSON says what a merge queue tested only through the name of its branch."""
    return QUEUE_BRANCH.fullmatch(branch or "") if event in (*values.QUEUE_EVENTS, "push") else None
