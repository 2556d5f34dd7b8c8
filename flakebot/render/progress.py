"""A live progress bar, where somebody is watching."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flakebot.model.result import Progress
from flakebot.render.text import one_line


def with_verdicts(
    say: Callable[[str], None], watch: Callable[[Progress], None] = lambda _: None
) -> Callable[[Progress], None]:
    """`watch`, which also says each test's verdict as soon as there is one."""
    said: set[str] = set()

    def watch_and_say(progress: Progress) -> None:
        watch(progress)
        if progress.verdict and progress.test not in said:
            from flakebot.render.wording import so_far

            said.add(progress.test)
            say(one_line(so_far(progress)))

    return watch_and_say


@contextmanager
def live_progress() -> Iterator[Callable[[Progress], None]]:
    """Yields a function that any thread may call, as often as it likes. The bar is gone afterwards."""
    if not sys.stderr.isatty():
        yield lambda progress: None
        return

    from rich.console import Console, Group, RenderableType
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    latest: Progress | None = None

    def watch(progress: Progress) -> None:
        # Trials can end thousands of times a second, so they only leave a note for the drawing thread.
        nonlocal latest
        latest = progress

    def draw() -> RenderableType:
        if (now := latest) is None:
            return Text("Starting…", "dim")
        counts = f"head {now.head}  base {now.base}" if now.base else f"{now.head} failed"
        row = Table.grid(padding=(0, 2))
        row.add_row(ProgressBar(1, now.done, width=24, complete_style="cyan"), _line(counts, ""))
        return Group(_line(now.test, "bold"), row, _line(now.step, "dim"))

    def _line(text: str, style: str) -> Text:
        return Text(one_line(text), style, no_wrap=True, overflow="ellipsis")

    # Standard output is left alone: it may be a pipe that expects JSON.
    with Live(
        console=Console(stderr=True),
        get_renderable=draw,
        refresh_per_second=8,
        transient=True,
        redirect_stdout=False,
    ):
        yield watch
