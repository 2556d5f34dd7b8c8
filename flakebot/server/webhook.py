"""The bot's HTTP routes. A delivery is checked, queued and answered; the work happens in jobs."""

import asyncio
import logging

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from flakebot.forges.errors import BadSignature, MalformedPayload
from flakebot.forges.webhooks import read_delivery
from flakebot.server.context import Bot
from flakebot.server.jobs.retry import is_outage
from flakebot.server.jobs.task import Task
from flakebot.server.queue.client import QueueFull
from flakebot.server.queue.inbox import Inbox
from flakebot.server.routing import task_for

log = logging.getLogger(__name__)

MAX_DELIVERY = 25 * 1024 * 1024
"""GitHub sends nothing larger."""


def router(bot: Bot) -> APIRouter:
    routes = APIRouter()
    secret = bot.settings.webhook_secret.get_secret_value() if bot.settings.webhook_secret else ""
    inbox = Inbox(bot.queue, bot.settings.queue_limit)

    def read(headers: dict[str, str], body: bytes) -> Task | None:
        event = read_delivery(headers, body, secret)
        return task_for(bot, event) if event else None

    @routes.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    async def webhook(request: Request) -> JSONResponse:
        body = await _body(request)
        try:
            task = await run_in_threadpool(read, dict(request.headers), body)
            queued = task is not None and await asyncio.wrap_future(inbox.offer(task))
            return JSONResponse({"queued": queued}, 202)
        except BadSignature as error:
            raise HTTPException(401, str(error)) from None
        except MalformedPayload as error:
            raise HTTPException(400, str(error)) from None
        except QueueFull as error:
            raise HTTPException(503, f"{error}; a later poll will find this event") from None
        except Exception as error:
            if not is_outage(error):
                raise
            log.warning("a delivery is left to the next poll: %s", error)
            raise HTTPException(503, "the database is away; the next poll will find this event") from None

    # A plain route: it has no parameter for FastAPI to work out at each delivery.
    routes.add_route("/webhook", webhook, methods=["POST"])
    return routes


async def _body(request: Request) -> bytes:
    too_large = HTTPException(413, f"a delivery may be at most {MAX_DELIVERY // 1024**2} MiB")
    if int(request.headers.get("content-length", 0)) > MAX_DELIVERY:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_DELIVERY:
            raise too_large
    return bytes(body)
