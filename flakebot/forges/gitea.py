"""Gitea, through httpx. The bot needs no more than a write collaborator's rights."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import httpx

from flakebot.forges import transfer
from flakebot.forges.errors import RetryLater
from flakebot.forges.gitea_repo import GiteaRepo
from flakebot.forges.protocol import Repo
from flakebot.forges.rest import Query, git_access, segments, who_am_i
from flakebot.forges.values import Identity, Kind


@dataclass
class GiteaApi:
    client: httpx.Client
    root: str
    page_size: Query = field(default_factory=lambda: {"limit": 50})

    def call(
        self, method: str, path: str, query: Query | None = None, body: Mapping[str, Any] | None = None
    ) -> tuple[Mapping[str, str], Any]:
        request = f"{method} {self.root}{path}"
        try:
            reply = self.client.request(method, self.root + path, params=query, json=body)
        except httpx.RequestError as error:
            raise RetryLater(f"{request}: cannot reach {self.client.base_url}: {error!r}") from None
        if not reply.is_success:
            raise transfer.failure(request, reply.status_code, reply.headers, reply.text, time.time())
        try:
            return reply.headers, reply.json() if reply.content else None
        except ValueError:
            raise RetryLater(f"{request}: the reply is not JSON; is {self.client.base_url} Gitea?") from None

    def download(self, path: str) -> AbstractContextManager[Iterator[bytes]]:
        return transfer.download(self.client, self.root + path)


class Gitea:
    kind: Kind = "gitea"

    def __init__(self, url: str, token: str, *, in_job: bool = False) -> None:
        self.url = url
        self._in_job = in_job
        self._token = token
        self._client = httpx.Client(
            base_url=f"{url}/api/v1", headers={"Authorization": f"token {token}"}, timeout=transfer.TIMEOUT
        )
        self._server = GiteaApi(self._client, "")
        self._identity: Identity | None = None
        self._repos: dict[str, GiteaRepo] = {}

    def me(self) -> Identity:
        if self._identity is None:
            self._identity = who_am_i(
                lambda: self._server.call("GET", "/user")[1], self.kind, in_job=self._in_job
            )
        return self._identity

    def repo(self, name: str) -> Repo:
        # Kept, because a repository remembers which run number has which id.
        if name not in self._repos:
            api = GiteaApi(self._client, f"/repos/{segments(name)}")
            access = git_access(f"{self.url}/{name}.git", "flakebot", self._token)
            self._repos[name] = GiteaRepo(name, api, self.me, server=self._server, access=access)
        return self._repos[name]

    def close(self) -> None:
        self._client.close()
