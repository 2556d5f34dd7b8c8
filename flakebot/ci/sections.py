"""A pull request's comment as the CI jobs share it, each with a section of its own.

A green job reads this too, so it imports only the standard library.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

ALL_CLEAR = "**No test fails any more.**"

_SHORTENED = "_Shortened to fit. The job's summary has all of it._"
_SECTION = re.compile(
    r"^<!-- flakebot:job v1 (\w+) (\w+) (\d{1,18})\.(\d{1,6}) (\w+) ([01]) -->\n\n"
    r"((?:(?!<!-- flakebot).)*?)\n\n<!-- flakebot:job-end -->",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class Section:
    job: str
    """From `digest_of` the job's names. Legs of a matrix that were given no name share it."""
    part: str
    """Tells such legs apart."""
    run: tuple[int, int]
    """The run's id, and the attempt."""
    sha: str
    blocks: bool
    text: str
    """Holds no marker. Its first three lines can stand alone."""

    @property
    def name(self) -> tuple[str, str, tuple[int, int]]:
        return self.job, self.part, self.run


def digest_of(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:16]


def split(body: str) -> tuple[str, list[Section]]:
    """The text outside the sections, and the sections."""
    body = body.replace("\r\n", "\n")
    found = [
        Section(job, part, (int(run), int(attempt)), sha, blocks == "1", text)
        for job, part, run, attempt, sha, blocks, text in _SECTION.findall(body)
    ]
    return _SECTION.sub("", body).strip(), found


def join(rest: str, sections: Sequence[Section], limit: int) -> str:
    """What blocks comes first. To fit `limit`, the last sections are shortened, and then left out."""
    ranked = sorted(sections, key=lambda each: (not each.blocks, each.text.partition("\n")[0], each.name))
    parts, first = [_marked(each) for each in ranked], [rest] if rest else []
    for index in reversed(range(len(parts))):
        if len("\n\n".join([*first, *parts])) > limit:
            opening = "\n".join(ranked[index].text.split("\n")[:3])[:1000]
            short = _marked(replace(ranked[index], text=f"{opening}\n\n{_SHORTENED}"))
            parts[index] = min(parts[index], short, key=len)
    while parts and len("\n\n".join([*first, *parts])) > limit:
        parts.pop()
    return "\n\n".join([*first, *parts])


def newest(sections: Iterable[Section]) -> list[Section]:
    """Each once, and of each job only those of its latest run."""
    once = {each.name: each for each in sections}.values()
    return [each for each in once if each.run == max(other.run for other in once if other.job == each.job)]


def outdated(section: Section, job: str, run: tuple[int, int]) -> bool:
    """Whether a pass of that job clears it. One of the same run is another leg's, or another step's."""
    return section.job == job and section.run < run


def _marked(section: Section) -> str:
    run, attempt = section.run
    about = f"{section.job} {section.part} {run}.{attempt} {section.sha} {section.blocks:d}"
    return f"<!-- flakebot:job v1 {about} -->\n\n{section.text}\n\n<!-- flakebot:job-end -->"
