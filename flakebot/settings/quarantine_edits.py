"""Changing `.flakebot-quarantine.toml` line by line, so that people's comments and order stay."""

import codecs
import json
import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

from flakebot.model.errors import UserError
from flakebot.model.quarantine import QuarantineEntry
from flakebot.settings.quarantine import QUARANTINE_FILE, TABLE, line_of, lines_of, placed_entries

_HEADING = (
    "# These tests still run. Until the date, a failure of the listed kind passes if a retry does.",
    "# `flakebot quarantine` edits this file, and so can you.",
)


def with_entry(content: bytes, new: QuarantineEntry) -> bytes:
    """An entry for the same failure is renewed, and keeps what the new one leaves empty."""
    lines, end = lines_of(content), "\r\n" if b"\r\n" in content else "\n"
    same = [each for each in placed_entries(content) if each.entry.signature.matches(new.signature)]
    if lines and not lines[-1].endswith("\n"):
        lines[-1] += end
    for each in reversed(same):
        old, last = _written(each.entry), _last_key(lines, each.lines)
        for key, value in _written(new).items():
            if (at := line_of(key, lines, each.lines)) is None:
                lines[last] += f"{key} = {value}{end}"
            elif value != old.get(key):
                lines[at] = f"{lines[at].partition('=')[0]}= {value}{_after_value(lines[at], at)}"
    if not same:
        lines = lines or [line + end for line in _HEADING]
        lines += [end] if lines[-1].strip() else []
        lines += [f"[[{TABLE}]]{end}", *(f"{key} = {value}{end}" for key, value in _written(new).items())]
    return _encoded(lines, content)


def without(content: bytes, unwanted: Callable[[QuarantineEntry], bool]) -> bytes:
    """Comments between entries stay, since they may be about several."""
    lines = lines_of(content)
    spans = [each.lines for each in placed_entries(content) if unwanted(each.entry)]
    for start, stop in [(span.start, _last_key(lines, span) + 1) for span in reversed(spans)]:
        doubled = start and not lines[start - 1].strip() and not "".join(lines[stop : stop + 1]).strip()
        del lines[start - 1 if doubled else start : stop]
    return _encoded(lines, content)


def _written(entry: QuarantineEntry) -> dict[str, str]:
    def quoted(text: str) -> str:
        # A JSON string is a TOML string, but for this one character.
        return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f") if text else ""

    values = {key: quoted(text) for key, text in asdict(entry.signature).items()}
    values |= {"until": str(entry.until), "issue": str(entry.issue or ""), "owner": quoted(entry.owner)}
    return {key: value for key, value in values.items() if value}


def _last_key(lines: list[str], span: range) -> int:
    return max(number for number in span if lines[number].strip()[:1] not in ("", "#"))


def _after_value(line: str, number: int) -> str:
    """The comment and the line's ending."""
    for cut in (at for at, char in enumerate(line) if char in "#\n"):
        with suppress(tomllib.TOMLDecodeError):
            tomllib.loads(assignment := line[:cut].rstrip())
            return line[len(assignment) :]
    raise UserError(f"{QUARANTINE_FILE}:{number + 1}: put this value on one line, or change it by hand")


def _encoded(lines: list[str], original: bytes) -> bytes:
    encoding = "utf-8-sig" if original.startswith(codecs.BOM_UTF8) else "utf-8"
    content = "".join(lines).encode(encoding, errors="replace")
    placed_entries(content)  # Nothing is written that cannot be read again.
    return content
