"""Which job of which run this is, on GitHub or Gitea. A green run reads it, so it imports little."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from flakebot.ci.sections import digest_of
from flakebot.step.job import CiJob


@dataclass(frozen=True, slots=True)
class Origin:
    repo: str
    api: str
    run: tuple[int, int]
    """The run's id, and the attempt."""
    url: str
    workflow: str
    """The workflow's file name."""
    name: str
    """The job's, as the forge shows it unless the workflow says otherwise."""
    key: str
    """The same in every run of this job."""
    event: str
    sha: str
    """The commit that statuses belong to: a pull request's head, and not its merge."""
    pull: int | None
    on_default: bool
    """Whether the run tests a commit of the default branch."""


def origin_of(job: CiJob, environ: Mapping[str, str]) -> Origin | None:
    """None unless this is a job of GitHub Actions or Gitea Actions."""

    def get(name: str) -> str:
        return environ.get(f"GITHUB_{name}", "").strip()

    def number(name: str, otherwise: int) -> int:
        return int(get(name)) if re.fullmatch(r"[0-9]{1,18}", get(name)) else otherwise

    server, repo, gitea = get("SERVER_URL").rstrip("/"), get("REPOSITORY"), job.system == "gitea"
    if job.system not in ("github", "gitea") or not server or not repo:
        return None
    pull, sha = _pull(job, get("REF"))
    sha, run, event = sha or get("SHA"), number("RUN_ID", 0), get("EVENT_NAME")
    path = get("WORKFLOW_REF").partition("@")[0] or get("WORKFLOW")
    leg, name = environ.get("FLAKEBOT_JOB", "").strip(), get("JOB") or "test"
    api = "https://api.github.com" if server == "https://github.com" else f"{server}/api/v{1 if gitea else 3}"
    return Origin(
        repo=repo,
        api=get("API_URL").rstrip("/") or api,
        run=(run, number("RUN_ATTEMPT", 1)),
        url=f"{server}/{repo}/actions/runs/{number('RUN_NUMBER', run) if gitea else run}",
        workflow=path.rpartition("/")[2] or "CI",
        name=leg if leg.partition(" (")[0] == name else f"{name} ({leg})" if leg else name,
        key=digest_of(path, name, leg),
        event=event,
        sha=sha if re.fullmatch(r"[0-9a-f]{40,64}", sha) else "0",
        pull=pull,
        on_default=not pull and bool(job.branch) and job.branch == job.default_branch,
    )


def _pull(job: CiJob, ref: str) -> tuple[int | None, str]:
    match job.event:
        case {"pull_request": {"number": int(number), "head": {"sha": str(sha)}}}:
            return number, sha
    found = re.fullmatch(r"refs/pull/([0-9]{1,9})/(?:head|merge)", ref)
    return int(found[1]) if found else None, ""
