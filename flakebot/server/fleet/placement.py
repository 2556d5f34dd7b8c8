"""Where a bench's trials run: here, on a worker with the right labels, or on the repository's runners."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from flakebot.model.errors import CannotRun
from flakebot.server.executor.engine import RemoteEngine
from flakebot.server.jobs.task import Moved, Running
from flakebot.server.lab import Bench, Engine, Watch
from flakebot.server.queue.order import labels_of, queue_for
from flakebot.server.queue.ticket import REMOTE, TRIALS

# Races and reduction order do not show on one core.
LEAST_CORES = 2


def labels_wanted(bench: Bench) -> frozenset[str]:
    """Spelt as the operator's are."""
    return frozenset(word for label in bench.environment.labels for word in label.lower().split())


@contextmanager
def engine_for(
    job: Running,
    bench: Bench,
    watch: Watch,
    *,
    stop: threading.Event | None = None,
    least_cores: int = LEAST_CORES,
) -> Iterator[Engine]:
    """Raises `Moved` if another queue's workers must run the job, and `CannotRun`."""
    bot, repo = job.bot, job.record.repo
    if bench.environment.executor == "ci":
        if job.record.queue == TRIALS:
            raise Moved(REMOTE, "")
        yield RemoteEngine(job, bench, watch)
        return
    move_if_misplaced(job, bench)
    with (
        bot.member.cores(least_cores, job.check),
        bot.lab.open(bot.mirror(repo), bot.default_branch(repo), bench, watch, stop or job.stop) as engine,
    ):
        yield engine


def move_if_misplaced(job: Running, bench: Bench) -> None:
    settings, wanted = job.bot.settings, labels_wanted(bench)
    if wanted <= set(settings.labels) and settings.concurrency:
        return
    # A job keeps the labels that it has asked for, or one with two environments would go to and fro for ever.
    wanted |= labels_of(job.record.queue)
    names = ", ".join(f"`{label}`" for label in sorted(wanted))
    if job.bot.store.db.is_sqlite:
        raise CannotRun(
            f"the environment `{bench.name}` needs a worker with the labels {names}; see FLAKEBOT_LABELS"
        )
    raise Moved(queue_for(wanted), f"waiting for a worker with the labels {names}" if wanted else "")
