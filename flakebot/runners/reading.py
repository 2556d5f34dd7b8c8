"""Reading reports and logs, whichever runner wrote them.

None of these raises on a bad file: it is named in `Report.unreadable`. Where a function takes `name`,
that is what to call the file in messages.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import IO

from flakebot.reports.archive import archive_report
from flakebot.reports.format import ProjectFiles
from flakebot.reports.ids import with_runner_ids
from flakebot.reports.junit import junit_report
from flakebot.reports.log import log_report
from flakebot.reports.report import Report, Unreadable, combine
from flakebot.reports.sites import Source
from flakebot.runners.registry import formats


def resolve(
    report: Report,
    files: Iterable[str],
    root: str = ".",
    source: Source | None = None,
    *,
    by_command: bool = False,
) -> Report:
    """`files` are paths from the top of the tree; ids come out relative to `root`.

    An entry that matches no file keeps its id. Rust and Go print only a file and a line, so their
    signatures get a function and a statement only when `source` is given, such as `sites.files_of(tree)`.
    `by_command` is for a project that the command runner runs.
    """
    return with_runner_ids(report, ProjectFiles(files, root, source, by_command), formats())


def parse_junit(stream: IO[bytes], name: str) -> Report:
    return junit_report(stream, name, formats())


def parse_log(stream: IO[bytes]) -> Report:
    return log_report(stream, formats())


def read_junit(path: Path, name: str = "") -> Report:
    try:
        with path.open("rb") as stream:
            return parse_junit(stream, name or str(path))
    except OSError as error:
        return _missing(name or str(path), error)


def read_archive(path: Path, name: str = "") -> Report:
    return archive_report(path, name or str(path), formats())


def read_artifact(path: Path, name: str) -> Report:
    """A zip file, or the one file that was uploaded with `archive: false`, whose name is the artifact's."""
    with path.open("rb") as stream:
        start, suffix = stream.peek(256)[:256], Path(name).suffix.lower()
        if b"PK".startswith(start[:2]) or suffix == ".zip":
            return read_archive(path, name)
        if suffix == ".xml" or b"<testsuite" in start:
            return parse_junit(stream, name)
        return parse_log(stream) if suffix in (".log", ".txt") else Report()


def read_log(path: Path, name: str = "") -> Report:
    try:
        with path.open("rb") as stream:
            return parse_log(stream)
    except OSError as error:
        return _missing(name or str(path), error)


def read_files(paths: Iterable[Path]) -> Report:
    """Reports, archives and logs that a person named, and the XML files below any folder."""
    return combine(map(_read_file, paths))


def _read_file(path: Path) -> Report:
    if path.is_dir():
        found = sorted(path.rglob("*.[xX][mM][lL]"))
        return combine(map(read_junit, found)) if found else _foreign(path, "holds no XML file")
    try:
        with path.open("rb") as stream:
            start = stream.peek(256)[:256]
            if start.startswith(b"PK\x03\x04") or path.suffix.lower() == ".zip":
                return read_archive(path)
            if path.suffix.lower() == ".xml" or b"<?xml" in start or b"<testsuite" in start:
                return parse_junit(stream, str(path))
            report = parse_log(stream)
    except OSError as error:
        return _missing(str(path), error)
    if report == Report():
        return _foreign(
            path, "not a JUnit report, nor a UTF-8 log of pytest, unittest, cargo, go or a JavaScript runner"
        )
    return report


def _foreign(path: Path, reason: str) -> Report:
    return Report(unreadable=(Unreadable(str(path), reason, foreign=True),))


def _missing(name: str, error: OSError) -> Report:
    return Report(unreadable=(Unreadable(name, error.strerror or str(error)),))
