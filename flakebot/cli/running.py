"""What the commands that run tests share: Ctrl-C, progress, and printing the results."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn, TypedDict

import typer

from flakebot.model.result import Progress, Result, Verdict
from flakebot.render.progress import live_progress, with_verdicts
from flakebot.signals import on_stop_signal

INTERRUPTED = 130


class Terminal(TypedDict):
    watch: Callable[[Progress], None]
    say: Callable[[str], None]
    stop: threading.Event


@contextmanager
def on_terminal() -> Iterator[Terminal]:
    """Meanwhile a first Ctrl-C asks for what is known so far, and a second stops at once."""
    stop = threading.Event()

    def interrupt(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with on_stop_signal(interrupt), live_progress() as watch:
        yield Terminal(watch=with_verdicts(_say, watch), say=_say, stop=stop)


def finish(results: Sequence[Result], terminal: Terminal, as_json: bool, html: Path | None) -> NoReturn:
    errors = [result for result in results if result.verdict is Verdict.ERROR and not result.head.runs]
    if as_json:
        from flakebot.render.json import to_json

        print(to_json(results))
    else:
        from flakebot.render.terminal import print_results

        print_results([result for result in results if result not in errors])
    for error in errors:
        _say(error.reason)
    if html:
        from flakebot.render.html import write_html

        write_html(results, html)
    if terminal["stop"].is_set():
        raise typer.Exit(INTERRUPTED)
    raise typer.Exit(2 if errors else int(any(result.blocks for result in results)))


def _say(text: str) -> None:
    print(f"flakebot: {text}", file=sys.stderr, flush=True)
