"""Those of a runner's arguments that can change an outcome.

They come from a log, which anyone who opens a pull request can write. So only known options are kept, each
as one word whose value cannot name a path or a module to import.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

NAME = r"\w[\w+-]{0,60}"


@dataclass(frozen=True)
class CommandLine:
    """How a runner is started."""

    programs: Mapping[str, tuple[str, ...]]
    """For each program, the subcommands that run tests, if it needs one."""
    hint: str
    """Every line that starts it holds this, and `test`. A `|` separates alternatives."""
    allowed: Mapping[str, str | None]
    """For each option, the pattern of its value, or None if it takes none."""
    synonyms: Mapping[str, str]
    lists: tuple[str, ...] = ()
    """Options whose value is a list, separated by commas or spaces."""
    short_options: bool = True
    """Whether `-Fx` means `-F x`."""
    variable: str = ""
    """An environment variable that holds more arguments."""

    def options(self, arguments: Sequence[str]) -> list[str]:
        kept = []
        for name, value in self.named(arguments):
            pattern = self.allowed[name]
            value = ",".join(value.replace(",", " ").split()) if name in self.lists else value
            if pattern is None:
                kept += [name] if value in ("", "true") else []
            elif re.fullmatch(pattern, value, re.ASCII):
                kept.append(name + value if len(name) == 2 else f"{name}={value}")
        return kept

    def knows(self, options: Sequence[str]) -> bool:
        """Whether these, as `options` gives them, are its own. CI may have used another runner."""
        return len(list(self.named(options))) == len(options)

    def named(self, arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
        words = iter(arguments)
        for word in words:
            written, joined, value = word.partition("=")
            if self.short_options and re.match(r"-\w.", word):
                written, joined, value = word[:2], "=", word[2:].removeprefix("=")
            name = self.synonyms.get(written, written)
            if name in self.allowed:
                yield name, value if joined or self.allowed[name] is None else next(words, "")
