"""One request, one workflow run, one reply. A job that starts again waits for the run that it began."""

import secrets
import tempfile
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path

from flakebot.forges.errors import Refused
from flakebot.forges.values import Run, is_githubs_own
from flakebot.model.errors import CannotRun
from flakebot.server.executor.messages import MAX_BYTES, ExecutorRequest, Reply, digest, encode, read_reply
from flakebot.server.jobs.task import Running

MOST_SENDS = 3
LONGEST_PAUSE = 30.0
# For a forge whose clock is behind ours.
SKEW = timedelta(minutes=5)


def exchange(job: Running, request: ExecutorRequest) -> tuple[Reply, str]:
    """The reply, and the address of the run that gave it. Raises `CannotRun` and `Stopped`."""
    bot, repo = job.bot, job.record.repo
    if bot.settings.dry_run:
        raise CannotRun("a dry run dispatches no workflow")
    note = f"job:{job.record.id}:ci:{digest(request.model_dump_json())}"
    state = bot.store.notes.get(repo, note) or {}
    if "reply" not in state:
        try:
            with _one_at_a_time(job, request.environment.workflow):
                request_id, run = _run(job, request, note)
            reply = _download(job, run, request_id, encode(request, request_id))
        except Refused as error:
            raise CannotRun(
                f"the workflow `{request.environment.workflow}` cannot be used: {error}"
            ) from None
        # The next run's request is made from this reply, and must be the same after a restart.
        state = {"reply": reply.model_dump(), "url": run.url}
        bot.store.notes.set(repo, note, state)
    return Reply.model_validate(state["reply"]), state["url"]


def _one_at_a_time(job: Running, workflow: str) -> AbstractContextManager[None]:
    """On Gitea a dispatch cancels the unfinished one before it."""
    gitea = job.bot.forge.kind == "gitea"
    return job.bot.store.db.lock(job.record.repo, "dispatch", workflow) if gitea else nullcontext()


def _run(job: Running, request: ExecutorRequest, note: str) -> tuple[str, Run]:
    bot, repo, workflow = job.bot, job.record.repo, request.environment.workflow
    notes = bot.store.notes
    # No code under test can guess the id, and so none can have an answer ready.
    state = notes.get(repo, note) or {
        "id": secrets.token_hex(12),
        "since": datetime.now(UTC).isoformat(),
        "sent": 0,
    }
    notes.set(repo, note, state)
    since, pause = datetime.fromisoformat(state["since"]), 1.0
    timeout = timedelta(seconds=bot.settings.ci_wait + 2 * (request.profile.budget or 0))
    while True:
        job.check()
        # Neither forge says which run a dispatch began, so the run's name holds the id.
        runs = [run for run in bot.repo(repo).dispatched(workflow, since - SKEW) if state["id"] in run.title]
        live = sorted((run for run in runs if run.conclusion != "cancelled"), key=lambda run: run.id)
        if live and live[0].conclusion:
            return state["id"], live[0]
        if not live and len(runs) >= MOST_SENDS:
            raise CannotRun(f"the run of `{workflow}` was cancelled {len(runs)} times: {runs[0].url}")
        if not live and len(runs) >= state["sent"]:
            inputs = {"id": state["id"], "commit": request.commit, "merge": request.merge}
            branch = request.environment.workflow_branch or bot.default_branch(repo)
            bot.publisher(repo).dispatch(workflow, branch, inputs | {"request": encode(request, state["id"])})
            state["sent"] = len(runs) + 1
            notes.set(repo, note, state)
        elif datetime.now(UTC) - since > timeout:
            raise CannotRun(
                f"no run of `{workflow}` named `flakebot {state['id']}` ended within "
                f"{timeout.total_seconds():,.0f} s; check its runners and its `run-name`"
            )
        job.stop.wait(min(pause, bot.settings.poll_interval))
        pause = min(pause * 1.3, LONGEST_PAUSE)


def _download(job: Running, run: Run, request_id: str, sent: str) -> Reply:
    reader, name = job.bot.repo(job.record.repo), f"flakebot-{request_id}"
    artifact = next((each for each in reader.artifacts(run) if each.name == name), None)
    if artifact is None:
        hint = " Gitea shows only artifacts of version 4." if job.bot.forge.kind == "gitea" else ""
        if job.bot.forge.kind == "github" and not is_githubs_own(job.bot.forge.url):
            hint = " Enterprise Server needs `actions/upload-artifact@v3.2.2`."
        raise CannotRun(f"{run.url} ended as `{run.conclusion}`, and left no artifact `{name}`.{hint}")
    with tempfile.TemporaryDirectory(dir=job.bot.settings.data) as folder:
        reader.save_artifact(artifact, Path(folder, "trials.zip"), MAX_BYTES)
        return read_reply(Path(folder, "trials.zip"), sent)
