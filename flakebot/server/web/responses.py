"""Pages, JSON and errors, all under the same protective headers."""

import json
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.routing import APIRoute

from flakebot.render.html import content_policy, templates
from flakebot.render.text import clip, plural
from flakebot.server.web.login import TooManyGuesses
from flakebot.server.web.pages import DAYS, PageNotFound

PREFIX = "/dashboard"

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": f"{content_policy()}; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class DashboardRoute(APIRoute):
    """Answers mistakes with a page or with JSON, and leaves the handlers of the app alone."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                response = await handle(request)
            except HTTPException as error:
                response = _problem(request, error.status_code, error.detail)
            except RequestValidationError as error:
                first = error.errors()[0]
                response = _problem(request, 400, f"{first['loc'][-1]}: {first['msg']}.")
            except PageNotFound as error:
                response = _problem(request, 404, str(error))
            except TooManyGuesses:
                response = _problem(request, 429, "Too many wrong passwords. Try again in a minute.")
                response.headers["Retry-After"] = "60"
            response.headers.update(_HEADERS)
            return response

        return answer


def no_such_page(request: Request, _: Exception) -> Response:
    """Outside the dashboard, only a browser gets a page."""
    path = request.url.path.removeprefix(request.scope.get("root_path", ""))
    if path.startswith(f"{PREFIX}/"):
        home = "./" + "../" * (path.count("/") - 2)
    elif "text/html" in request.headers.get("Accept", ""):
        home = "./" + "../" * (path.count("/") - 1) + f"{PREFIX[1:]}/"
    else:
        return JSONResponse({"detail": "Not Found"}, 404)
    response = _problem(request, 404, "There is nothing at this address.", home)
    response.headers.update(_HEADERS)
    return response


def html(template: str, status: int = 200, **context: Any) -> Response:
    page = templates("flakebot.server.web").get_template(template)
    now = datetime.now(UTC)
    return HTMLResponse(
        page.render(link=link, usual_days=DAYS, ago=lambda then: ago(then, now), **context), status
    )


def data(document: dict[str, Any], status: int = 200) -> Response:
    return Response(json.dumps(document, allow_nan=False), status, media_type="application/json")


def link(page: str, /, **query: object) -> str:
    """Relative, like every address in the pages, so that a proxy may serve them under any path."""
    given = {name: value for name, value in query.items() if value}
    return f"./{page}?{urlencode(given, errors='replace')}" if given else f"./{page}"


def ago(then: datetime, now: datetime) -> str:
    seconds = (now - then).total_seconds()
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{plural(int(seconds // length), unit)} ago"
    return "just now"


def _problem(request: Request, status: int, message: str, home: str = "./") -> Response:
    folder, _, page = request.url.path.rpartition("/")
    message = clip(message, 500)
    if folder.endswith("/api"):
        response = data({"error": message}, status)
    elif status == 401:
        response = html("login.html", status, then=f"{page}?{request.url.query}", wrong=False)
    else:
        response = html("problem.html", status, message=message, home=home)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
