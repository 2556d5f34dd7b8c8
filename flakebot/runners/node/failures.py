"""From the text of an error to its signature. Trials, logs and reports are read alike, so that they match."""

import re
from urllib.parse import unquote

from flakebot.model.failure import BUILD, Failure, Signature
from flakebot.reports.report import clip
from flakebot.runners.node.ids import EXTENSION

TIMEOUT = "Timeout"
"""The kind of a failure by the tool's own time limit."""

TIMED_OUT = re.compile(
    r"(?:\w*Error: |thrown: |['\"])*(?:(?:[Tt]est|Hook) timed out (?:in|after)|Exceeded timeout of)"
)
NAMED = re.compile(r"(\w*(?:Error|Exception))\b(?: \[\w+\])?(?::|$)")
CHECK = re.compile(r"expect[(.]|assert[(.]")
FRAME = re.compile(
    rf"^ *(?:at|❯) (?:[^\n(]*\(|\S+ (?=\S+$))?(?:file://)?"
    rf"([^\n]{{1,500}}?{EXTENSION})(?:\?\S*?)?:(\d{{1,9}}):\d+\)?(?: {{)?$",
    re.MULTILINE,
)
AFTER_MESSAGE = re.compile(r"^(?: +at | *❯ |[ >]*\d+ ?\|)", re.MULTILINE)


def read_failure(test: str, file: str, text: str) -> Failure:
    """`file` is the test's, in any spelling. With none, the outermost frame of the project stands for it."""
    text = text.strip()
    message = clip(AFTER_MESSAGE.split(text, 1)[0])
    if TIMED_OUT.match(text):
        return Failure(Signature(test, TIMEOUT), message)
    named = NAMED.match(text.partition("\n")[0])
    kind = named[1] if named else "AssertionError" if CHECK.match(text) else ""
    frames = [(unquote(path), int(line)) for path, line in FRAME.findall(text) if "node_modules/" not in path]
    name = (file or (frames[-1][0] if frames else "")).rpartition("/")[2]
    place = next((frame for frame in frames if frame[0].rpartition("/")[2] == name), ("", 0))
    return Failure(Signature(test, kind), message, *place)


def does_not_load(test: str, text: str) -> Failure:
    return Failure(Signature(test, BUILD), clip(text))
