"""The fake GitHub's REST API. Each route bears its path from GitHub's OpenAPI description."""

import base64
import re
import subprocess
from collections import namedtuple
from dataclasses import dataclass

from tests.support.github_state import next_id, now, user

R = "/repos/{owner}/{repo}"
ROUTES = []
Route = namedtuple("Route", "method template pattern needs status handle")
RANKS = ["none", "read", "write", "admin"]


class Refusal(Exception):
    def __init__(self, status, message, headers=None):
        self.status, self.message, self.headers = status, message, headers or {}


@dataclass
class Listing:
    items: list
    key: str = ""


@dataclass
class Download:
    content: bytes


def route(method, template, needs="read", status=200):
    def group(name):
        return f"(?P<{name[1]}>.+)" if name[1] in ("path", "ref", "basehead") else f"(?P<{name[1]}>[^/]+)"

    def register(handle):
        pattern = re.compile(re.sub(r"\{(\w+)}", group, template))
        ROUTES.append(Route(method, template, pattern, needs, status, handle))
        return handle

    return register


def found(thing):
    if not thing:
        raise Refusal(404, "Not Found")
    return thing


def within(body, /, **limits):
    for field, limit in limits.items():
        if len(body.get(field) or "") > limit:
            raise Refusal(422, f"Validation Failed: {field} is too long (maximum is {limit} characters)")


def in_state(records, ask):
    return [r for r in reversed(records.values()) if ask.query.get("state", "open") in ("all", r["state"])]


def by_id(records, wanted):
    return found(next((record for record in records if str(record["id"]) == wanted), None))


# Accounts and code


@route("GET", "/user")
def me(_, ask):
    if ask.by.endswith("[bot]"):
        raise Refusal(403, "Resource not accessible by integration")
    return user(ask.by) | {"user_view_type": "public"}


@route("GET", "/app", needs="jwt")
def app(_, ask):
    return {"slug": "flakebot", "permissions": ask.hub.app_rights, "events": ask.hub.app_events}


@route("GET", R + "/installation", needs="jwt")
def installation(repo, ask):
    found("flakebot[bot]" in repo.rights)
    return {"id": ask.hub.installation, "account": user(ask.owner) | {"name": ask.owner}}


@route("POST", "/app/installations/{installation_id}/access_tokens", needs="jwt", status=201)
def access_token(_, ask):
    found(int(ask.installation_id) == ask.hub.installation)
    return ask.hub.installation_token()


@route("GET", R)
def repository(repo, ask):
    rank = 0 if ask.by.endswith("[bot]") else RANKS.index(repo.rights.get(ask.by, "read"))
    rights = {"pull": rank >= 1, "push": rank >= 2, "admin": rank >= 3}
    return repo.link | {"default_branch": "main", "permissions": rights}


@route("GET", R + "/collaborators/{username}/permission", needs="write")
def permission(repo, ask):
    found(ask.username in ask.hub.tokens)
    return {"permission": repo.rights.get(ask.username, "none" if repo.link["private"] else "read")}


@route("GET", R + "/git/ref/{ref}")
def ref(repo, ask):
    return {"object": {"sha": found(repo.branches.get(ask.ref.removeprefix("heads/")))}}


@route("GET", R + "/git/commits/{commit_sha}")
def commit(repo, ask):
    sha, *parents = repo.git("log", "-1", "--format=%H %P", found(repo.commit(ask.commit_sha))).split()
    return {"sha": sha, "parents": [{"sha": parent} for parent in parents]}


@route("GET", R + "/commits")
def commits(repo, ask):
    shas = repo.git("rev-list", f"--until={ask.query['until']}", found(repo.commit(ask.query["sha"])))
    return Listing([{"sha": sha} for sha in shas.split()])


@route("GET", R + "/compare/{basehead}")
def compare(repo, ask):
    sides = [found(repo.commit(side)) for side in ask.basehead.split("...")]
    return {"merge_base_commit": {"sha": repo.git("merge-base", *sides)}}


@route("GET", R + "/contents/{path}")
def contents(repo, ask):
    name = f"{found(repo.commit(ask.query.get('ref', 'main')))}:{ask.path}"
    shown = subprocess.run(["git", "cat-file", "blob", name], cwd=repo.folder, capture_output=True)
    if shown.returncode:
        found(b"bad file" in shown.stderr)
        return []
    small = len(shown.stdout) <= 1024 * 1024
    text = base64.encodebytes(shown.stdout).decode() if small else ""
    return {
        "type": "file",
        "size": len(shown.stdout),
        "encoding": "base64" if small else "none",
        "content": text,
    }


@route("GET", R + "/pulls")
def pulls(repo, ask):
    listed = in_state(repo.pulls, ask)
    return Listing([pull for pull in listed if ask.query.get("head") in (None, pull["head"]["label"])])


@route("GET", R + "/pulls/{pull_number}")
def pull(repo, ask):
    return found(repo.pulls.get(int(ask.pull_number)))


@route("POST", R + "/pulls", status=201)
def open_pull(repo, ask):
    owner, _, branch = ask.body["head"].rpartition(":")
    source = ask.hub.repos[f"{owner}/{repo.name.partition('/')[2]}"] if owner else repo
    return repo.open_pull(ask.by, ask.body["title"], ask.body.get("body"), source, branch, ask.body["base"])


@route("PUT", R + "/pulls/{pull_number}/merge", needs="write")
def merge(repo, ask):
    repo.merge(pull(repo, ask), ask.by)
    return {"merged": True}


