"""The dashboard's addresses. It only reads, and only for somebody who knows the password."""

import re
import time
from datetime import UTC, datetime
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from flakebot.model.result import Cause
from flakebot.server.web import api
from flakebot.server.web.login import SESSION_SECONDS, Login
from flakebot.server.web.pages import DAYS, Days, Filters, Pages
from flakebot.server.web.responses import PREFIX, DashboardRoute, data, html, link, no_such_page
from flakebot.settings.bot import BotSettings
from flakebot.store import Store

_COOKIE = "flakebot_session"
_LARGEST_FORM = 16_384


def add_dashboard(app: FastAPI, store: Store, settings: BotSettings) -> None:
    app.include_router(dashboard(store, settings))
    if settings.dashboard_password:
        app.add_exception_handler(404, no_such_page)


def dashboard(store: Store, settings: BotSettings) -> APIRouter:
    """With no password set, the router has no routes."""
    router = APIRouter(include_in_schema=False)
    if settings.dashboard_password:
        login = Login(settings.dashboard_password.get_secret_value(), store)
        for path in ("/", PREFIX):
            router.add_api_route(path, lambda: RedirectResponse(f".{PREFIX}/"))
        router.include_router(_login_routes(login), prefix=PREFIX)
        router.include_router(_signed_in_routes(store, settings, login), prefix=PREFIX)
    return router


def _signed_in_routes(store: Store, settings: BotSettings, login: Login) -> APIRouter:
    def admit(request: Request) -> None:
        if login.in_session(request.cookies.get(_COOKIE, ""), time.time()):
            return
        scheme, _, password = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not login.accepts(password, _address(request), time.time()):
            raise HTTPException(401, "Send the dashboard's password as `Authorization: Bearer PASSWORD`.")

    router = APIRouter(route_class=DashboardRoute, dependencies=[Depends(admit)])
    pages = Pages(store, settings.repos, settings.mass_failure)
    forge = {"url": settings.url, "pulls": "pull" if settings.forge == "github" else "pulls"}
    forge["prefix"] = settings.command_prefix

    @router.get("/")
    def tests(filters: Annotated[Filters, Query()]) -> Response:
        ranking = pages.ranking(filters, datetime.now(UTC))
        if filters.page > ranking.pages:
            return RedirectResponse(link("", **filters.but(page=ranking.pages)), 303)
        return html("tests.html", page=ranking, repos=settings.repos, causes=list(Cause))

    @router.get("/api/tests")
    def tests_json(filters: Annotated[Filters, Query()]) -> Response:
        return data(api.ranking(pages.ranking(filters, datetime.now(UTC))))

    @router.get("/test")
    def test(repo: str, test: str, result: int | None = None, days: Days = DAYS) -> Response:
        page = pages.history(repo, test, days, datetime.now(UTC))
        if result is None:
            return html("test.html", page=page, forge=forge)
        return html("experiment.html", page=page, shown=page.result(result), forge=forge)

    @router.get("/api/test")
    def test_json(repo: str, test: str, days: Days = DAYS) -> Response:
        return data(api.history(pages.history(repo, test, days, datetime.now(UTC))))

    @router.get("/scan")
    def scan(repo: str = "") -> Response:
        return html("last_scan.html", page=pages.scan(repo), repos=settings.repos, forge=forge)

    @router.get("/api/scan")
    def scan_json(repo: str = "") -> Response:
        return data(api.scan(pages.scan(repo)))

    @router.get("/queue")
    def queue() -> Response:
        return html("queue.html", page=pages.queue(), forge=forge)

    @router.get("/api/queue")
    def queue_json() -> Response:
        return data(api.queue(pages.queue()))

    return router


def _login_routes(login: Login) -> APIRouter:
    router = APIRouter(route_class=DashboardRoute)

    @router.get("/login")
    def form() -> Response:
        return html("login.html", then="", wrong=False)

    @router.post("/login")
    async def log_in(request: Request) -> Response:
        fields = await _fields(request)
        then = fields.get("then", "")
        if not login.accepts(fields.get("password", ""), _address(request), time.time()):
            return html("login.html", 401, then=then, wrong=True)
        is_ours = re.fullmatch(r"(test|scan|queue)?\?[!-~]*", then)
        response = RedirectResponse(f"./{then.removesuffix('?') if is_ours else ''}", 303)
        # With no path, the browser keeps the cookie to the dashboard's folder, wherever a proxy puts that.
        session = login.new_session(time.time())
        response.set_cookie(
            _COOKIE, session, SESSION_SECONDS, path=None, httponly=True, secure=_is_https(request)
        )
        return response

    @router.post("/logout")
    def log_out(request: Request) -> Response:
        login.end_session(request.cookies.get(_COOKIE, ""), time.time())
        response = RedirectResponse("./login", 303)
        response.set_cookie(_COOKIE, "", max_age=0, path=None, httponly=True)
        return response

    return router


async def _fields(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_FORM:
            raise HTTPException(413, f"A login form is at most {_LARGEST_FORM:,} bytes.")
    return dict(parse_qsl(body.decode(errors="replace")))


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


def _is_https(request: Request) -> bool:
    return "https" in (request.url.scheme, request.headers.get("X-Forwarded-Proto"))
