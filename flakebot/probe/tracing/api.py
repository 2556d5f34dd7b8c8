"""The public face of tracing, exported as `flakebot.trace`."""

from __future__ import annotations

import contextlib
import glob
import multiprocessing
import os
import re
import threading
from collections.abc import Iterable, Iterator

from . import ranks as rank_of
from .options import MAX_BYTES, TraceOptions
from .session import record
from .track import Recording, Track
from .writer import EVENTS, VALUES


class Trace:
    """A trace that is being recorded."""

    def __init__(self, track: Track) -> None:
        self._track = track

    def step(self, number: int | None = None) -> None:
        """Begin step `number`, or the next one. From here on, steps are not counted automatically."""
        track = self._track
        if number is not None:
            track.step = int(number)
        else:
            track.step = track.step + 1 if track.steps_given else 1
        track.steps_given = True


@contextlib.contextmanager
def trace(
    folder: str | os.PathLike[str],
    *,
    level: str = "module",
    names: str | Iterable[str] = (),
    steps: int | Iterable[int] | None = None,
    ranks: int | Iterable[int] | None = None,
    rank: int | None = None,
    reference: str | None = None,
    root: str | os.PathLike[str] = ".",
    max_bytes: int = MAX_BYTES,
) -> Iterator[Trace]:
    """Record what the block computes into `folder`, for `flakebot compare`.

    level: `function`, `module` or `operation`. Each includes the ones before it.
    names: patterns for the modules, operations and functions to record, such as `encoder.*.attn`.
    steps, ranks: the steps and the ranks to record. Both count from 0.
    rank: this thread's rank, where neither `torch.distributed` nor the launcher says it.
    reference: `fp32` or `fp64`, to measure the error that each operation adds.
    root: the folder that holds the project's own functions.
    max_bytes: the most that one rank writes. Recording stops there, and the program goes on.
    """
    if isinstance(steps, range):
        spans = [[steps.start, steps.stop, steps.step]]
    else:
        spans = [[step, step + 1] for step in _numbers(steps)]
    options = TraceOptions(
        folder=os.path.abspath(folder),
        root=os.path.realpath(root),
        level=level,
        names=[names] if isinstance(names, str) else list(names),
        steps=None if steps is None else spans,
        ranks=None if ranks is None else _numbers(ranks),
        reference=reference,
        max_bytes=max_bytes,
    )
    with begin(options, rank) as track:
        yield Trace(track)


@contextlib.contextmanager
def begin(options: TraceOptions, rank: int | None = None) -> Iterator[Track]:
    thread, process = threading.current_thread(), multiprocessing.current_process()
    clues = (rank, rank_of.in_group(), rank_of.of_worker(thread), rank_of.of_worker(process))
    known = next((clue for clue in clues if clue is not None), rank_of.in_environment())
    if known is not None:
        owner = f"rank-{known}"
    elif thread is not threading.main_thread():
        owner = re.sub(r"\W+", "-", thread.name).strip("-")
    else:
        owner = re.sub(r"\W+", "-", process.name) if multiprocessing.parent_process() else "main"

    os.makedirs(options.folder, exist_ok=True)
    # The children of an earlier trace in this folder would be read as part of the new one.
    for suffix in (EVENTS, VALUES):
        for stale in glob.glob(os.path.join(glob.escape(options.folder), f"*.child-*-of-{owner}{suffix}")):
            os.remove(stale)

    track = Track(Recording(options, owner), rank=known)
    track.rank_given = rank is not None
    if options.ranks is None or (known or 0) in options.ranks:
        track.recording.writer(known)
    with record(track):
        yield track


def _numbers(given: int | Iterable[int] | None) -> list[int]:
    return [] if given is None else [given] if isinstance(given, int) else [int(number) for number in given]
