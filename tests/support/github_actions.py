"""The fake GitHub's routes for statuses, checks and workflow runs."""

from tests.support.github_routing import Download, Listing, R, Refusal, by_id, found, route, within
from tests.support.github_state import next_id


@route("GET", R + "/commits/{ref}/statuses")
def statuses(repo, ask):
    return Listing([status for status in reversed(repo.statuses) if status["_sha"] == ask.ref])


@route("POST", R + "/statuses/{sha}", needs="write", status=201)
def set_status(repo, ask):
    within(ask.body, description=140)
    if not repo.commit(ask.sha):
        raise Refusal(422, f"No commit found for SHA: {ask.sha}")
    if max(ask.body.get("description") or " ") > "\uffff":
        raise Refusal(422, "Validation Failed: description doesn't accept 4-byte Unicode")
    if sum((s["_sha"], s["context"]) == (ask.sha, ask.body["context"]) for s in repo.statuses) >= 1000:
        raise Refusal(422, "This SHA and context has reached the maximum number of statuses.")
    repo.statuses.append({"id": next_id(), "_sha": ask.sha, **ask.body})
    return repo.statuses[-1]


def annotations(ask):
    output = ask.body["output"]
    if not ask.by.endswith("[bot]"):
        raise Refusal(403, "You must authenticate via a GitHub App.")
    if len(output.get("annotations", ())) > 50 or len(output["summary"].encode()) > 65_535:
        raise Refusal(422, "Validation Failed: output is too large")
    return output.get("annotations", [])


@route("POST", R + "/check-runs", needs="write", status=201)
def create_check(repo, ask):
    about = {key: ask.body[key] for key in ("name", "head_sha", "status", "conclusion")}
    repo.checks.append(
        about | {"id": next_id(), "_annotations": annotations(ask), "_output": ask.body["output"]}
    )
    return repo.checks[-1]


@route("PATCH", R + "/check-runs/{check_run_id}", needs="write")
def update_check(repo, ask):
    check = by_id(repo.checks, ask.check_run_id)
    check["_annotations"] += annotations(ask)
    return check


@route("GET", R + "/actions/runs")
def runs(repo, ask):
    listed = [run for run in repo.runs.values() if ask.query.get("head_sha") in (None, run["head_sha"])]
    return Listing(listed[::-1], "workflow_runs")


@route("GET", R + "/actions/workflows/{workflow_id}/runs")
def workflow_runs(repo, ask):
    path = f".github/workflows/{ask.workflow_id}"
    found(path in repo.workflows("main"))
    filters = {"branch": "head_branch", "event": "event", "status": "conclusion"}
    wanted = {"path": path} | {field: ask.query[name] for name, field in filters.items() if name in ask.query}
    since = ask.query.get("created", "").removeprefix(">=")
    listed = [run for run in runs(repo, ask).items if run["created_at"] >= since]
    return Listing(
        [run for run in listed if all(run[k] == v for k, v in wanted.items())][:1000], "workflow_runs"
    )


@route("GET", R + "/actions/runs/{run_id}")
def run(repo, ask):
    return found(repo.runs.get(int(ask.run_id)))


@route("GET", R + "/actions/runs/{run_id}/attempts/{attempt_number}/jobs")
def jobs(repo, ask):
    attempts = dict(enumerate(run(repo, ask)["_attempts"], start=1))
    return Listing(found(attempts.get(int(ask.attempt_number))), "jobs")


@route("GET", R + "/actions/runs/{run_id}/artifacts")
def artifacts(repo, ask):
    return Listing(run(repo, ask)["_artifacts"][::-1], "artifacts")


@route("GET", R + "/actions/jobs/{job_id}/logs", status=302)
def log(repo, ask):
    every = (job for each in repo.runs.values() for attempt in each["_attempts"] for job in attempt)
    return Download(found(by_id(every, ask.job_id).get("_log")))


@route("GET", R + "/actions/artifacts/{artifact_id}/{archive_format}", status=302)
def artifact(repo, ask):
    wanted = by_id((a for each in repo.runs.values() for a in each["_artifacts"]), ask.artifact_id)
    if wanted["expired"]:
        raise Refusal(410, "Artifact has expired")
    return Download(wanted["_zip"])


@route("POST", R + "/actions/runs/{run_id}/rerun-failed-jobs", needs="write", status=201)
def rerun(repo, ask):
    ended = run(repo, ask)
    if ended["conclusion"] in (None, "success"):
        raise Refusal(403, "This workflow run cannot be retried")
    last = ended["_attempts"][-1]
    passed = [job for job in last if job["conclusion"] == "success"]
    repo.attempt(ended, [job["name"] for job in last if job not in passed], kept=passed)
    return {}


@route("POST", R + "/actions/workflows/{workflow_id}/dispatches", needs="write", status=204)
def dispatch(repo, ask):
    path, branch, inputs = f".github/workflows/{ask.workflow_id}", ask.body["ref"], ask.body.get("inputs", {})
    if branch not in repo.branches:
        raise Refusal(422, f"No ref found for: {branch}")
    trigger = found(repo.workflows(branch).get(path))["on"]["workflow_dispatch"] or {}
    if unexpected := sorted(inputs.keys() - trigger.get("inputs", {}).keys()):
        raise Refusal(422, f"Unexpected inputs provided: {unexpected}")
    if len(inputs) > 25 or sum(map(len, inputs.values())) > 65_535:
        raise Refusal(422, "inputs are too large")
    repo.start_runs("workflow_dispatch", repo.branches[branch], branch, repo, only=path, inputs=inputs)
