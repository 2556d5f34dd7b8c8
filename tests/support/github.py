"""A fake GitHub Enterprise Server on loopback: real git over HTTP, signed webhooks, limits, faults on demand.

hub.fail("POST", "/issues$", after_write=True)      # the issue is opened, and the reply is a 502
hub.limit_rate(30)                                  # the next request is told to wait
hub.expire_tokens()                                 # an App's installation tokens stop working
hub.rename(old, new)                                # the old name redirects
with hub.outage(): ...                              # connections are dropped
hub.deliveries, hub.redeliver(delivery)             # what was sent; `hub.hold = True` sends nothing
"""

import base64
import hashlib
import hmac
import json
import os
import re
import secrets
import shutil
import subprocess
import tempfile
import threading
import time
import traceback
import uuid
from bisect import bisect
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import httpx
import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support import github_actions, github_code, github_issues  # noqa: F401  They fill ROUTES.
from tests.support.github_routing import RANKS, ROUTES, Download, Listing, Refusal, found
from tests.support.github_state import Repository, public

API = "/api/v3"
API_VERSION = "2022-11-28"
APP = "flakebot[bot]"
PEOPLE = ("owner", "flakebot", "writer", "reader", "stranger")


class FakeGitHub:
    """With `schemas`, whatever departs from GitHub's description is added to `faults`."""

    app_id = "1234"
    requests_an_hour = 5000
    creations_a_minute = 80

    def __init__(self, schemas=None):
        self.schemas, self.faults, self.repos = schemas, [], {}
        self.tokens = {name: f"ghp_{secrets.token_hex(18)}" for name in PEOPLE}
        self.installation, self.app_events = (
            1,
            ["workflow_run", "issue_comment", "issues", "pull_request", "push"],
        )
        self.app_rights = dict.fromkeys(("actions", "checks", "issues", "pull_requests", "statuses"), "write")
        self.app_rights |= {"contents": "write", "metadata": "read"}
        self.requests, self.deliveries, self.hold, self.down = [], [], False, False
        self.lock = threading.RLock()
        self._logins = {token: name for name, token in self.tokens.items()}
        self._planned, self._blobs, self._moved, self._counted = [], {}, {}, []

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="flakebot-github-"))
        # Downloads come from a second origin, as on GitHub, which must never be sent a token.
        self._servers = [serve(self._answer), serve(self._blob)]
        self.url, self._blob_url = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)
        self._postman = ThreadPoolExecutor(1)
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()
        self._postman.shutdown(cancel_futures=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def serve_tls(self, context):
        """A second address for the same server."""
        self._servers.append(serve(self._answer, context))
        return f"https://127.0.0.1:{self._servers[-1].server_port}"

    def create(self, name, private=True, parent=None):
        self.repos[name] = Repository(self, name, private, parent)
        return self.repos[name]

    def rename(self, old, new):
        repo = self.repos[new] = self.repos.pop(old)
        repo.folder = repo.folder.rename(self.folder / f"{new}.git")
        repo.name = repo.link["full_name"] = new
        self._moved[old] = new

    @property
    def counted(self):
        """The bot's requests that count against the hourly limit, which a 304 does not."""
        return list(self._counted)

    # Faults. They strike the bot only, so that a test can go on looking.

    def fail(
        self, method, pattern, status=502, times=1, after_write=False, headers=None, message="Server Error"
    ):
        plan = SimpleNamespace(method=method, pattern=pattern, after_write=after_write)
        plan.refusal = Refusal(status, message, headers)
        self._planned += [plan] * times

    def limit_rate(self, seconds, times=1):
        message = "You have exceeded a secondary rate limit."
        self.fail(None, "", 403, times, headers={"Retry-After": str(seconds)}, message=message)

    def revoke(self, login):
        del self._logins[self.tokens[login]]

    def restore(self, login):
        self._logins[self.tokens[login]] = login

    def expire_tokens(self):
        self._logins = {token: name for token, name in self._logins.items() if name != APP}

    @contextmanager
    def outage(self):
        self.down = True
        try:
            yield
        finally:
            self.down = False

    # The App

    @cached_property
    def _key(self):
        return rsa.generate_private_key(65537, 2048)

    @property
    def app_key(self):
        how = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
        return self._key.private_bytes(*how, serialization.NoEncryption()).decode()

    def installation_token(self):
        token = f"ghs_{secrets.token_hex(40)}"
        self._logins[token] = APP
        return {"token": token, "expires_at": f"{datetime.now(UTC) + timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}"}

    def token_for(self, login):
        token = f"ghs_{secrets.token_hex(18)}"
        self._logins[token] = login
        return token

    # Webhooks

    def deliver(self, hooks, event, payload):
        for hook in (hook for hook in hooks if event in hook["events"]):
            body = json.dumps(self.schemas.delivery(event, payload, self.faults) if self.schemas else payload)
            signature = hmac.new(hook["_secret"].encode(), body.encode(), hashlib.sha256).hexdigest()
            headers = {"X-GitHub-Event": event, "X-GitHub-Delivery": str(uuid.uuid4())}
            headers |= {"X-Hub-Signature-256": f"sha256={signature}", "Content-Type": "application/json"}
            delivery = SimpleNamespace(
                url=hook["config"]["url"], event=event, headers=headers, body=body.encode()
            )
            self.deliveries.append(delivery)
            if not self.hold:
                self._postman.submit(self.redeliver, delivery)

    def redeliver(self, delivery):
        """The receiver's status, or None if it is not there. GitHub does not try again."""
        with suppress(httpx.TransportError):
            how = {"headers": delivery.headers, "timeout": 60, "trust_env": False}
            return httpx.post(delivery.url, content=delivery.body, **how).status_code

    # Requests

    def _answer(self, method, path, query, headers, body):
        by = self._login(headers.get("Authorization", ""))
        is_bot = by in ("flakebot", APP, "jwt")
        if self.down and is_bot:
            return None
        try:
            if not by:
                raise Refusal(401, "Bad credentials", {"WWW-Authenticate": 'Basic realm="GitHub"'})
            if not path.startswith(API):
                return self._git(by, method, path, query, headers, body)
            with self.lock:
                if is_bot and headers.get("X-GitHub-Api-Version") != API_VERSION:
                    self.faults.append(f"{method} {path} names no API version")
                plan = self._admit(by, method, path) if is_bot else None
                if plan and not plan.after_write:
                    raise plan.refusal
                self._redirect(method, path, query)
                status, sent, content = self._rest(
                    by, method, path.removeprefix(API), dict(parse_qsl(query)), body
                )
                if plan:
                    raise plan.refusal
                if (method, status) == ("GET", 200):
                    # It is of the body alone, and differs from token to token.
                    tagged = headers["Authorization"].encode() + content
                    sent["ETag"] = f'W/"{hashlib.sha256(tagged).hexdigest()}"'
                    if headers.get("If-None-Match") == sent["ETag"]:
                        del self._counted[len(self._counted) - is_bot :]
                        return 304, {"ETag": sent["ETag"]}, b""
                return status, sent, content
        except Refusal as refusal:
            return refusal.status, refusal.headers, json.dumps({"message": refusal.message}).encode()
        except Exception:
            self.faults.append(traceback.format_exc())
            return 500, {}, b""

    def _redirect(self, method, path, query):
        name = "/".join(path.removeprefix(f"{API}/repos/").split("/")[:2])
        if name in self._moved:
            location = f"{self.url}{path.replace(name, self._moved[name], 1)}{'?' * bool(query)}{query}"
            raise Refusal(301 if method == "GET" else 307, "Moved Permanently", {"Location": location})

    def _login(self, header):
        scheme, _, token = header.partition(" ")
        if scheme == "Basic":
            token = base64.b64decode(token).decode().partition(":")[2]
        if token.count(".") == 2:
            with suppress(jwt.InvalidTokenError):
                claims = jwt.decode(token, self._key.public_key(), ["RS256"], issuer=self.app_id)
                return "jwt" if claims["exp"] <= time.time() + 600 else None
        return self._logins.get(token)

    def _admit(self, by, method, path):
        at = time.time()
        hour = self._counted[bisect(self._counted, at - 3600, key=lambda r: r.at) :]
        if len(hour) >= self.requests_an_hour:
            spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(hour[0].at) + 3600)}
            raise Refusal(403, "API rate limit exceeded", spent)
        if (
            method == "POST"
            and sum(r.method == "POST" and r.at > at - 60 for r in hour) >= self.creations_a_minute
        ):
            raise Refusal(403, "You have exceeded a secondary rate limit. Please wait a few minutes.")
        self.requests.append(SimpleNamespace(by=by, method=method, path=path, at=at))
        self._counted.append(self.requests[-1])
        for plan in self._planned:
            if plan.method in (None, method) and re.search(plan.pattern, path):
                self._planned.remove(plan)
                return plan
        return None

    def _open(self, name, by, needs):
        repo = found(self.repos.get(name.lower()))
        if needs != "jwt":
            right = repo.rights.get(by, "none" if repo.link["private"] else "read")
            found(right != "none" and (needs != "admin" or right == "admin"))
            if RANKS.index(right) < RANKS.index(needs):
                raise Refusal(403, "Must have push access")
        return repo

    def _rest(self, by, method, path, query, body):
        route = found(next((r for r in ROUTES if r.method == method and r.pattern.fullmatch(path)), None))
        if (route.needs == "jwt") != (by == "jwt"):
            raise Refusal(401, "Bad credentials")
        names = {name: unquote(text) for name, text in route.pattern.fullmatch(path).groupdict().items()}
        repo = self._open(f"{names['owner']}/{names['repo']}", by, route.needs) if "repo" in names else None
        ask = SimpleNamespace(hub=self, by=by, query=query, body=json.loads(body or "null"), **names)
        if self.schemas:
            self.schemas.request(method, route.template, query, ask.body, self.faults)
        reply, headers = route.handle(repo, ask), {}
        if isinstance(reply, Download):
            self._blobs[name := f"/{secrets.token_hex(8)}"] = reply.content
            reply, headers = None, {"Location": self._blob_url + name}
        elif isinstance(reply, Listing):
            reply, headers = self._page(reply, path, query)
        reply = public(reply)
        if self.schemas:
            reply = self.schemas.reply(method, route.template, route.status, reply, self.faults)
        content = b"" if reply is None else json.dumps(reply).encode()
        return route.status, headers | {"Content-Type": "application/json"}, content

    def _page(self, listing, path, query):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        items = listing.items[(page - 1) * size : page * size]
        link = f'<{self.url}{API}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        headers = {"Link": link} if page * size < len(listing.items) else {}
        return {"total_count": len(listing.items), listing.key: items} if listing.key else items, headers

    def _blob(self, method, path, query, headers, body):
        if "Authorization" in headers:
            self.faults.append("a token was sent to the download host")
        return (200, {}, self._blobs.pop(path)) if path in self._blobs else (403, {}, b"")

    def _git(self, by, method, path, query, headers, body):
        pushing = "git-receive-pack" in path + query
        repo = self._open(path.lstrip("/").partition(".git/")[0], by, "write" if pushing else "read")
        env = {"PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": str(self.folder), "GIT_HTTP_EXPORT_ALL": "1"}
        env |= {"REQUEST_METHOD": method, "PATH_INFO": path, "QUERY_STRING": query, "REMOTE_USER": by}
        env |= {
            "CONTENT_TYPE": headers.get("Content-Type", ""),
            "GIT_PROTOCOL": headers.get("Git-Protocol", ""),
        }
        env |= {"HTTP_CONTENT_ENCODING": headers.get("Content-Encoding", "")}
        output = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout
        if pushing and method == "POST":
            with self.lock:
                repo.pushed(by)
        head, _, content = output.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(fields.pop("Status", "200")[:3]), fields, content


def serve(answer, tls=None):
    """`answer(method, path, query, headers, body)` gives status, headers and body, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            address = urlsplit(self.path)
            if reply := answer(self.command, address.path, address.query, self.headers, self.body()):
                status, headers, content = reply
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(content)}.items():
                    self.send_header(name, value)
                with suppress(ConnectionError):
                    self.end_headers()
                    self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

        def body(self):
            if self.headers.get("Transfer-Encoding") != "chunked":
                return self.rfile.read(int(self.headers.get("Content-Length", 0)))
            chunks = []
            while size := int(self.rfile.readline(), 16):
                chunks.append(self.rfile.read(size + 2)[:-2])
            self.rfile.readline()
            return b"".join(chunks)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.socket.listen(128)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    return server
