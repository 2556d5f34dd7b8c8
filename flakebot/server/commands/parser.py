"""From a command's line to a `BotCommand` or a `Mistake`. No I/O.

Nothing that comes out can be a runner's flag: a word is one of our options, a bounded number, or a test's id.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from flakebot.server.commands import mistakes
from flakebot.server.commands.grammar import LONGEST_ID, OPTIONS, USAGE, BotCommand, Verb

_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u2018": "\u2019"}
# A phone turns `--` into one long dash.
_DASHES = "-\u2010\u2011\u2012\u2013\u2014\u2015\u2212"
_OPTION = re.compile(rf"[{_DASHES}]+([^\s=]*)=?")
_NUMBER = re.compile(r"[0-9]+|[0-9]{1,3}(?:[,_][0-9]{3})+")
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_GAP = re.compile(r"[\s,]*")


@dataclass(frozen=True, slots=True)
class _Word:
    text: str
    is_option: bool = False


def parse(line: str) -> BotCommand:
    """`line` is what follows the prefix."""
    first, *rest = line.split(maxsplit=1) or ["help"]
    try:
        verb = Verb(first.lower().lstrip(_DASHES).rstrip(".,:!?"))
    except ValueError:
        raise mistakes.UnknownVerb(first) from None
    if verb is Verb.HELP:
        return BotCommand(verb)

    usage, words = USAGE[verb], _words("".join(rest))
    tests: dict[str, None] = {}
    given: dict[str, Any] = {}
    lowered = []
    for word in words:
        if not word.is_option:
            tests[check_id(word.text)] = None
            if len(tests) > usage.most_tests:
                raise mistakes.TooManyTests(verb, word.text)
            continue
        name = word.text.lower()
        if name not in usage.options:
            raise mistakes.UnknownOption(verb, f"--{word.text}")
        if name in given:
            raise mistakes.RepeatedOption(name)
        given[name] = _value(name, next(words, None)) if OPTIONS[name].value else True
        if (bounds := OPTIONS[name].bounds) and given[name] > bounds[-1]:
            given[name] = bounds[-1]
            lowered.append(name)
    fields = {name.replace("-", "_"): value for name, value in given.items()}
    return BotCommand(verb, tuple(tests), lowered=tuple(lowered), **fields)


def check_id(test: str) -> str:
    path = posixpath.normpath(test.partition("::")[0].partition("[")[0])
    if not test or len(test) > LONGEST_ID:
        raise mistakes.BadTest(test, f"an id has 1 to {LONGEST_ID:,} characters")
    if not test.isprintable():
        raise mistakes.BadTest(test, "it holds a control character")
    # pytest reads further arguments from `@file`.
    if path.startswith(("-", "@")) or test.startswith(("-", "@")):
        raise mistakes.BadTest(test, "a test runner would take it for a flag")
    if path.startswith("/") or path.partition("/")[0] == "..":
        raise mistakes.BadTest(test, "it is outside the project")
    return test


def _value(name: str, word: _Word | None) -> int | str:
    bounds = OPTIONS[name].bounds
    if word is None or (word.is_option and not word.text.isdigit()):
        raise mistakes.MissingValue(name)
    text = f"-{word.text}" if word.is_option else word.text
    if bounds:
        # Python refuses to convert thousands of digits, and a dozen are past every limit.
        number = int(re.sub(r"\D", "", text).lstrip("0")[:12] or 0) if _NUMBER.fullmatch(text) else -1
        if number < bounds[0]:
            raise mistakes.BadValue(name, text, f"a whole number from {bounds[0]} to {bounds[-1]:,}")
        return number
    if name in ("commit", "good") and not _COMMIT.fullmatch(text.lower()):
        raise mistakes.BadValue(name, text, "a commit's id, of 7 digits or more")
    if not 0 < len(text) <= 200 or not text.isprintable():
        raise mistakes.BadValue(name, text, "a name")
    return text if name == "environment" else text.lower()


def _words(line: str) -> Iterator[_Word]:
    at = 0
    while (gap := _GAP.match(line, at)) and (at := gap.end()) < len(line):
        if option := _OPTION.match(line, at):
            yield _Word(option[1].replace("_", "-"), is_option=True)
            at = option.end()
        elif line[at] == "`" or line[at] in _QUOTES:
            ticks = line[at : len(line) - len(line[at:].lstrip("`"))]
            start, closing = at + (len(ticks) or 1), ticks or _QUOTES[line[at]]
            if (end := line.find(closing, start)) < 0:
                raise mistakes.Unclosed(line[start:])
            yield _Word(line[start:end].strip())
            at = end + len(closing)
        else:
            end = _end_of_word(line, at)
            yield _Word(line[at:end].rstrip(","))
            at = end


def _end_of_word(line: str, start: int) -> int:
    """Spaces between a parametrised id's brackets are part of it."""
    depth = 0
    for at in range(start, len(line)):
        if line[at].isspace() and depth <= 0:
            return at
        depth += (line[at] == "[") - (line[at] == "]")
    return len(line)
