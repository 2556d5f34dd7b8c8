"""From a traceback as pytest prints it, in any `--tb` style, to a failure.

A part of the signature that the text does not give for certain stays empty: a wrong part would hide a
reproduction, while an empty one matches anything.
"""

import re
import tokenize
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from flakebot.model.failure import CRASH, HANG, Failure, Signature
from flakebot.reports.report import clip

CHAINED = (
    "During handling of the above exception, another exception occurred:",
    "The above exception was the direct cause of the following exception:",
)
LOCATION = re.compile(r"(\S[^\n]*?\.py):(\d{1,9}):(?: in (\S+)| (\w*))?")
NATIVE = re.compile(r' {2}File "(.+)", line (\d{1,9}), in (\S+)')
DEFINITION = re.compile(r"(?:async )?def (\w+)\(")
EXCEPTION = re.compile(r"(?:[\w<>]+\.)*([A-Z_]\w*)(?::|$)|(?:\w+\.)+([a-z]\w*): ")
GROUP = "  + Exception Group Traceback (most recent call last):"
# Short tracebacks show one line, which may be the middle of a statement. These can only be the start.
OPENS_A_STATEMENT = re.compile(r"(?:assert|raise|return|with|while|del)\b|[\w.]*assert\w*\(|[\w.]+ [-+*]?= ")
WORKER_CRASH = re.compile(r"[Ww]orker '\w+' crashed while running")
TIMEOUT = re.compile(r"Failed: Timeout \(?>")
TIMEOUT_STARTS = ("Failed: Timeout (", "Failed: Timeout >")
ONE_LINE = re.compile(r"(\S[^:]*\.py):(\d{1,9}): (\S.*)")


@dataclass(frozen=True, slots=True)
class Frame:
    file: str
    line: int
    function: str
    statement: str
    raised: str = ""


def read_traceback(test: str, module: str, text: str, summary: str = "") -> Failure:
    """`module` is the test's file, dotted; classes may follow. `summary` is the error's one-line form."""
    if text.startswith(("def ", "async def ", "@")):
        text = "    " + text  # JUnit strips the margin from the first line.
    lines = _last_exception(_outer_group(text.split("\n")))
    frames = read_frames(lines)
    message = _message(lines) or summary or text
    if not frames and lines and (place := ONE_LINE.fullmatch(lines[-1])):
        # `--tb=line` gives only the place that raised.
        frames, message = [Frame(place[1], int(place[2]), "", "")], _message(lines) or place[3]
    if not frames and WORKER_CRASH.search(message):
        return Failure(Signature(test, CRASH), clip(message))
    kind = (frames[-1].raised if frames else "") or _kind(message)
    if TIMEOUT.match(message):
        kind = HANG
    own = next((frame for frame in reversed(frames) if is_module(frame.file, module)), None)
    if own is None:
        return Failure(Signature(test, kind), clip(message))
    # The clock stops a loop on whichever line it happens to be.
    statement = "" if kind == HANG else own.statement
    return Failure(Signature(test, kind, own.function, statement), clip(message), own.file, own.line)


def _outer_group(lines: list[str]) -> list[str]:
    """An exception group is printed in Python's own style, with a margin, and its members after it."""
    start = next((n for n, line in enumerate(lines) if line.strip() == GROUP.strip()), None)
    if start is None:
        return lines
    return [line[4:] for line in takewhile(lambda line: line.startswith("  |"), lines[start + 1 :])]


def _last_exception(lines: list[str]) -> list[str]:
    start = max((number + 1 for number, line in enumerate(lines) if line in CHAINED), default=0)
    return [line.rstrip() for line in lines[start:]]


def read_frames(lines: Sequence[str]) -> list[Frame]:
    frames = []
    source: list[str] = []
    listing: list[str] = []
    for number, line in enumerate(lines):
        if line.startswith("    ") or (not line and source):
            source.append(line[4:])
        elif line.startswith(">   "):
            listing, source = [*source, line[4:]], []
        else:
            source = []
            place = None if line.startswith("E ") else NATIVE.fullmatch(line) or LOCATION.fullmatch(line)
            if place is None:
                continue
            file, at = place[1].replace("\\", "/"), int(place[2])
            if place[3]:
                shown = lines[number + 1].strip() if number + 1 < len(lines) else ""
                function = place[3] if place[3].isidentifier() else ""
                frames.append(Frame(file, at, function, shown if OPENS_A_STATEMENT.match(shown) else ""))
            else:
                frames.append(Frame(file, at, *_read_listing(listing), raised=place[4] or ""))
            listing = []
    return frames


def _read_listing(listing: list[str]) -> tuple[str, str]:
    """The function and the statement, from source that runs from the `def` to the line marked `>`."""
    starts = []
    fresh = True
    try:
        for token in tokenize.generate_tokens(iter([f"{line}\n" for line in listing]).__next__):
            if token.type == tokenize.NEWLINE:
                fresh = True
            elif fresh and token.string.strip() and token.type != tokenize.COMMENT:
                starts.append(listing[token.start[0] - 1].strip())
                fresh = False
    except tokenize.TokenError:
        pass  # The listing ends inside the statement.
    except (SyntaxError, ValueError):
        return "", ""
    definition = DEFINITION.match(next((start for start in starts if not start.startswith("@")), ""))
    return (definition[1], starts[-1]) if definition else ("", "")


def _message(lines: Sequence[str]) -> str:
    marked = [line[1:] for line in lines if line == "E" or line.startswith("E   ")]
    if marked:
        margin = len(marked[0]) - len(marked[0].lstrip())
        return "\n".join(line[margin:] if line[:margin].isspace() else line for line in marked)
    last = max((number for number, line in enumerate(lines) if NATIVE.fullmatch(line)), default=len(lines))
    start = next((n for n in range(last, len(lines)) if not lines[n].startswith(" ")), len(lines))
    return "\n".join(lines[start:])


def _kind(message: str) -> str:
    if message.startswith("[XPASS(strict)]"):
        return "XPASS"
    # A summary is cut to the terminal's width.
    if message.startswith("assert ") or message in ("asse...", "asser...", "assert..."):
        return "AssertionError"
    if message.endswith("...") and any(start.startswith(message[:-3]) for start in TIMEOUT_STARTS):
        return HANG if "Timeout" in message else ""
    named = EXCEPTION.match(message.partition("\n")[0])
    return (named[1] or named[2]) if named else ""


def is_module(file: str, module: str) -> bool:
    """Either may have more leading folders than the other, as they start from different places."""
    path = [part for part in file.removesuffix(".py").replace("/", ".").split(".") if part]
    names = module.split(".")
    return any(
        all(a == b for a, b in zip(reversed(path), reversed(names[: end + 1]), strict=False))
        for end, name in enumerate(names)
        if [name] == path[-1:]
    )