# Issues. Routes are tried in order, so `issues/comments` stands before `issues/{issue_number}`.


@route("GET", R + "/issues/comments")
def all_comments(repo, ask):
    return Listing([c for c in repo.comments.values() if c["updated_at"] >= ask.query.get("since", "")])


@route("PATCH", R + "/issues/comments/{comment_id}", needs="write")
def edit_comment(repo, ask):
    within(ask.body, body=65_536)
    edited = by_id(repo.comments.values(), ask.comment_id)
    edited.update(body=ask.body["body"], updated_at=now())
    repo.emit("issue_comment", ask.by, action="edited", issue=edited["_issue"], comment=edited)
    return edited


@route("GET", R + "/issues/comments/{comment_id}/reactions")
def reactions(repo, ask):
    return Listing(list(by_id(repo.comments.values(), ask.comment_id)["_reactions"].values()))


@route("POST", R + "/issues/comments/{comment_id}/reactions", status=201)
def react(repo, ask):
    given = by_id(repo.comments.values(), ask.comment_id)["_reactions"]
    return given.setdefault(
        (ask.by, ask.body["content"]), {"content": ask.body["content"], "user": user(ask.by)}
    )


@route("GET", R + "/issues")
def issues(repo, ask):
    listed = [i for i in in_state(repo.issues, ask) if i["updated_at"] >= ask.query.get("since", "")]
    return Listing([i for i in listed if ask.query.get("creator") in (None, i["user"]["login"])])


@route("POST", R + "/issues", status=201)
def open_issue(repo, ask):
    within(ask.body, title=256, body=65_536)
    names = ask.body.get("labels", []) if repo.rights.get(ask.by) in ("write", "admin") else []
    return repo.open_issue(ask.by, ask.body["title"], ask.body.get("body"), [label(repo, n) for n in names])


@route("GET", R + "/issues/{issue_number}")
def issue(repo, ask):
    return found(repo.issues.get(int(ask.issue_number)))


@route("PATCH", R + "/issues/{issue_number}", needs="write")
def edit_issue(repo, ask):
    within(ask.body, title=256, body=65_536)
    edited = issue(repo, ask)
    changes = {key: ask.body[key] for key in ("title", "body") if key in ask.body}
    edited.update(changes, updated_at=now())
    if changes and (its_pull := repo.pulls.get(edited["number"])):
        its_pull.update(changes, updated_at=now())
        repo.emit("pull_request", ask.by, action="edited", number=edited["number"], pull_request=its_pull)
    repo.set_state(edited, ask.body.get("state", edited["state"]), ask.by, ask.body.get("state_reason"))
    return edited


@route("GET", R + "/issues/{issue_number}/timeline")
def timeline(repo, ask):
    return Listing(issue(repo, ask)["_timeline"])


@route("GET", R + "/issues/{issue_number}/comments")
def comments(repo, ask):
    subject = issue(repo, ask)
    return Listing([c for c in repo.comments.values() if c["_issue"] is subject])


@route("POST", R + "/issues/{issue_number}/comments", status=201)
def comment(repo, ask):
    within(ask.body, body=65_536)
    subject, at = issue(repo, ask), now()
    new = {
        "id": next_id(),
        "user": user(ask.by),
        "body": ask.body["body"],
        "created_at": at,
        "updated_at": at,
    }
    new |= {
        "html_url": f"{subject['html_url']}#issuecomment-{new['id']}",
        "_issue": subject,
        "_reactions": {},
    }
    repo.comments[new["id"]], subject["updated_at"] = new, at
    repo.emit("issue_comment", ask.by, action="created", issue=subject, comment=new)
    return new


def label(repo, name, **more):
    within({"name": name, **more}, name=50, description=100)
    return repo.labels.setdefault(name.lower(), {"id": next_id(), "name": name, "color": "ededed", **more})


@route("GET", R + "/labels")
def labels(repo, _):
    return Listing(list(repo.labels.values()))


@route("POST", R + "/labels", needs="write", status=201)
def create_label(repo, ask):
    if ask.body["name"].lower() in repo.labels:
        raise Refusal(422, "Validation Failed: name already_exists")
    return label(repo, **ask.body)


@route("POST", R + "/issues/{issue_number}/labels", needs="write")
def add_labels(repo, ask):
    worn = issue(repo, ask)["labels"]
    worn += [new for name in ask.body["labels"] if (new := label(repo, name)) not in worn]
    return worn


@route("DELETE", R + "/issues/{issue_number}/labels/{name}", needs="write")
def remove_label(repo, ask):
    worn = issue(repo, ask)["labels"]
    worn.remove(found(next((each for each in worn if each["name"].lower() == ask.name.lower()), None)))
    return worn


# Statuses, checks and webhooks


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


@route("GET", R + "/hooks", needs="admin")
def hooks(repo, _):
    return Listing(repo.hooks)


@route("POST", R + "/hooks", needs="admin", status=201)
def create_hook(repo, ask):
    config = ask.body["config"]
    if any(hook["config"]["url"] == config["url"] for hook in repo.hooks):
        raise Refusal(422, "Validation Failed: Hook already exists on this repository")
    repo.hooks.append({**ask.body, "id": next_id(), "_secret": config.pop("secret")})
    return repo.hooks[-1]


# Actions


@route("GET", R + "/actions/runs")
def runs(repo, _):
    return Listing(list(reversed(repo.runs.values())), "workflow_runs")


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
