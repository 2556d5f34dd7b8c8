"""A repository with CI and people in it, driven the same way on either forge.

    def test_a_red_build(world):                # runs on both; `gitea_world` and `github_world` on one
        world.send_webhooks_to(url)             # signed with world.secret
        sha = world.commit({"test_a.py": "..."})
        world.end_ci(sha, "failure", log="...", artifacts={"junit": {"junit.xml": "..."}})
        pull = world.open_pull({"a.py": "..."})
        world.comment(pull.number, "/bot soak", by="reader")
        until(lambda: world.status(pull.sha), "a status")

The people are `owner`, `writer`, `reader` and `stranger`. The bot is `world.bot`, a write collaborator;
give it `world.bot_env()`. What is read back comes straight from the API, not through flakebot's client.
"""

import base64
import io
import itertools
import json
import os
import shutil
import subprocess
import tempfile
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import httpx

from flakebot.forges.connect import connect

TIMEOUT = 180


def until(probe, what="a condition", timeout=TIMEOUT):
    """The first true value of `probe()`."""
    deadline, pause = time.monotonic() + timeout, 0.02
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)
    return found


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return buffer.getvalue()


def git(folder, *args, env=None):
    who = {"NAME": "Test", "EMAIL": "test@example.invalid"}
    clean = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
    clean |= {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in who.items()}
    done = subprocess.run(["git", *args], cwd=folder, env=clean | (env or {}), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"git {args}: {done.stdout}{done.stderr}")
    return done.stdout.strip()


def workflow(jobs):
    steps = [{"run": "pytest --junitxml=junit.xml"}]
    listed = {
        f"job{i}": {"name": name, "runs-on": "ubuntu-latest", "steps": steps} for i, name in enumerate(jobs)
    }
    return f"name: CI\non: {{push: {{branches: [main]}}, pull_request: {{}}}}\njobs: {json.dumps(listed)}\n"


@dataclass
class PullRequest:
    number: int
    branch: str
    fork: bool
    sha: str
    """Its head, kept up to date by `World.push`."""


