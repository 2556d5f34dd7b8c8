"""A throwaway Gitea on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import httpx

from tests.support.world import until

SETTINGS = """\
RUN_MODE = prod
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[service]
DISABLE_REGISTRATION = true
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 60
[actions]
DEFAULT_ACTIONS_URL = self
[queue]
TYPE = channel
; A channel queue can keep an id as queued after it was taken, and then drops that id for ever. These two
; queues get the same id again and again: a run's at the end of each job, a pull request's at each push.
[queue.actions_ready_job]
TYPE = immediate
[queue.pr_patch_checker]
TYPE = level
[indexer]
ISSUE_INDEXER_TYPE = db
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""

BOT_SCOPES = ("write:repository", "write:issue", "read:user")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class GiteaServer:
    """`with GiteaServer() as server`. `server.tokens` holds one token for each of its five users."""

    def __init__(self, program="gitea"):
        self.program = shutil.which(program)
        self.password = secrets.token_hex(8)
        self.tokens = {}
        self._process = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="flakebot-gitea-"))
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def token(self, user, scopes):
        body = {"name": secrets.token_hex(4), "scopes": list(scopes)}
        reply = self._as(user).post(f"/users/{user}/tokens", json=body)
        return reply.raise_for_status().json()["sha1"]

    def browser(self, user):
        """A signed-in web session, for the buttons that have no API: approve and rerun."""
        client = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        client.get("/user/login")
        form = {"_csrf": client.cookies.get("_csrf", ""), "user_name": user, "password": self.password}
        client.post("/user/login", data=form, follow_redirects=True).raise_for_status()
        client.headers["X-Csrf-Token"] = client.cookies.get("_csrf", "")
        return client

    def _as(self, user):
        self._api.auth = (user, self.password)
        return self._api

    def _start(self):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        (self.folder / "app.ini").write_text(SETTINGS.format(port=port))
        command = [self.program, "--work-path", self.folder, "--config", self.folder / "app.ini"]
        env = {"HOME": str(self.folder), "PATH": os.environ["PATH"], "USER": "gitea", "TZ": "UTC"}
        admin = [
            "--admin",
            "--username",
            "owner",
            "--email",
            "owner@example.invalid",
            "--password",
            self.password,
        ]
        with (self.folder / "log").open("wb") as log:
            how = {"env": env, "cwd": self.folder, "stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._process = subprocess.Popen([*command, "web"], **how)
            self._api = httpx.Client(base_url=f"{self.url}/api/v1", timeout=120, trust_env=False)
            until(self._answers, "Gitea to start")
            create = ["admin", "user", "create", *admin, "--must-change-password=false"]
            subprocess.run([*command, *create], check=True, **how)
        for user in ("flakebot", "writer", "reader", "stranger"):
            account = {"username": user, "email": f"{user}@example.invalid", "password": self.password}
            account["must_change_password"] = False
            self._as("owner").post("/admin/users", json=account).raise_for_status()
        for user in ("owner", "flakebot", "writer", "reader", "stranger"):
            self.tokens[user] = self.token(user, BOT_SCOPES if user == "flakebot" else ["all"])

    def _answers(self):
        if self._process.poll() is not None:
            raise RuntimeError(f"Gitea stopped:\n{(self.folder / 'log').read_text()}")
        try:
            return self._api.get("/version").is_success
        except httpx.TransportError:
            return False
