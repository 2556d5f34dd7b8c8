"""GitHub and GitHub Enterprise Server. This is the one module that imports PyGithub.

PyGithub signs in, renews an App's tokens and paces requests. Replies are read by the same shapes as Gitea's.
"""

import json
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode, urlsplit

from github import Auth, Github, GithubException
from pydantic import BaseModel

from flakebot.forges import shapes, transfer
from flakebot.forges.credential import Credential
from flakebot.forges.errors import BadCredentials, Moved, NotFound, Refused, RetryLater
from flakebot.forges.etags import KeptReplies
from flakebot.forges.github_repo import GitHubRepo
from flakebot.forges.protocol import Repo
from flakebot.forges.renames import Renames
from flakebot.forges.rest import Query, RenamableApi, Reply, git_access, segments, who_am_i
from flakebot.forges.values import GITHUB_API_VERSION, GitAccess, Identity, Kind, is_githubs_own
from flakebot.model.errors import UserError
from flakebot.settings.authorities import authorities


class App(BaseModel):
    slug: str
    permissions: dict[str, str]
    events: tuple[str, ...]


def api_root(url: str) -> str:
    return f"https://api.{urlsplit(url).hostname}" if is_githubs_own(url) else f"{url}/api/v3"


class GitHubSession:
    """One credential. Its requests go one at a time, as GitHub asks and PyGithub's connection needs."""

    def __init__(self, root: str, auth: Auth.Auth) -> None:
        self._auth = auth
        self._lock = threading.Lock()
        self._kept = KeptReplies()
        self.credential = Credential()
        self._github = Github(
            base_url=root,
            auth=auth,
            api_version=GITHUB_API_VERSION,
            verify=str(authorities() or "") or True,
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
        """A read is conditional where an earlier reply is at hand."""
        what, query = f"{method} {path}", dict(query or {})
        address = f"{what}?{urlencode(query)}"
        with self._lock, self.credential.request(what):
            self._sign_in()
            kept = self._kept.get(address)
            with _translated(what):
                status, headers, text = self._github.requester.requestJson(
                    method, path, query, {"If-None-Match": kept.etag} if kept else {}, body
                )
                if kept and status == 304:
                    return {"link": kept.link}, json.loads(kept.text)
                if status >= 300:
                    raise transfer.failure(what, status, headers, text, time.time())
                reply = json.loads(text) if text else None
            # An ETag is of the body, so that of a full last page would not tell when another follows.
            full = isinstance(reply, list) and len(reply) == query.get("per_page")
            if method == "GET" and "etag" in headers and (not full or '"next"' in headers.get("link", "")):
                self._kept.keep(address, headers, text)
            return headers, reply

    def token(self) -> str:
        with self._lock:
            return self._sign_in()

    def _sign_in(self) -> str:
        try:
            with _translated("signing in"):
                return self._auth.token
        except NotFound as error:  # The App was removed, and may be back under another installation id.
            raise BadCredentials(str(error)) from None

    def close(self) -> None:
        self._github.close()


@contextmanager
def _translated(what: str) -> Iterator[None]:
    try:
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
        self._installations: dict[str, int] = {}
        # The repositories of an installation share its token and its rate limit.
        self._installed: dict[int, GitHubSession] = {}
        self._identity: Identity | None = None
        self.renames = Renames()
        self.downloads = transfer.open_client(self._root, {"X-GitHub-Api-Version": GITHUB_API_VERSION})

    def check(self) -> None:
        pass

    def limits_job_tokens(self) -> bool:
        return True

    def rejects_us(self) -> bool:
        return any(session.credential.rejected for session in (self._own, *self._installed.values()))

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
        if (number := self._installations.get(repo)) is None:
            try:
                _, installation = self._own.call("GET", f"/repos/{segments(repo)}/installation")
            except NotFound:
                raise NotFound(f"the GitHub App is not installed on {repo}") from None
            number = self._installations[repo] = installation["id"]
        if (session := self._installed.get(number)) is None:
            session = GitHubSession(self._root, self._app.get_installation_auth(number))
            session = self._installed.setdefault(number, session)
        return session

    def forget(self, repo: str) -> bool:
        """Drop an installation's token. True if another is worth trying."""
        if (number := self._installations.pop(repo, None)) is not None:
            self._installed.pop(number, None)
        return self._app is not None


class GitHubApi(RenamableApi):
    page_size: Query = {"per_page": 100}

    def __init__(self, forge: GitHub, repo: str) -> None:
        super().__init__(forge.renames, repo)
        self._forge = forge

    def call(
        self, method: str, path: str, query: Query | None = None, body: Mapping[str, Any] | None = None
    ) -> Reply:
        """A request that got a 401 or a redirect was not carried out, so even a write may be sent again."""
        try:
            return self._session.call(method, self._root + path, query, body)
        except BadCredentials:
            if not self._forge.forget(self.name):
                raise
        except Moved:  # PyGithub follows the 301 of a read, but not the 307 of a write.
            self.rename(
                shapes.read(shapes.RepositoryJson, self._session.call("GET", self._root)[1]).full_name
            )
        return self._session.call(method, self._root + path, query, body)

    @contextmanager
    def download(self, path: str) -> Iterator[Iterator[bytes]]:
        try:
            header = {"Authorization": f"Bearer {self._session.token()}"}
            with transfer.download(self._forge.downloads, self._root + path, header) as chunks:
                yield chunks
        except BadCredentials:
            self._forge.forget(self.name)
            raise

    def git_access(self) -> GitAccess:
        return git_access(f"{self._forge.url}/{self.name}.git", "x-access-token", self._session.token())

    @property
    def _session(self) -> GitHubSession:
        return self._forge.session(self.name)


def _app_auth(app_id: str | None, key: str | None) -> Auth.AppAuth:
    if not app_id or not key:
        raise UserError("A GitHub App needs both its id and its private key.")
    auth = Auth.AppAuth(app_id.strip(), key)
    try:
        auth.create_jwt()
    except Exception:  # PyJWT and cryptography each have their own, and may quote the key.
        raise UserError("The GitHub App's key is not a private key in PEM format.") from None
    return auth
