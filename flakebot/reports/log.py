"""A job's log, read in blocks so that its size does not matter."""

import io
import re
from collections.abc import Iterator
from typing import IO

from flakebot.reports import infrastructure
from flakebot.reports.cargo_log import CargoLog
from flakebot.reports.go_log import GoLog
from flakebot.reports.pytest_log import PytestLog
from flakebot.reports.report import Incident, Report
from flakebot.reports.transcript import LogReader, Transcript

BLOCK = 2**20
MAX_LINE = 4096

# GitHub and Gitea stamp each line, and `gh run view --log` puts the job and the step before that.
TIME = r"\ufeff?\d{4}-\d\d-\d\dT[\d:.]{8,18}Z ?"
STAMP = re.compile(rf"\n{TIME}")
STEP_AND_STAMP = re.compile(rf"\n[^\t\n]{{1,200}}\t[^\t\n]{{1,200}}\t{TIME}")
COLOUR = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\(B)")
MARK = re.compile(r"^(?:##\[\w+\]|::(?:end)?group::)", re.MULTILINE)
CANCELLED = ("The operation was canceled.", "has exceeded the maximum execution time")


def parse_log(stream: IO[bytes]) -> Report:
    transcript = Transcript()
    readers: list[LogReader] = [PytestLog(transcript), CargoLog(transcript), GoLog(transcript)]
    incidents: dict[str, Incident] = {}
    openings, idle = tuple(start for reader in readers for start in reader.openings), True
    for block in _blocks(stream):
        suspects = infrastructure.suspects(block)
        if any(sign in block for sign in CANCELLED):
            transcript.cut("the job was cancelled")
        for whole in block.split("\n"):
            # Most of a large log is a program's own chatter.
            if idle and not suspects and not whole.startswith(openings) and not _mentions_code(whole):
                continue
            line = whole[:MAX_LINE].rstrip()
            for reader in readers:
                reader.feed(line)
            idle = all(reader.idle for reader in readers)
            found = infrastructure.incident(line, suspects) if suspects else None
            # What a test prints is that test's failure, and trials will judge it.
            if found and (line.startswith("The ") or not any(reader.quoting for reader in readers)):
                incidents.setdefault(found.kind, found)
    for reader in readers:
        reader.close()
    return Report(tuple(transcript.cases), tuple(incidents.values()), transcript.cut_short)


def _mentions_code(line: str) -> bool:
    return ".py" in line or ".go:" in line or "PYTHONHASHSEED" in line or "Fatal Python error" in line


def _blocks(stream: IO[bytes]) -> Iterator[str]:
    """Whole lines as the runner printed them, without what the forge and the terminal added."""
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
    rest = ""
    while block := text.read(BLOCK):
        lines, newline, rest = (rest + block).rpartition("\n")
        rest = rest[: 2 * MAX_LINE]
        if newline:
            yield _clean(lines)
    yield _clean(rest)
    text.detach()


def _clean(text: str) -> str:
    text = "\n" + COLOUR.sub("", text)
    text = STAMP.sub("\n", STEP_AND_STAMP.sub("\n", text) if "\t" in text else text)[1:]
    return MARK.sub("", text) if "##[" in text or "group::" in text else text
