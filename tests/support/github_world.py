"""The `World` on the fake GitHub. `world.hub` injects faults."""

from types import SimpleNamespace

from flakebot.forges.connect import connect
from tests.support.github import API, APP
from tests.support.github_state import now
from tests.support.world import World, until


class GitHubWorld(World):
    kind = "github"
    workflows = ".github/workflows"
    page_size = "per_page"

    def __init__(self, hub, name=None, private=True):
        self.hub = hub
        super().__init__(hub.url, hub.url + API, hub.tokens, name, private)

    def use_app(self):
        """From here on the bot is a GitHub App, in `forge()`, `bot_env()` and `bot_said()`."""
        self.bot = APP
        self.state.rights[APP] = "write"

    def bot_env(self):
        env = super().bot_env()
        if self.bot == APP:
            del env["FLAKEBOT_TOKEN"]
            key = self.hub.folder / "app.pem"
            key.write_text(self.hub.app_key)
            env |= {"FLAKEBOT_APP_ID": self.hub.app_id, "FLAKEBOT_APP_KEY": str(key)}
        return env

    def forge(self, user="flakebot"):
        if (user, self.bot) != ("flakebot", APP):
            return super().forge(user)
        self._forges.append(connect("github", self.url, app_id=self.hub.app_id, app_key=self.hub.app_key))
        return self._forges[-1]

    def close(self, number, reason="completed"):
        self.edit_issue(number, state="closed", state_reason=reason)

    def _rename(self, name):
        self.hub.rename(self.repo, f"owner/{name}")

    def rerun(self, run_id):
        pressed = now()
        until(lambda: now() > pressed, "the next second, since no two real attempts end within one")
        self.api("POST", f"/actions/runs/{run_id}/rerun-failed-jobs")

    def check(self, sha):
        """None, or the latest check run: `.name`, `.conclusion`, `.title`, `.summary`, `.annotations`."""
        for check in reversed(self.state.checks):
            if check["head_sha"] == sha:
                shown = check["_output"] | {"annotations": check["_annotations"]}
                return SimpleNamespace(name=check["name"], conclusion=check["conclusion"], **shown)
        return None

    def _create(self, private):
        self.state = self.hub.create(self.repo, private)
        self.state.rights |= {"flakebot": "write", "writer": "write", "reader": "read"}

    def _fork(self):
        self.hub.create(self.repo.replace("owner/", "reader/"), parent=self.state)

    def _merge(self, pull):
        self.api("PUT", f"/pulls/{pull.number}/merge")

    def _next_job(self):
        return self.state.next_job()
