"""Speaks Gitea's runner protocol, so that runs, logs, artifacts and their webhooks are Gitea's own.

It executes nothing: the test says how each job ended.
"""

import base64
import hashlib
from datetime import UTC, datetime

import httpx
import yaml

from tests.support.world import zipped

RUNNER = "/api/actions/runner.v1.RunnerService"
ARTIFACTS = "/twirp/github.actions.results.api.v1.ArtifactService"


def now():
    return datetime.now(UTC).isoformat()


class Runner:
    def __init__(self, url, registration_token):
        self.http = httpx.Client(base_url=url, timeout=120, trust_env=False)
        about = {"version": "v0.0.0", "labels": ["ubuntu-latest"]}
        me = self.ask("Register", name="stand-in", token=registration_token, **about)["runner"]
        self.http.headers.update({"x-runner-uuid": me["uuid"], "x-runner-token": me["token"]})

    def ask(self, method, **body):
        return self.http.post(f"{RUNNER}/{method}", json=body).raise_for_status().json()

    def next_job(self):
        try:
            task = self.ask("FetchTask", tasksVersion="0").get("task")
        except httpx.HTTPStatusError as error:
            # SQLite refuses the claim while a push is being recorded. A real runner asks again too.
            if "locked" not in error.response.text:
                raise
            return None
        return task and GiteaJob(self, task)


class GiteaJob:
    def __init__(self, runner, task):
        self._runner, self._id, self._started = runner, task["id"], now()
        self.context = context = task["context"]
        self._bearer = {"Authorization": f"Bearer {context['gitea_runtime_token']}"}
        ((key, job),) = yaml.safe_load(base64.b64decode(task["workflowPayload"]))["jobs"].items()
        self.name, self.steps = job.get("name", key), job["steps"]
        self.token = context["token"]
        self.run_id = int(context["run_id"])
        self.sha = context["sha"]
        self.workflow = context["workflow"]
        self.inputs = context["event"].get("inputs") or {}

    def finish(self, result, log="", artifacts=None):
        lines = log.splitlines() or ["Job started"]
        for start in range(0, len(lines), 1000):
            rows = [{"time": now(), "content": line} for line in lines[start : start + 1000]]
            last = start + 1000 >= len(lines)
            self._runner.ask("UpdateLog", taskId=self._id, index=str(start), rows=rows, noMore=last)
        for name, files in (artifacts or {}).items():
            self._upload(name, zipped(files))
        outcome = {"result": f"RESULT_{result.upper()}", "startedAt": self._started, "stoppedAt": now()}
        step = {"id": "0", "logIndex": "0", "logLength": str(len(lines)), **outcome}
        self._runner.ask("UpdateTask", state={"id": self._id, "steps": [step], **outcome})

    def _upload(self, name, content):
        http = self._runner.http
        which = {
            "workflow_run_backend_id": str(self.run_id),
            "workflow_job_run_backend_id": self._id,
            "name": name,
        }
        created = http.post(f"{ARTIFACTS}/CreateArtifact", json={**which, "version": 4}, headers=self._bearer)
        address = created.raise_for_status().json()["signedUploadUrl"]
        http.put(f"{address}&comp=block", content=content).raise_for_status()
        summary = {"size": str(len(content)), "hash": f"sha256:{hashlib.sha256(content).hexdigest()}"}
        http.post(
            f"{ARTIFACTS}/FinalizeArtifact", json=which | summary, headers=self._bearer
        ).raise_for_status()
