"""What the fake GitHub holds for one repository, and what it does by itself: merge commits, runs, webhooks.

Records are kept in the shape of GitHub's JSON. Keys that start with an underscore are never sent.
"""

import itertools
import re
from datetime import UTC, datetime

import yaml

from tests.support.world import git, zipped

NO_COMMIT = "0" * 40
CLOSES = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +#(\d+)", re.IGNORECASE)
# Past 32 bits, as on GitHub, and never equal to an issue's or a run's number.
next_id = itertools.count(5_000_000_000).__next__


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def public(value):
    if isinstance(value, dict):
        return {key: public(item) for key, item in value.items() if not key.startswith("_")}
    return [public(item) for item in value] if isinstance(value, list) else value


class Repository:
    def __init__(self, hub, name, private, parent=None):
        self.hub, self.name, self.parent = hub, name, parent
        self.url = f"{hub.url}/{name}"
        self.link = {"full_name": name, "html_url": self.url, "private": private}
        self.rights = {name.partition("/")[0]: "admin"}
        self.issues, self.pulls, self.comments, self.labels, self.runs = {}, {}, {}, {}, {}
        self.hooks, self.statuses, self.checks, self.branches = [], [], [], {}
        self.folder = hub.folder / f"{name}.git"
        self.folder.mkdir(parents=True)
        self.git("init", "--quiet", "--bare", "--template=", "--initial-branch=main")
        self.git("config", "uploadpack.allowAnySHA1InWant", "true")

    def git(self, *args):
        return git(self.folder, *args)

    def commit(self, ref):
        try:
            return self.git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        except RuntimeError:
            return None

    def emit(self, event, sender, **payload):
        self.hub.deliver(
            self.hooks, event, public({**payload, "repository": self.link, "sender": user(sender)})
        )

    # Code

    def pushed(self, by):
        listed = self.git("for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads")
        before, self.branches = self.branches, dict(line.split() for line in listed.splitlines())
        for branch, sha in self.branches.items():
            if (old := before.get(branch, NO_COMMIT)) != sha:
                self.emit("push", by, ref=f"refs/heads/{branch}", before=old, after=sha)
                self._moved(branch, old, sha, by)

    def _moved(self, branch, old, sha, by):
        if not self.parent:
            self.start_runs("push", sha, branch, self)
        if branch == "main" and not self.parent and old != NO_COMMIT:
            for entry in self.git("log", "-z", "--format=%H%B", f"{old}..{sha}").split("\0"):
                self._close_cited(entry[40:], by, commit=entry[:40])
        target = self.parent or self
        for pull in target.pulls.values():
            if pull["state"] == "open" and (pull["_source"], pull["head"]["ref"]) == (self, branch):
                target.update_pull(pull, "synchronize", by)
            elif pull["state"] == "open" and target is self and pull["base"]["ref"] == branch:
                self._try_merge(pull)

    def open_pull(self, by, title, body, source, branch, base):
        issue = self.open_issue(by, title, body, section="pull")
        issue["pull_request"] = {"merged_at": None}
        pull = {key: issue[key] for key in ("id", "number", "title", "body", "user", "state", "html_url")}
        pull["head"] = {
            "ref": branch,
            "label": f"{source.name.partition('/')[0]}:{branch}",
            "repo": source.link,
        }
        pull["base"] = {"ref": base, "repo": self.link}
        self.pulls[pull["number"]] = pull = pull | {"merged_at": None, "_source": source}
        for number in map(int, re.findall(r"#(\d+)", body or "")):
            if number in self.issues:
                cited = {"event": "cross-referenced", "source": {"type": "issue", "issue": issue}}
                self.issues[number]["_timeline"].append(cited)
        self.update_pull(pull, "opened", by)
        return pull

    def update_pull(self, pull, action, by):
        source, branch = pull["_source"], pull["head"]["ref"]
        self.git("fetch", "--quiet", source.folder, f"+{branch}:refs/pull/{pull['number']}/head")
        pull["head"]["sha"], pull["updated_at"] = source.branches[branch], now()
        pull["base"]["sha"] = self.branches[pull["base"]["ref"]]
        self._try_merge(pull)
        self.emit("pull_request", by, action=action, number=pull["number"], pull_request=pull)
        if merge := pull["merge_commit_sha"]:
            self.start_runs("pull_request", pull["head"]["sha"], branch, source, checkout=merge)

    def _try_merge(self, pull):
        base, head = self.branches[pull["base"]["ref"]], pull["head"]["sha"]
        try:
            tree = self.git("merge-tree", "--write-tree", base, head)
        except RuntimeError:
            pull["merge_commit_sha"] = None
            return
        merge = self.git("commit-tree", tree, "-p", base, "-p", head, "-m", f"Merge {head} into {base}")
        self.git("update-ref", f"refs/pull/{pull['number']}/merge", merge)
        pull["merge_commit_sha"] = merge

    def merge(self, pull, by):
        self.git("update-ref", f"refs/heads/{pull['base']['ref']}", pull["merge_commit_sha"])
        pull.update(state="closed", merged_at=now(), updated_at=now())
        self.issues[pull["number"]].update(state="closed", pull_request={"merged_at": pull["merged_at"]})
        self.emit("pull_request", by, action="closed", number=pull["number"], pull_request=pull)
        self._close_cited(pull["body"] or "", by)
        self.pushed(by)

    def enqueue(self, pull, on=None):
        """Queue it on the target's tip, or on the entry ahead. Returns the group's commit."""
        target, head = pull["base"]["ref"], pull["head"]["sha"]
        on = on or self.branches[target]
        tree = self.git("merge-tree", "--write-tree", on, head)
        sha = self.git(
            "commit-tree", tree, "-p", on, "-p", head, "-m", f"Merge pull request #{pull['number']}"
        )
        branch = f"gh-readonly-queue/{target}/pr-{pull['number']}-{on}"
        self.git("update-ref", f"refs/heads/{branch}", sha)
        self.branches[branch] = sha
        for event in ("merge_group", "push"):
            self.start_runs(event, sha, branch, self)
        return sha

    # Issues

    def open_issue(self, by, title, body, labels=(), section="issues"):
        number = len(self.issues) + 1
        issue = {"id": next_id(), "number": number, "title": title, "body": body or None, "user": user(by)}
        issue |= {"state": "open", "labels": list(labels), "_timeline": []}
        issue |= {"created_at": now(), "updated_at": now(), "closed_at": None}
        self.issues[number] = issue = issue | {"html_url": f"{self.url}/{section}/{number}"}
        return issue

    def set_state(self, issue, state, by, reason=None, commit=None):
        if issue["state"] == state:
            return
        action = "closed" if state == "closed" else "reopened"
        issue.update(state=state, updated_at=now(), closed_at=now() if state == "closed" else None)
        if pull := self.pulls.get(issue["number"]):
            pull.update(state=state, updated_at=now())
            self.emit("pull_request", by, action=action, number=pull["number"], pull_request=pull)
            return
        issue["state_reason"] = (reason or "completed") if state == "closed" else "reopened"
        issue["_timeline"].append(
            {"event": action, "commit_id": commit, "state_reason": issue["state_reason"]}
        )
        self.emit("issues", by, action=action, issue=issue)

    def _close_cited(self, text, by, commit=None):
        for number in map(int, CLOSES.findall(text)):
            if number in self.issues:
                self.set_state(self.issues[number], "closed", by, commit=commit)

    # Actions

    def workflows(self, sha):
        paths = self.git("ls-tree", "--name-only", sha, ".github/workflows/").splitlines()
        return {path: yaml.load(self.git("show", f"{sha}:{path}"), yaml.BaseLoader) for path in paths}

    def start_runs(self, event, sha, branch, source, checkout=None, only=None, inputs=None):
        for path, workflow in self.workflows(checkout or sha).items():
            triggers = workflow["on"]
            triggers = dict.fromkeys([triggers]) if isinstance(triggers, str) else triggers
            triggers = dict.fromkeys(triggers) if isinstance(triggers, list) else triggers
            if event not in triggers or only not in (None, path):
                continue
            if event == "push" and branch not in (triggers[event] or {}).get("branches", [branch]):
                continue
            title = workflow.get("run-name", "Update")
            title = re.sub(
                r"\$\{\{ *inputs\.([\w-]+) *}}", lambda name: (inputs or {}).get(name[1], ""), title
            )
            run = {"id": next_id(), "run_attempt": 0, "path": path, "display_title": title, "event": event}
            run |= {"head_sha": sha, "head_branch": branch, "created_at": now(), "pull_requests": []}
            run |= {"repository": self.link, "head_repository": source.link}
            run |= {"html_url": f"{self.url}/actions/runs/{run['id']}", "_checkout": checkout or sha}
            self.runs[run["id"]] = run = run | {"_inputs": inputs or {}, "_attempts": [], "_artifacts": []}
            named = {key: job.get("name", key) for key, job in workflow["jobs"].items()}
            needs = {named[key]: job.get("needs", []) for key, job in workflow["jobs"].items()}
            run["_needs"] = {
                name: {named[key] for key in ([keys] if isinstance(keys, str) else keys)}
                for name, keys in needs.items()
            }
            run["_always"] = {
                named[k] for k, job in workflow["jobs"].items() if "always()" in job.get("if", "")
            }
            run["_may_fail"] = {
                named[k] for k, j in workflow["jobs"].items() if j.get("continue-on-error") == "true"
            }
            self.attempt(run, list(named.values()))

    def attempt(self, run, names, kept=()):
        run.update(run_attempt=run["run_attempt"] + 1, status="queued", conclusion=None)
        run.update(run_started_at=now(), updated_at=now())
        fresh = [
            {"name": name, "status": "queued", "conclusion": None, "started_at": now()} for name in names
        ]
        own = {"run_attempt": run["run_attempt"], "html_url": run["html_url"]}
        run["_attempts"].append([{**job, **own, "id": next_id()} for job in (*kept, *fresh)])

    def next_job(self):
        with self.hub.lock:
            for run in self.runs.values():
                ended = {job["name"] for job in run["_attempts"][-1] if job["conclusion"]}
                for job in run["_attempts"][-1]:
                    if job["status"] == "queued" and run["_needs"][job["name"]] <= ended:
                        job["status"] = run["status"] = "in_progress"
                        return GitHubJob(self, run, job)
        return None


