"""A job's log, read in blocks so that its size does not matter."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO

from flakebot.reports import infrastructure
from flakebot.reports.commands import Commands
from flakebot.reports.format import Format
from flakebot.reports.report import Incident, Report
from flakebot.reports.stamps import Stamps, join_continued
from flakebot.reports.transcript import Transcript

BLOCK = 2**20
MAX_LINE = 4096
CANCELLED = (
    "The operation was canceled.",
    "has exceeded the maximum execution time",
    "Job failed: execution took longer than",
    "Job failed: canceled",
    "Build was aborted",
    "Finished: ABORTED",
)


def log_report(stream: IO[bytes], formats: Sequence[Format]) -> Report:
    commands = Commands({format.name: format.command_line for format in formats if format.command_line})
    transcript = Transcript(commands)
    readers = [format.log_reader(transcript) for format in formats if format.log_reader]
    incidents: dict[str, Incident] = {}
    idle, stamps = True, Stamps()
    openings = (*commands.openings, *(start for reader in readers for start in reader.openings))
    cues = (*commands.variables, *(cue for reader in readers for cue in reader.cues))
    for block in _blocks(stream, stamps):
        suspects = infrastructure.suspects(block)
        if any(sign in block for sign in CANCELLED):
            transcript.cut("the job was cancelled")
        for whole in block.split("\n"):
            # Most of a large log is a program's own chatter.
            if idle and not (
                suspects
                or whole.startswith(openings)
                or _holds(whole, cues)
                or commands.mentions_a_runner(whole)
            ):
                continue
            line = whole[:MAX_LINE].rstrip()
            transcript.quoter = next((reader for reader in readers if reader.quoting), None)
            if transcript.quoter is None:
                commands.feed(line)
            for reader in readers:
                reader.feed(line)
            idle = not commands.unfinished and all(reader.idle for reader in readers)
            found = infrastructure.incident(line, suspects) if suspects else None
            # What a test prints is that test's failure, and trials will judge it.
            if found and (line.startswith("The ") or not any(reader.quoting for reader in readers)):
                incidents.setdefault(found.kind, found)
    for reader in readers:
        reader.close()
    cases = (
        replace(case, replay=replace(case.replay, time=stamps.failed_at)) if case.failure else case
        for case in transcript.cases
    )
    return Report(tuple(cases), tuple(incidents.values()), transcript.cut_short)


def _holds(line: str, cues: Sequence[str]) -> bool:
    for cue in cues:  # noqa: SIM110 - `any` takes twice as long, and this runs for every line.
        if cue in line:
            return True
    return False


def _blocks(stream: IO[bytes], stamps: Stamps) -> Iterator[str]:
    """Whole lines as the runner printed them, without what the forge and the terminal added."""
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace", newline="")
    rest = ""
    while block := text.read(BLOCK):
        # The last whole line is held back, since the next one may continue it.
        *lines, rest = join_continued((rest + block).replace("\r\n", "\n")).rsplit("\n", 2)
        rest = "\n".join(line[: 4 * MAX_LINE] for line in (*lines[-1:], rest))
        if len(lines) > 1:
            yield stamps.strip(lines[0])
    yield stamps.strip(rest)
    text.detach()
