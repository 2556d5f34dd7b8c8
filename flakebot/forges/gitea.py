"""Gitea, through httpx. The bot needs no more than a write collaborator's rights."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

import httpx
from pydantic import BaseModel

from flakebot.forges import shapes, transfer
from flakebot.forges.credential import Credential
from flakebot.forges.errors import Moved, RetryLater
from flakebot.forges.gitea_repo import GiteaRepo
from flakebot.forges.gitea_version import GiteaVersion
from flakebot.forges.protocol import Repo
from flakebot.forges.renames import Renames
from flakebot.forges.rest import Query, RenamableApi, Reply, git_access, who_am_i
from flakebot.forges.values import GitAccess, Identity, Kind


class ServerJson(BaseModel):
    version: str


class Gitea:
    kind: Kind = "gitea"

    def __init__(self, url: str, token: str, *, in_job: bool = False) -> None:
        self.url = url
        self.renames = Renames()
        self.client = transfer.open_client(f"{url}/api/v1", {"Authorization": f"token {token}"})
        self._in_job = in_job
        self._token = token
        self._credential = Credential()
        self._identity: Identity | None = None
        self._version: GiteaVersion | None = None
        self._repos: dict[str, GiteaRepo] = {}

    def check(self) -> None:
        self.version().check()

    def limits_job_tokens(self) -> bool:
        return self.version().limits_job_tokens

    def rejects_us(self) -> bool:
        return self._credential.rejected

    def version(self) -> GiteaVersion:
        if self._version is None:
            self._version = GiteaVersion(shapes.read(ServerJson, self.call("GET", "/version")[1]).version)
        return self._version

    def me(self) -> Identity:
        if self._identity is None:
            self._identity = who_am_i(lambda: self.call("GET", "/user")[1], self.kind, in_job=self._in_job)
        return self._identity

    def repo(self, name: str) -> Repo:
        # Kept, because a repository remembers which run number has which id.
        if name not in self._repos:
            self._repos[name] = GiteaRepo(name, GiteaApi(self, name), self.me, self)
        return self._repos[name]

    def git_access(self, repo: str) -> GitAccess:
        return git_access(f"{self.url}/{repo}.git", "flakebot", self._token)

    def call(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        body: Mapping[str, Any] | None = None,
        *,
        follow: bool = False,
    ) -> Reply:
        request, root = f"{method} {path}", self.client.base_url
        with self._credential.request(request):
            try:
                reply = self.client.request(method, path, params=query, json=body, follow_redirects=follow)
            except httpx.RequestError as error:
                raise RetryLater(f"{request}: cannot reach {root}: {error!r}") from None
            if not reply.is_success:
                raise transfer.failure(request, reply.status_code, reply.headers, reply.text, time.time())
        try:
            return reply.headers, reply.json() if reply.content else None
        except ValueError:
            raise RetryLater(f"{request}: the reply is not JSON; is {root} Gitea?") from None

    def close(self) -> None:
        self.client.close()


class GiteaApi(RenamableApi):
    page_size: Query = {"limit": 50}

    def __init__(self, forge: Gitea, repo: str) -> None:
        super().__init__(forge.renames, repo)
        self._forge = forge

    def call(
        self, method: str, path: str, query: Query | None = None, body: Mapping[str, Any] | None = None
    ) -> Reply:
        try:
            return self._forge.call(method, self._root + path, query, body)
        except Moved as moved:
            # Only within the repositories of this server: a move to another host is the operator's to make.
            if not moved.location.startswith(("/", f"{self._forge.url}/")):
                raise
            found = self._forge.call("GET", self._root, follow=True)[1]
            self.rename(shapes.read(shapes.RepositoryJson, found).full_name)
            return self._forge.call(method, self._root + path, query, body)

    def download(self, path: str) -> AbstractContextManager[Iterator[bytes]]:
        return transfer.download(self._forge.client, self._root + path)
