"""Gitea's workflow runs. Lists start from `actions/tasks`, which a write collaborator may read.

Gitea 1.25 counts attempts for each job, so a job that is rerun alone is read only if it has now run more
often than any other in its run.
"""

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Protocol

from pydantic import AwareDatetime, BaseModel

from flakebot.forges import shapes, values
from flakebot.forges.errors import NotFound, Refused, Unsupported
from flakebot.forges.gitea_version import GiteaVersion
from flakebot.forges.rest import Api, Reply, RestRepo
from flakebot.forges.run_ids import RunIds
from flakebot.forges.shapes import whole_second

# Tasks are listed by their start, so one that has just ended may be this far down the list.
LONGEST_JOB = timedelta(hours=12)
# How far back to look for a green run.
MAX_TASKS = 2000


class Server(Protocol):
    """What lies outside a repository."""

    def call(self, method: str, path: str) -> Reply: ...

    def version(self) -> GiteaVersion: ...

    def git_access(self, repo: str) -> values.GitAccess: ...


class GiteaTask(BaseModel):
    """One attempt at one job."""

    name: str
    run_number: int
    workflow_id: str
    head_branch: str
    head_sha: str
    event: str
    status: str
    created_at: AwareDatetime
    updated_at: AwareDatetime


class GiteaRun(BaseModel):
    id: int
    run_number: int
    run_attempt: int = 0
    """0 on a server that keeps no attempts."""
    display_title: str = ""
    path: str
    event: str
    head_sha: shapes.Sha
    status: str
    conclusion: str | None = None
    started_at: shapes.Moment = None
    completed_at: shapes.Moment = None
    html_url: str


