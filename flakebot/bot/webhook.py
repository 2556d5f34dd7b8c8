"""The bot's HTTP routes. A delivery is checked, queued and answered; the work happens in jobs."""

import logging

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from flakebot.bot.context import Bot
from flakebot.bot.jobs.queue import QueueFull
from flakebot.bot.jobs.retry import is_outage
from flakebot.bot.routing import route
from flakebot.forges.errors import BadSignature, MalformedPayload
from flakebot.forges.webhooks import read_delivery

log = logging.getLogger(__name__)

MAX_DELIVERY = 25 * 1024 * 1024
"""GitHub sends nothing larger."""


def router(bot: Bot) -> APIRouter:
    routes = APIRouter()
    secret = bot.settings.webhook_secret.get_secret_value() if bot.settings.webhook_secret else ""

    def accept(headers: dict[str, str], body: bytes) -> bool:
        event = read_delivery(headers, body, secret)
        return event is not None and route(bot, event)

    @routes.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @routes.post("/webhook", status_code=202)
    async def webhook(request: Request) -> dict[str, bool]:
        body = await _body(request)
        try:
            return {"queued": await run_in_threadpool(accept, dict(request.headers), body)}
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
