"""Plain text as every view needs it: harmless characters, short numbers, and the engine's backticks.

Control characters are spelled out and colour codes are dropped, in a repro too. JSON has the original.
"""

import re
from collections.abc import Iterator

from flakebot.model.words import plural as plural
from flakebot.stats.intervals import percent

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Controls other than tab and newline, marks that reorder or break a line, and halves of characters.
_HARMFUL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Spells out whatever could steer a terminal or reorder a line. Tabs and newlines stay."""
    text = _COLOUR.sub("", text).replace("\r\n", "\n")
    return _HARMFUL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return harmless(text).replace("\n", " ").replace("\t", " ").strip()


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def excerpt(text: str, lines: int = 30, width: int = 200) -> str:
    """The start and the end of a long message: one names the error, and a log ends with its cause."""
    rows = harmless(text).strip("\n").split("\n")
    if len(rows) > lines:
        kept = (lines - 1) // 2
        rows = [*rows[:kept], f"… {len(rows) - 2 * kept:,} lines left out …", *rows[-kept:]]
    return "\n".join(clip(row.rstrip(), width) for row in rows)


def spans(prose: str) -> Iterator[tuple[str, bool]]:
    """The pieces of the engine's prose, each with whether it is code."""
    for index, piece in enumerate(re.split(r"`([^`]+)`", prose)):
        if piece:
            yield piece, index % 2 == 1


def sentence(prose: str) -> str:
    """Ends with a full stop, and begins with a capital unless the first word may be a name in code."""
    prose = prose.strip()
    if re.match(r"[a-z]+,? ", prose):
        prose = prose[0].upper() + prose[1:]
    return prose if not prose or prose.endswith((".", "?", "!", "…", ":")) else prose + "."


def odds(rate: float) -> str:
    """A small rate as people say it: `1 run in 2,500`."""
    if not rate >= 1e-6:
        return "under 1 run in a million"
    return f"1 run in {float(f'{1 / rate:.2g}'):,.0f}" if rate <= 0.1 else f"{percent(rate)} of runs"


def number(value: float, digits: int = 3) -> str:
    """Written as in source code: `1e-5`, not `1e-05`."""
    return re.sub(r"e\+?(-?)0*(?=\d)", r"e\1", f"{value:.{digits}g}")


def bound(value: float) -> str:
    """With all the digits that a person wrote, or should write. A computed one is cut to three."""
    return number(value, 11 if float(f"{value:.11g}") == value else 3)


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"
