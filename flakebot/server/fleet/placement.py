"""Where trials run: here, on a worker with the right labels, or on the repository's runners."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from flakebot.model.errors import CannotRun
from flakebot.server.engines import TrialConfig, TrialEngine, Watch
from flakebot.server.executor.engine import RemoteEngine
from flakebot.server.jobs.task import Moved, Running
from flakebot.server.queue.order import labels_of, queue_for
from flakebot.server.queue.ticket import REMOTE, TRIALS

# Races and reduction order do not show on one core.
LEAST_CORES = 2


def labels_wanted(config: TrialConfig) -> frozenset[str]:
    """Spelt as the operator's are."""
    return frozenset(word for label in config.environment.labels for word in label.lower().split())


@contextmanager
def engine_for(
    job: Running,
    config: TrialConfig,
    watch: Watch,
    *,
    stop: threading.Event | None = None,
    least_cores: int = LEAST_CORES,
) -> Iterator[TrialEngine]:
    """Raises `Moved` if another queue's workers must run the job, and `CannotRun`."""
    bot, repo = job.bot, job.record.repo
    if config.environment.executor == "ci":
        if job.record.queue == TRIALS:
            raise Moved(REMOTE, "")
        yield RemoteEngine(job, config, watch)
        return
    move_if_misplaced(job, config)
    with (
        bot.member.cores(least_cores, job.check),
        bot.engines.open(
            bot.mirror(repo), bot.default_branch(repo), config, watch, stop or job.stop
        ) as engine,
    ):
        yield engine


def move_if_misplaced(job: Running, config: TrialConfig) -> None:
    settings, wanted = job.bot.settings, labels_wanted(config)
    if wanted <= set(settings.labels) and settings.concurrency:
        return
    # A job keeps the labels that it has asked for, or one with two environments would go to and fro for ever.
    wanted |= labels_of(job.record.queue)
    names = ", ".join(f"`{label}`" for label in sorted(wanted))
    if job.bot.store.db.is_sqlite:
        raise CannotRun(
            f"the environment `{config.name}` needs a worker with the labels {names}; see FLAKEBOT_LABELS"
        )
    raise Moved(queue_for(wanted), f"waiting for a worker with the labels {names}" if wanted else "")