class World:
    """Set `jobs` before the first commit for a CI of several jobs."""

    secret = "webhook-secret"
    bot = "flakebot"
    jobs = ("test",)
    _names = itertools.count(1)

    def __init__(self, url, api_url, tokens, name=None, private=True):
        self.url, self.tokens, self.token = url, tokens, tokens["flakebot"]
        self.repo = f"owner/{name or f'shop{next(self._names)}'}"
        self.folder = Path(tempfile.mkdtemp(prefix="flakebot-world-"))
        version = {"X-GitHub-Api-Version": "2022-11-28"}  # A test may also act as the bot.
        self.http = httpx.Client(base_url=api_url, headers=version, timeout=120, trust_env=False)
        self._branches, self._taken, self._forges, self._forked = set(), [], [], False
        git(self.folder, "init", "--quiet", "--initial-branch=main")
        self._create(private)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for forge in self._forges:
            forge.close()
        self.http.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def api(self, method, path, by="owner", params=None, **body):
        """Below the repository, unless `path` starts with `//`."""
        path = path[1:] if path.startswith("//") else f"/repos/{self.repo}{path}"
        headers = {"Authorization": f"token {self.tokens[by]}"}
        reply = self.http.request(method, path, params=params, json=body or None, headers=headers)
        if not reply.is_success:
            raise httpx.HTTPStatusError(
                f"{method} {path}: {reply.text}", request=reply.request, response=reply
            )
        return reply.json() if reply.content else None

    # The bot's side

    def bot_env(self):
        names = {"FORGE": self.kind, "URL": self.url, "TOKEN": self.token, "REPOS": self.repo}
        return {
            f"FLAKEBOT_{name}": value for name, value in (names | {"WEBHOOK_SECRET": self.secret}).items()
        }

    def forge(self, user="flakebot"):
        self._forges.append(connect(self.kind, self.url, token=self.tokens[user]))
        return self._forges[-1]

    def send_webhooks_to(self, url):
        self.forge("owner").repo(self.repo).create_hook(url, self.secret)

    # Code

    def commit(self, files, branch="main", message="Update", start="main", fork=False):
        """Push `{path: content, or None to delete}` and return the SHA. A new branch begins at `start`."""
        if not self._branches:
            files = {f"{self.workflows}/ci.yml": workflow(self.jobs), **files}
        else:
            where = [branch] if branch in self._branches else ["--create", branch, start]
            git(self.folder, "switch", "--quiet", *where)
        self._branches.add(branch)
        for name, content in files.items():
            path = self.folder / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        git(self.folder, "add", "--all", "--force")
        git(self.folder, "commit", "--quiet", "--allow-empty", "--message", message)
        self._remote("push", branch, fork=fork)
        return git(self.folder, "rev-parse", "HEAD")

    def open_pull(self, files=None, title="A change", body="", branch=None, start="main", fork=False):
        """With no files, `branch` must have been pushed already. A fork belongs to `reader`."""
        branch = branch or f"change-{len(self._branches)}"
        if fork and not self._forked:
            self._fork()
            self._forked = True
        if files is not None:
            self.commit(files, branch, title, start, fork)
        head, by = (f"reader:{branch}", "reader") if fork else (branch, "writer")
        opened = self._open_pull(by, title=title, body=body, head=head, base="main")
        return PullRequest(opened["number"], branch, fork, git(self.folder, "rev-parse", branch))

    def push(self, pull, files):
        pull.sha = self.commit(files, pull.branch, fork=pull.fork)
        until(lambda: self.api("GET", f"/pulls/{pull.number}")["head"]["sha"] == pull.sha, "the push to show")
        return pull.sha

    def merge(self, pull):
        """Returns the new tip of main."""
        self._merge(pull)
        git(self.folder, "switch", "--quiet", "main")
        self._remote("pull", "main")
        return git(self.folder, "rev-parse", "HEAD")

    def _remote(self, verb, branch, fork=False):
        user = "reader" if fork else "owner"
        basic = base64.b64encode(f"{user}:{self.tokens[user]}".encode()).decode()
        address = f"{self.url}/{user}/{self.repo.partition('/')[2]}.git"
        git(self.folder, "-c", f"http.extraHeader=Authorization: Basic {basic}", verb, "-q", address, branch)

    def rename(self, name):
        self._rename(name)
        self.repo = f"owner/{name}"

    def _rename(self, name):
        self.api("PATCH", "", name=name)

    def _fork(self):
        self.api("POST", "/forks", by="reader", name=self.repo.partition("/")[2])

    def _open_pull(self, by, **pull):
        return self.api("POST", "/pulls", by=by, **pull)

    # CI

    def take_job(self, sha=None, name=None, workflow="ci.yml", timeout=TIMEOUT):
        """Wait for a job and start it: `.run_id`, `.sha`, `.inputs`, `.finish(result, log, artifacts)`."""

        def fits(job):
            return job.workflow == workflow and sha in (None, job.sha) and name in (None, job.name)

        def look():
            while not any(map(fits, self._taken)) and (job := self._next_job()):
                self._taken.append(job)
            return next(filter(fits, self._taken), None)

        job = until(look, f"a job of {workflow} on {sha}", timeout)
        self._taken.remove(job)
        return job

    def end_ci(self, sha, result="failure", log="", artifacts=None, job=None):
        """End one job of the commit's run, and return the run's id. `artifacts` is `{name: {path: content}}`.

        On Gitea a push cancels the unfinished run of the commit before it.
        """
        taken = self.take_job(sha, job)
        taken.finish(result, log, artifacts)
        return taken.run_id

    # People

    def open_issue(self, title, body="", by="writer"):
        return self.api("POST", "/issues", by=by, title=title, body=body)["number"]

    def edit_issue(self, number, **changes):
        self.api("PATCH", f"/issues/{number}", **changes)

    def reopen(self, number):
        self.edit_issue(number, state="open")

    def comment(self, number, body, by="writer"):
        return self.api("POST", f"/issues/{number}/comments", by=by, body=body)["id"]

    def edit_comment(self, comment_id, body, by="writer"):
        self.api("PATCH", f"/issues/comments/{comment_id}", by=by, body=body)

    # Reading back

    def issues(self, state="all"):
        """Oldest first, without pull requests."""
        listed = [issue for issue in self._all("/issues", state=state) if not issue.get("pull_request")]
        return [
            SimpleNamespace(
                number=issue["number"],
                title=issue["title"],
                body=issue["body"] or "",
                open=issue["state"] == "open",
                labels={label["name"] for label in issue["labels"]},
                author=issue["user"]["login"],
                url=issue["html_url"],
            )
            for issue in sorted(listed, key=lambda issue: issue["number"])
        ]

    def comments(self, number, by=None):
        """Oldest first: `.id`, `.author`, `.body`."""
        listed = self._all(f"/issues/{number}/comments")
        found = [SimpleNamespace(id=c["id"], author=c["user"]["login"], body=c["body"]) for c in listed]
        return [comment for comment in found if by in (None, comment.author)]

    def bot_said(self, number):
        return [comment.body for comment in self.comments(number, by=self.bot)]

    def reactions(self, comment_id):
        return [
            entry["content"] for entry in self.api("GET", f"/issues/comments/{comment_id}/reactions") or []
        ]

    def labels(self):
        return sorted(label["name"] for label in self._all("/labels"))

    def status(self, sha, context="flakebot/triage"):
        """None, or the latest: `.state`, `.description`."""
        listed = [status for status in self._all(f"/commits/{sha}/statuses") if status["context"] == context]
        latest = max(listed, key=lambda status: status["id"], default=None)
        return latest and SimpleNamespace(
            state=latest.get("state") or latest["status"], description=latest["description"]
        )

    def _all(self, path, **query):
        found, page = {}, 0
        while True:
            page += 1
            listed = self.api("GET", path, params={**query, "page": page, self.page_size: 50}) or []
            before = len(found)
            found |= {entry["id"]: entry for entry in listed}
            if len(listed) < 50 or len(found) == before:
                return list(found.values())
