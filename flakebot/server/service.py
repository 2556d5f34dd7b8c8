"""The running bot: HTTP routes, the job runner and the clock."""

import fcntl
import logging
import signal
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

import uvicorn
from apscheduler.schedulers.background import BackgroundScheduler
from fastapi import FastAPI

from flakebot.forges.errors import ForgeError, Unsupported
from flakebot.model.errors import UserError
from flakebot.server import poll, webhook
from flakebot.server.context import Bot, check_forge
from flakebot.server.fleet.takeover import FleetMonitor
from flakebot.server.jobs.runner import JobRunner
from flakebot.server.member import BEATS
from flakebot.server.nightly import clock
from flakebot.server.operations import monitoring, retention
from flakebot.server.operations.logs import JsonFormatter
from flakebot.server.routing import KINDS
from flakebot.server.turns import turns
from flakebot.server.web.routes import add_dashboard
from flakebot.settings.masking import MaskingFormatter

log = logging.getLogger(__name__)

MEND_INTERVAL = 15


def create_app(bot: Bot) -> FastAPI:
    app = FastAPI(title="flakebot", openapi_url=None)
    app.include_router(webhook.router(bot))
    monitoring.install(app, bot)
    add_dashboard(app, bot.store, bot.settings)
    return app


def schedule(bot: Bot, scheduler: BackgroundScheduler) -> None:
    """What the clock starts only submits jobs, under ids that make replicas agree."""
    for repo, every, first in turns(bot.settings, bot.settings.poll_interval):
        scheduler.add_job(poll.poll, "interval", (bot, repo), seconds=every, next_run_time=first)
    clock.start(bot, scheduler)


def schedule_upkeep(bot: Bot, name: str, scheduler: BackgroundScheduler) -> None:
    """What every process does, workers too."""
    scheduler.add_job(bot.queue.mend, "interval", seconds=MEND_INTERVAL, next_run_time=datetime.now(UTC))
    scheduler.add_job(FleetMonitor(bot, name).look, "interval", seconds=bot.settings.takeover / BEATS)
    scheduler.add_job(lambda: retention.tidy(bot, datetime.now(UTC)), "interval", **retention.timetable())


@contextmanager
def working(bot: Bot, *, watching: bool = True) -> Iterator[JobRunner]:
    """Run jobs and the clock, and drain on the way out."""
    with ExitStack() as stack:
        runner = JobRunner(bot, KINDS, stack.enter_context(_identity(bot)))
        stack.enter_context(bot.member.joined(runner.name))
        poll.begin(bot)
        runner.start()
        stack.callback(runner.stop, bot.settings.drain)
        scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        schedule_upkeep(bot, runner.name, scheduler)
        if watching:
            schedule(bot, scheduler)
        scheduler.start()
        stack.callback(scheduler.shutdown)
        yield runner


@contextmanager
def _identity(bot: Bot) -> Iterator[str]:
    """A name that outlives restarts. Two live processes with one name would take each other's jobs."""
    with (bot.settings.data / "runner-name").open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"another flakebot is using {bot.settings.data}; give each its own folder"
            ) from None
        file.seek(0)
        if not (name := file.read().strip()):
            name = "local" if bot.store.db.is_sqlite else f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
            file.write(name)
            file.flush()
        yield name


def start_logging(bot: Bot) -> None:
    handler = logging.StreamHandler()
    formatter = JsonFormatter if bot.settings.log_format == "json" else MaskingFormatter
    handler.setFormatter(formatter(bot.mask))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("flakebot").setLevel(logging.INFO)
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
    # DBOS adds an unmasked handler of its own unless it finds one.
    logging.getLogger("dbos").handlers = [logging.NullHandler()]


@contextmanager
def listening(app: FastAPI, host: str, port: int) -> Iterator[Callable[[], None]]:
    """Takes the port at once. What it yields answers requests until SIGTERM or Ctrl-C."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise UserError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=5))
    # uvicorn raises the signal again once it has stopped, which by default would end us before the drain.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, server.handle_exit)
    with listener:
        yield lambda: server.run([listener])


def serve(bot: Bot) -> None:
    """Until SIGTERM or Ctrl-C."""
    host, port = bot.settings.host, bot.settings.port
    try:
        check_forge(bot.forge, bot.settings)
    except Unsupported as error:
        raise UserError(str(error)) from None
    except ForgeError as error:  # The bot may well start before its forge, and each job checks again.
        log.warning("cannot ask the forge for its version: %s", error)
    with listening(create_app(bot), host, port) as answer, working(bot):
        how = "webhooks and polling" if bot.settings.webhook_secret else "polling alone"
        log.info("watching %s by %s, on %s:%d", ", ".join(bot.settings.repos), how, host, port)
        answer()
        log.info("stopping: running jobs have %g s to end", bot.settings.drain)
