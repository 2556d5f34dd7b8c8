"""A process that only runs jobs. It takes no webhook, polls no forge and starts no nightly."""

import logging
import signal
import threading

from fastapi import FastAPI

from flakebot.server import service
from flakebot.server.context import Bot
from flakebot.server.operations import monitoring

log = logging.getLogger(__name__)


def work(bot: Bot, port: int | None) -> None:
    """Until SIGTERM or Ctrl-C."""
    labels = ", ".join(bot.settings.labels) or "none"
    if port:
        app = FastAPI(title="flakebot worker", openapi_url=None)
        app.add_api_route("/healthz", lambda: {"status": "ok"})
        monitoring.install(app, bot)
        with service.listening(app, bot.settings.host, port) as answer, service.working(bot, watching=False):
            log.info("working, on %s:%d; labels: %s", bot.settings.host, port, labels)
            answer()
        return
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with service.working(bot, watching=False):
        log.info("working; labels: %s", labels)
        stop.wait()
