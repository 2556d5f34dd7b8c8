"""A failure, from the traceback that Python prints."""

import re
from collections.abc import Sequence

from flakebot.model.failure import Failure, Signature
from flakebot.reports.report import clip
from flakebot.runners.unittest.ids import to_dotted

START = "Traceback (most recent call last):"
CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
FRAME = re.compile(r' {2}File "(.+)", line (\d{1,9}), in (\S+)')
ERROR = re.compile(r"(?:[\w<>]+\.)*(\w+)(?::|$)")
BACKSLASH = "\\"
GROUP = "  + Exception Group "


def read_traceback(test: str, lines: Sequence[str]) -> Failure:
    lines = _last_of_chain(lines)
    end = next((n for n, line in enumerate(lines) if line[:1] not in " " and line != START), len(lines))
    error = ERROR.match(lines[end]) if end < len(lines) else None
    kind, message = error[1] if error else "", clip("\n".join(lines[end:]))
    module = to_dotted(test.partition("::")[0])
    for place in reversed(range(end)):
        frame = FRAME.fullmatch(lines[place])
        if frame and f".{to_dotted(frame[1].replace(BACKSLASH, '/'))}".endswith(f".{module}"):
            statement = next((line for line in lines[place + 1 : place + 2] if line.startswith("    ")), "")
            signature = Signature(test, kind, frame[3], statement.strip())
            return Failure(signature, message, test.partition("::")[0], int(frame[2]))
    return Failure(Signature(test, kind), message)


def _last_of_chain(lines: Sequence[str]) -> Sequence[str]:
    """A message may quote a traceback too, but no such sentence comes before that one."""
    links = [n for n, line in enumerate(lines) if line.startswith(CHAINED)]
    lines = lines[links[-1] + 2 :] if links else lines
    if lines and lines[0].startswith(GROUP):
        return [line.removeprefix("  | ") for line in lines if line.startswith("  | ")]
    return lines
