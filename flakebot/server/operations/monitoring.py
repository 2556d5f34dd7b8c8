"""`/metrics` and `/readyz`. They need no login, so they name no repository, test or path."""

import shutil
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy.exc import SQLAlchemyError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from flakebot.server.context import Bot
from flakebot.server.queue.ticket import QUICK, REMOTE, TRIALS
from flakebot.store import census
from flakebot.store.jobs import JobState

LEAST_FREE_BYTES = 256 * 2**20


def install(app: FastAPI, bot: Bot) -> None:
    registry = CollectorRegistry()
    registry.register(_Fleet(bot))
    ProcessCollector(registry=registry)
    deliveries = Histogram(
        "flakebot_delivery_seconds", "Time to answer a webhook.", ["status"], registry=registry
    )

    app.add_middleware(_timing, deliveries)

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/readyz")
    def ready() -> JSONResponse:
        checks = {
            "database": _database_answers(bot),
            "disk": _free(bot) >= LEAST_FREE_BYTES,
            "jobs": bot.member.present,
            "credentials": not bot.forge.rejects_us(),
        }
        return JSONResponse(checks, 200 if all(checks.values()) else 503)


def _timing(app: ASGIApp, deliveries: Histogram) -> ASGIApp:
    async def timed(scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await app(scope, receive, noting)
        finally:
            if scope.get("path") == "/webhook":
                deliveries.labels(str(status)).observe(time.perf_counter() - started)

    return timed


def _database_answers(bot: Bot) -> bool:
    try:
        bot.store.workers.all()
    except SQLAlchemyError:
        return False
    return True


def _free(bot: Bot) -> int:
    return shutil.disk_usage(bot.settings.data).free


class _Fleet(Collector):
    """Read from the database at each scrape, so every process gives the same figures."""

    def __init__(self, bot: Bot) -> None:
        self._bot = bot

    def collect(self) -> Iterator[Metric]:
        try:
            stored = list(self._stored())
        except SQLAlchemyError:
            stored = []
        yield from stored
        yield GaugeMetricFamily("flakebot_database_up", "Whether the database answered.", bool(stored))
        yield GaugeMetricFamily("flakebot_disk_free_bytes", "In the data folder.", _free(self._bot))

    def _stored(self) -> Iterator[Metric]:
        store, now = self._bot.store, datetime.now(UTC)
        counts = Counter({(queue, state.value): 0 for queue in (QUICK, TRIALS, REMOTE) for state in JobState})
        waits = dict.fromkeys((QUICK, TRIALS, REMOTE), 0.0)
        for queue, state, count, oldest in census.of_jobs(store.db):
            counts[queue, state] = count
            if state == JobState.QUEUED:
                waits[queue] = (now - oldest).total_seconds()
        yield _gauge("flakebot_jobs", "Jobs that are on record.", ["queue", "state"], dict(counts))
        ages = {(queue,): seconds for queue, seconds in waits.items()}
        yield _gauge(
            "flakebot_oldest_queued_seconds", "The age of the oldest job that waits.", ["queue"], ages
        )
        results = {(kind, verdict or ""): count for kind, verdict, count in census.of_results(store.db)}
        yield _gauge("flakebot_results", "Results that are on record.", ["kind", "verdict"], results)
        workers = store.workers.live()
        yield GaugeMetricFamily("flakebot_workers", "Live processes.", len(workers))
        yield GaugeMetricFamily(
            "flakebot_slots", "Jobs that can run trials at once.", sum(w.slots for w in workers)
        )


def _gauge(name: str, meaning: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
