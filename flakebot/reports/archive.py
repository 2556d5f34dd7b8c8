"""Zip archives of reports and logs. Members are streamed, and nothing is written to disk."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from flakebot.reports.format import Format
from flakebot.reports.junit import junit_report
from flakebot.reports.log import log_report
from flakebot.reports.report import Report, Unreadable, combine

MAX_BYTES = 2**30
MAX_MEMBERS = 10_000
MAX_EXPANSION = 200
SMALL = 2**20
"""Below this, any expansion is harmless."""

BROKEN = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)


def archive_report(path: Path, name: str, formats: Sequence[Format]) -> Report:
    try:
        archive = zipfile.ZipFile(path)
    except BROKEN as error:
        return _refuse(name, f"truncated, or not a zip archive: {error}")
    with archive:
        if len(archive.infolist()) > MAX_MEMBERS:
            return _refuse(name, f"has more than the limit of {MAX_MEMBERS:,} files")
        members = [member for member in archive.infolist() if _wanted(member.filename)]
        # zipfile stops at a member's declared size, so the declarations can be trusted.
        size = sum(member.file_size for member in members)
        if size > MAX_BYTES:
            return _refuse(name, f"expands to more than the limit of {MAX_BYTES // 2**20:,} MiB")
        if size > max(SMALL, MAX_EXPANSION * path.stat().st_size):
            return _refuse(name, f"expands by more than the limit of {MAX_EXPANSION} times")
        return combine(_member(archive, member, f"{name}/{member.filename}", formats) for member in members)


def _wanted(name: str) -> bool:
    # macOS adds a twin of each file that holds only its attributes.
    return name.lower().endswith((".xml", ".log", ".txt", ".zip")) and not name.startswith("__MACOSX/")


def _member(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str, formats: Sequence[Format]
) -> Report:
    if name.lower().endswith(".zip"):
        return Report(unreadable=(Unreadable(name, "an archive inside an archive is not opened", True),))
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return _refuse(name, "is not compressed with deflate, so its expansion cannot be bounded")
    try:
        with archive.open(member) as stream:
            return (
                junit_report(stream, name, formats)
                if name.lower().endswith(".xml")
                else log_report(stream, formats)
            )
    except BROKEN as error:
        return _refuse(name, f"cannot be unpacked: {error}")


def _refuse(name: str, reason: str) -> Report:
    return Report(unreadable=(Unreadable(name, reason),))
