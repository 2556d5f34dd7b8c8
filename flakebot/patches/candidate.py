"""What a family of patches starts from, and what it yields."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

import libcst as cst

from flakebot.model.failure import Failure
from flakebot.model.patch import StateChange
from flakebot.model.result import ErrorProfile
from flakebot.patches.edit import Edit
from flakebot.patches.source import Node, Source, Sources


@dataclass(frozen=True, slots=True)
class Clues:
    sources: Sources
    test: str
    failure: Failure
    sites: tuple[str, ...] = ()
    """Each as `file:line in function`."""
    generators: tuple[str, ...] = ()
    others: tuple[str, ...] = ()
    """The tests that it fails or passes after. For leftover state, the test itself."""
    state: tuple[StateChange, ...] = ()
    resources: tuple[str, ...] = ()
    """The ports and paths that it shares with another test."""
    errors: ErrorProfile | None = None
    ran: Mapping[str, Collection[int]] = field(default_factory=dict)
    """The lines that the test runs, by file."""

    @property
    def file(self) -> str:
        return self.test.partition("::")[0]

    def at_sites(self, kind: type[Node]) -> Iterator[tuple[Source, Node]]:
        for source, line in filter(None, map(self.sources.site, dict.fromkeys(self.sites))):
            yield from ((source, node) for node in source.at(line, kind))

    def that_ran(self, kind: type[Node], word: str = "") -> Iterator[tuple[Source, Node]]:
        """In the files that hold `word`: parsing is slow."""
        for path, lines in self.ran.items():
            if word.encode() in (self.sources.read(path) or b"") and (source := self.sources.get(path)):
                yield from ((source, n) for n in source.all(kind) if source.lines(n).start in lines)

    def failing_line(self) -> tuple[Source, cst.SimpleStatementLine] | None:
        source = self.sources.get(self.failure.file)
        lines = source.at(self.failure.line, cst.SimpleStatementLine) if source else []
        return (source, lines[0]) if source and lines else None


class Edits(dict[Source, Edit]):
    def __missing__(self, source: Source) -> Edit:
        return self.setdefault(source, Edit(source))


@dataclass(frozen=True, slots=True)
class Candidate:
    summary: str
    """In the imperative, as a commit's subject is."""
    edits: Edit | Edits
    caution: str = ""
    loosened: bool = False

    def texts(self) -> dict[Source, str]:
        """Of the files that it changes."""
        edits = self.edits.values() if isinstance(self.edits, Edits) else [self.edits]
        return {edit.source: text for edit in edits if (text := edit.text()) != edit.source.text}
