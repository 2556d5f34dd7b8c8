"""GitHub and GitHub Enterprise Server. This is the one module that imports PyGithub.

PyGithub signs in, renews an App's tokens and paces requests. Replies are read by the same shapes as Gitea's.
"""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx
from github import Auth, Github, GithubException
from pydantic import BaseModel

from flakebot.forges import shapes, transfer
from flakebot.forges.errors import BadCredentials, NotFound, Refused, RetryLater
from flakebot.forges.github_repo import GitHubRepo
from flakebot.forges.protocol import Repo
from flakebot.forges.rest import Query, git_access, segments, who_am_i
from flakebot.forges.values import GitAccess, Identity, Kind
from flakebot.model.errors import UserError

Reply = tuple[Mapping[str, str], Any]


class App(BaseModel):
    slug: str
    permissions: dict[str, str]
    events: tuple[str, ...]


def api_root(url: str) -> str:
    host = urlsplit(url).hostname or ""
    return f"https://api.{host}" if host == "github.com" or host.endswith(".ghe.com") else f"{url}/api/v3"


class GitHubSession:
    """One credential. Its requests go one at a time, as GitHub asks and PyGithub's connection needs."""

    def __init__(self, root: str, auth: Auth.Auth) -> None:
        self._auth = auth
        self._lock = threading.Lock()
        self._github = Github(
            base_url=root,
            auth=auth,
            timeout=transfer.TIMEOUT,
            # The default sends a POST again after a 502, though the first may have been carried out.
            retry=None,
            seconds_between_requests=None,
            # Enterprise Server has no secondary rate limits unless its admins turn them on.
            seconds_between_writes=None if root.endswith("/api/v3") else 1.0,
        )

    def call(
        self, method: str, path: str, query: Query | None = None, body: Mapping[str, Any] | None = None
    ) -> Reply:
        self.token()
        with self._request(f"{method} {path}"):
            return self._github.requester.requestJsonAndCheck(method, path, dict(query or {}), input=body)

    def token(self) -> str:
        try:
            with self._request("signing in"):
                return self._auth.token
        except NotFound as error:  # The App was removed, and may be back under another installation id.
            raise BadCredentials(str(error)) from None

    def close(self) -> None:
        self._github.close()

    @contextmanager
    def _request(self, what: str) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except GithubException as error:
            raise transfer.failure(
                what, error.status, error.headers or {}, str(error.data or ""), time.time()
            ) from None
        except (OSError, ValueError) as error:  # From requests, and from JSON that was cut short.
            raise RetryLater(f"{what}: {error!r}") from None
        except RuntimeError as error:  # A redirect to another host or scheme.
            raise Refused(f"{what}: {error}") from None


class GitHub:
    kind: Kind = "github"

    def __init__(
        self, url: str, *, token: str | None, app_id: str | None, app_key: str | None, in_job: bool = False
    ) -> None:
        self.url = url
        self._in_job = in_job
        self._root = api_root(url)
        self._app = _app_auth(app_id, app_key) if app_id or app_key else None
        auth = self._app or (Auth.Token(token) if token else None)
        if auth is None:
            raise UserError("GitHub needs a token, or an App's id and private key.")
        self._own = GitHubSession(self._root, auth)
        self._installed: dict[str, GitHubSession] = {}
        self._identity: Identity | None = None
        self.downloads = httpx.Client(base_url=self._root, timeout=transfer.TIMEOUT)

    def me(self) -> Identity:
        if self._identity is None and self._app:
            app = shapes.read(App, self._own.call("GET", "/app")[1])
            self._identity = Identity(f"{app.slug}[bot]", True, app.permissions, app.events)
        elif self._identity is None:
            self._identity = who_am_i(
                lambda: self._own.call("GET", "/user")[1], self.kind, in_job=self._in_job
            )
        return self._identity

    def repo(self, name: str) -> Repo:
        api = GitHubApi(self, name)
        return GitHubRepo(name, api, self.me, api.git_access)

    def close(self) -> None:
        for session in (self._own, *self._installed.values()):
            session.close()
        self.downloads.close()

    def session(self, repo: str) -> GitHubSession:
        if self._app is None:
            return self._own
        if (session := self._installed.get(repo)) is None:
            try:
                _, installation = self._own.call("GET", f"/repos/{segments(repo)}/installation")
            except NotFound:
                raise NotFound(f"the GitHub App is not installed on {repo}") from None
            session = GitHubSession(self._root, self._app.get_installation_auth(installation["id"]))
            self._installed[repo] = session
        return session

    def forget(self, repo: str) -> bool:
        """Drop an installation's token. True if there was one, so that another is worth trying."""
        return self._installed.pop(repo, None) is not None


class GitHubApi:
    page_size: Query = {"per_page": 100}

    def __init__(self, forge: GitHub, repo: str) -> None:
        self._forge = forge
        self._repo = repo
        self._root = f"/repos/{segments(repo)}"

    def call(
        self, method: str, path: str, query: Query | None = None, body: Mapping[str, Any] | None = None
    ) -> Reply:
        try:
            return self._forge.session(self._repo).call(method, self._root + path, query, body)
        except BadCredentials:
            # A request that got a 401 was not carried out, so even a write may be sent again.
            if not self._forge.forget(self._repo):
                raise
            return self._forge.session(self._repo).call(method, self._root + path, query, body)

    @contextmanager
    def download(self, path: str) -> Iterator[Iterator[bytes]]:
        try:
            header = {"Authorization": f"Bearer {self._forge.session(self._repo).token()}"}
            with transfer.download(self._forge.downloads, self._root + path, header) as chunks:
                yield chunks
        except BadCredentials:
            self._forge.forget(self._repo)
            raise

    def git_access(self) -> GitAccess:
        token = self._forge.session(self._repo).token()
        return git_access(f"{self._forge.url}/{self._repo}.git", "x-access-token", token)


def _app_auth(app_id: str | None, key: str | None) -> Auth.AppAuth:
    if not app_id or not key:
        raise UserError("A GitHub App needs both its id and its private key.")
    auth = Auth.AppAuth(app_id.strip(), key)
    try:
        auth.create_jwt()
    except Exception:  # PyJWT and cryptography each have their own, and may quote the key.
        raise UserError("The GitHub App's key is not a private key in PEM format.") from None
    return auth
