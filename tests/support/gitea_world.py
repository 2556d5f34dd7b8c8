"""The `World` on a real Gitea."""

from functools import cached_property

import httpx

from tests.support.runner import Runner
from tests.support.world import World, until


class GiteaWorld(World):
    kind = "gitea"
    workflows = ".gitea/workflows"
    page_size = "limit"

    def __init__(self, server, name=None, private=True):
        self.server = server
        super().__init__(server.url, f"{server.url}/api/v1", server.tokens, name, private)

    def __exit__(self, *_):
        # The server outlives the test, and a late delivery must not reach whoever has the port next.
        for hook in self.api("GET", "/hooks"):
            self.api("DELETE", f"/hooks/{hook['id']}")
        super().__exit__()

    def commit(self, files, branch="main", message="Update", start="main", fork=False):
        first = not self._branches
        sha = super().commit(files, branch, message, start, fork)
        if first:
            until(lambda: not self.api("GET", "")["empty"], "Gitea to take in the first push")
        return sha

    def close(self, number, reason="completed"):
        """Gitea has no close reasons, so people say it with a label."""
        if name := {"not_planned": "wontfix", "duplicate": "duplicate"}.get(reason):
            if name not in self.labels():
                self.api("POST", "/labels", name=name, color="cccccc")
            self.api("POST", f"/issues/{number}/labels", labels=[name])
        self.edit_issue(number, state="closed")

    def rerun(self, run_id):
        """As a person does, with the button. Follow it with `end_ci`."""
        self._press(self.api("GET", f"/actions/runs/{run_id}"), "rerun")

    def _create(self, private):
        self.api(
            "POST", "//user/repos", name=self.repo.partition("/")[2], private=private, default_branch="main"
        )
        for user, right in {"flakebot": "write", "writer": "write", "reader": "read"}.items():
            self.api("PUT", f"/collaborators/{user}", permission=right)
        # These two guard protected branches, and each starts Gitea anew: without them a push costs half.
        for hook in ("pre-receive", "update"):
            (self.server.folder / f"data/gitea-repositories/{self.repo}.git/hooks/{hook}").unlink(
                missing_ok=True
            )

    def _open_pull(self, by, **pull):
        return self._when_ready(404, "POST", "/pulls", by=by, **pull)

    def _merge(self, pull):
        self._when_ready(405, "POST", f"/pulls/{pull.number}/merge", Do="merge")

    def _when_ready(self, busy, *request, **body):
        """Gitea records branches and tries merges in the background, and refuses until it has."""

        def attempt():
            try:
                return [self.api(*request, **body)]
            except httpx.HTTPStatusError as error:
                if error.response.status_code != busy:
                    raise
                return None

        return until(attempt, f"Gitea to accept {request}")[0]

    def _next_job(self):
        job = self._runner.next_job()
        if not job and self._forked:
            for run in self.api("GET", "/actions/runs")["workflow_runs"]:
                if run["status"] in ("queued", "waiting") and run["actor"]["login"] == "reader":
                    self._press(run, "approve")
        return job

    def _press(self, run, button):
        self._browser.post(f"{run['html_url']}/{button}").raise_for_status()

    @cached_property
    def _browser(self):
        return self.server.browser("owner")

    @cached_property
    def _runner(self):
        return Runner(self.url, self.api("POST", "/actions/runners/registration-token")["token"])