class GiteaActions(RestRepo):
    def __init__(self, name: str, api: Api, me: Callable[[], values.Identity], server: Server) -> None:
        super().__init__(name, api, me)
        self._server = server
        self._keeps_attempts = False
        self._ids = RunIds()
        self._may_list_runs = True

    def merge_base(self, pull: values.Pull) -> str:
        found = self._get(shapes.PullJson, f"/pulls/{pull.number}")
        return found.merge_base or found.base.sha

    def run(self, run_id: int) -> values.Run:
        run = self._run(run_id)
        workflow, _, ref = run.path.partition("@refs/")
        pulled = re.fullmatch(r"pull/(\d+)/head", ref)
        pull = self.pull(int(pulled[1])) if pulled else None
        conclusion = shapes.conclusion(run.status, run.conclusion)
        return values.Run(
            id=run.id,
            attempt=run.run_attempt or max((job.attempt for job in self._jobs(run_id)), default=1),
            workflow=workflow,
            title=run.display_title,
            event="pull_request" if pull else run.event,
            sha=run.head_sha,
            branch=ref.removeprefix("heads/") if ref.startswith("heads/") else None,
            pull=pull.number if pull else None,
            from_fork=pull.from_fork if pull else False,
            conclusion=conclusion,
            started_at=run.started_at,
            ended_at=run.completed_at if conclusion else None,
            url=run.html_url,
        )

    def runs(self, since: datetime) -> Iterator[values.Run]:
        since = whole_second(since)
        tasks = itertools.takewhile(lambda task: task.created_at >= since - LONGEST_JOB, self._tasks())
        for run_id in self._run_ids(task.run_number for task in tasks if task.updated_at >= since):
            run = self.run(run_id)
            if run.ended_at and run.ended_at >= since:
                yield run

    def run_ids_on(self, sha: str) -> list[int]:
        """Tasks cannot be listed by commit, but each job posts a status that links to its run."""
        statuses = list(self._list(shapes.StatusJson, f"/commits/{sha}/statuses"))
        link = re.compile(rf"/{re.escape(self._api.name)}/actions/runs/(\d{{1,18}})/jobs/\d+$", re.IGNORECASE)
        linked = (int(found[1]) for each in statuses if (found := link.search(each.target_url or "")))
        ids = dict.fromkeys(linked if self._server.version().links_runs_by_id else self._run_ids(linked))
        return [run_id for run_id in ids if self._is_on(run_id, sha)]

    def _is_on(self, run_id: int, sha: str) -> bool:
        try:
            return self._run(run_id).head_sha == sha
        except NotFound:  # Deleted, or linked by its number before the server was upgraded.
            return False

    def dispatched(self, workflow: str, since: datetime) -> list[values.Run]:
        tasks = itertools.takewhile(lambda task: task.created_at >= whole_second(since), self._tasks())
        ours = (task for task in tasks if task.workflow_id == workflow and task.event == "workflow_dispatch")
        return [self.run(run_id) for run_id in self._run_ids(task.run_number for task in ours)]

    def jobs(self, run: values.Run) -> list[values.Job]:
        if self._keeps_attempts:
            # A run from before the server's upgrade has none.
            with suppress(NotFound):
                return self._jobs(run.id, f"/attempts/{run.attempt}")
        return self._jobs(run.id)

    def tested(self, run: values.Run) -> values.Tested:
        base = self.merge_base(self.pull(run.pull)) if run.pull else self.last_green(run)
        return values.Tested(run.sha, base)

    def last_green(self, run: values.Run) -> str | None:
        if run.branch is None:
            return None
        number = self._run(run.id).run_number
        passed = (
            task.run_number
            for task in itertools.islice(self._tasks(), MAX_TASKS)
            if (task.workflow_id, task.head_branch, task.status) == (run.workflow, run.branch, "success")
            and task.run_number < number
            and task.head_sha != run.sha
        )
        # One job that passed is not a green run.
        for earlier in map(self._run, self._run_ids(passed)):
            if earlier.conclusion == "success" and earlier.path.endswith(f"@refs/heads/{run.branch}"):
                return earlier.head_sha
        return None

    def rerun_failed(self, run_id: int) -> None:
        self._run(run_id)
        try:
            self._send("POST", f"/actions/runs/{run_id}/rerun-failed-jobs")
        except NotFound:
            raise Unsupported("this version of Gitea cannot rerun jobs through its API") from None

    def _run(self, run_id: int) -> GiteaRun:
        self._server.version().check()
        run = self._get(GiteaRun, f"/actions/runs/{run_id}")
        self._keeps_attempts |= run.run_attempt > 0
        self._ids.learn(run.run_number, run.id)
        return run

    def _jobs(self, run_id: int, attempt: str = "") -> list[values.Job]:
        listed = self._list(shapes.JobJson, f"/actions/runs/{run_id}{attempt}/jobs", "jobs")
        return [job.value() for job in sorted(listed, key=lambda job: job.id)]

    def _tasks(self) -> Iterator[GiteaTask]:
        self._server.version().check()
        return self._list(GiteaTask, "/actions/tasks", "workflow_runs")

    def _run_ids(self, numbers: Iterator[int]) -> Iterator[int]:
        seen = set()
        for number in numbers:
            if number not in seen:
                seen.add(number)
                if not self._ids.knows(number):
                    self._learn_ids(number)
                # A run can be deleted while the list is being read.
                with suppress(NotFound):
                    yield self._ids.find(number, self._number_of)

    def _learn_ids(self, number: int) -> None:
        """From the list of runs where it is open to us. Else the newest artifact gives a place to start."""
        if self._may_list_runs:
            try:
                # Twice as far as needed, so that a walk through history seldom starts the list again.
                for read, run in enumerate(self._list(GiteaRun, "/actions/runs", "workflow_runs"), start=1):
                    self._ids.learn(run.run_number, run.id)
                    if number - run.run_number >= read // 2:
                        break
                return
            except Refused:
                self._may_list_runs = False
        newest = next(self._list(shapes.ArtifactJson, "/actions/artifacts", "artifacts"), None)
        if newest and newest.workflow_run:
            self._number_of(newest.workflow_run.id)

    def _number_of(self, run_id: int) -> int | None:
        try:
            return self._run(run_id).run_number
        except NotFound:
            return None