class GitHubJob:
    def __init__(self, repo, run, job):
        self._repo, self._run, self._job = repo, run, job
        self.name, self.run_id, self.sha, self.inputs = (
            job["name"],
            run["id"],
            run["head_sha"],
            run["_inputs"],
        )
        self.workflow = run["path"].rpartition("/")[2]
        self.checkout = run["_checkout"]
        """What actions/checkout reports in the log. None for a job that does not use it."""

    def finish(self, result, log="", artifacts=None):
        """An artifact that is given as bytes is not zipped, as with `archive: false`."""
        repo, run = self._repo, self._run
        lines = log.splitlines()
        if self.checkout:
            lines.insert(0, repo.git("log", "-1", "--format=HEAD is now at %h %s", self.checkout))
        text = "\ufeff" + "".join(f"{now()[:-1]}.0000000Z {line}\n" for line in lines)
        with repo.hub.lock:
            self._job.update(status="completed", conclusion=result, completed_at=now(), _log=text.encode())
            for name, files in (artifacts or {}).items():
                content = files if isinstance(files, bytes) else zipped(files)
                about = {"id": next_id(), "name": name, "size_in_bytes": len(content), "expired": False}
                run["_artifacts"].append(about | {"updated_at": now(), "_zip": content})
            stopped = set() if result == "success" or self.name in run["_may_fail"] else {self.name}
            for job in run["_attempts"][-1]:
                if run["_needs"][job["name"]] & stopped and job["name"] not in run["_always"]:
                    job.update(status="completed", conclusion="skipped", completed_at=now())
                    stopped.add(job["name"])
            results = {job["conclusion"] for job in run["_attempts"][-1]}
            if None not in results:
                counted = (job for job in run["_attempts"][-1] if job["name"] not in run["_may_fail"])
                results = {job["conclusion"] for job in counted} or {"success"}
                worst = next(word for word in ("failure", "cancelled", "success", result) if word in results)
                run.update(status="completed", conclusion=worst, updated_at=now())
                repo.emit("workflow_run", "writer", action="completed", workflow_run=run)
