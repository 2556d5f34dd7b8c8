"""Hidden comments that say which text is the bot's own, and that let its record be rebuilt."""

import base64
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from flakebot.ci.cases import IssueCase
from flakebot.store.cases import CASE

DIGEST = "<!-- flakebot:digest v1 -->"

_OPENING = re.compile(r"<(?=!--\s*flakebot)", re.IGNORECASE)
_CASE = re.compile(r"^<!-- flakebot:case v1 ([A-Za-z0-9+/=]+) -->(?=\r?$)", re.MULTILINE)
_WAITING = re.compile(r"\n*^<!-- flakebot:waiting v1 ([A-Za-z0-9+/=]+) -->(?=\r?$)", re.MULTILINE)
# The forge knows these better than a marker could.
_NOT_MARKED = {"state", "number", "url", "opened_at", "closed_at", "fix", "fixed_at", "result_id"}
_LONGEST_RECORD = 12_000
_ROOM_FOR_WAITING = 25_000


def defuse(text: str) -> str:
    """Make sure that text holds no marker, whoever wrote it."""
    return _OPENING.sub("<\u200b", text)


def comment_marker(key: str) -> str:
    return f"<!-- flakebot:comment v1 {key} -->"


def unmarked(body: str, key: str) -> str:
    return body.replace(comment_marker(key), "")


def splice(body: str, blocks: Mapping[str, str]) -> str:
    """Replace the named blocks, append those that are missing, and keep all else. An empty one is removed."""
    for name, text in blocks.items():
        begin, end = f"<!-- flakebot:begin {name} -->", f"<!-- flakebot:end {name} -->"
        block = f"{begin}\n\n{defuse(text)}\n\n{end}" if text else ""
        stop = body.find(end)
        start = body.rfind(begin, 0, max(stop, 0))
        if start >= 0:
            body = body[:start] + block + body[stop + len(end) :]
        elif block:
            # Half a pair is left when a person's edit took the other half. It would claim their text next.
            body = f"{body.replace(begin, '').replace(end, '').rstrip()}\n\n{block}".lstrip()
    return body


def with_case(body: str, case: IssueCase) -> str:
    """The body, with its marker holding this record."""
    while len(record := CASE.dump_json(case, exclude=_NOT_MARKED)) > _LONGEST_RECORD and case.signatures:
        case = replace(case, signatures=case.signatures[:-1], culprits=(), file=case.file[:1000])
    marker = f"<!-- flakebot:case v1 {base64.b64encode(record).decode()} -->"
    return _CASE.sub(marker, body, count=1) if _CASE.search(body) else f"{body.rstrip()}\n\n{marker}"


def read_case(body: str) -> IssueCase | None:
    found = _CASE.search(body)
    try:
        return CASE.validate_json(base64.b64decode(found[1])) if found else None
    except ValueError:
        return None


def with_waiting(body: str, cases: Sequence[IssueCase]) -> str:
    """The digest's body, with as many of the cases that wait for an issue as there is room for."""
    body, room = _WAITING.sub("", body), _ROOM_FOR_WAITING
    for case in cases:
        record = base64.b64encode(CASE.dump_json(case, exclude=_NOT_MARKED)).decode()
        if len(record) <= room:
            body, room = f"{body}\n\n<!-- flakebot:waiting v1 {record} -->", room - len(record)
    return body


def read_waiting(body: str) -> list[IssueCase]:
    cases = []
    for record in _WAITING.findall(body):
        with suppress(ValueError):
            cases.append(CASE.validate_json(base64.b64decode(record)))
    return cases
