"""Those of a runner's arguments that can change an outcome.

They come from a log, which anyone who opens a pull request can write. So only known options are kept, each
as one word whose value cannot name a path or a module to import.
"""

import builtins
import re
from collections.abc import Iterator, Mapping, Sequence

MOST_OPTIONS = 40
NAME = r"\w[\w+-]{0,60}"
NUMBER = r"\d{1,9}"
WARNINGS = "|".join(name for name in dir(builtins) if name.endswith("Warning"))
# Python imports the module of any other category.
FILTER = (
    r"(?:error|ignore|always|default|module|once)"
    rf"(?::[\w .,'-]{{0,100}}(?::(?:{WARNINGS}|pytest\.Pytest\w{{0,60}})?"
    r"(?::[\w.]{0,100}(?::\d{0,6})?)?)?)?"
)

# For each option, the pattern of its value, or None if it takes none.
ALLOWED: Mapping[str, Mapping[str, str | None]] = {
    "pytest": {
        "-W": FILTER,
        "-o": r"(?:xfail_strict|strict_xfail)=(?:[Tt]rue|[Ff]alse)|asyncio_mode=(?:auto|strict)",
        "-p": r"no:(?:randomly|random_order|warnings)",
        "--runxfail": None,
        "--doctest-modules": None,
        "--import-mode": "prepend|append|importlib",
        "--assert": "plain|rewrite",
        "--log-level": r"(?i:debug|info|warning|error|critical)|\d\d?",
        "--asyncio-mode": "auto|strict",
        "--timeout": rf"{NUMBER}(?:\.{NUMBER})?",
        "--hypothesis-profile": NAME,
        "--hypothesis-seed": r"\d{1,40}",
        "--disable-socket": None,
    },
    "cargo": {
        "--release": None,
        "--all-features": None,
        "--no-default-features": None,
        "--features": rf"{NAME}(?:/{NAME})?(?:,{NAME}(?:/{NAME})?){{0,40}}",
        "--profile": NAME,
    },
    "go": {"-race": None, "-short": None, "-tags": rf"{NAME}(?:,{NAME}){{0,40}}"},
}
SYNONYMS = {
    "pytest": {"--pythonwarnings": "-W", "--override-ini": "-o"},
    "cargo": {"-r": "--release", "-F": "--features", "--cargo-profile": "--profile"},
    "go": {"--race": "-race", "--short": "-short", "-test.short": "-short", "--tags": "-tags"},
}
LISTS = ("--features", "-tags")


def options_of(runner: str, arguments: Sequence[str]) -> tuple[str, ...]:
    kept, filters_known = [], True
    for name, value in _named(runner, arguments):
        pattern = ALLOWED[runner][name]
        value = ",".join(value.replace(",", " ").split()) if name in LISTS else value
        if pattern is None:
            kept += [name] if value in ("", "true") else []
        elif re.fullmatch(pattern, value, re.ASCII):
            kept.append(name + value if len(name) == 2 else f"{name}={value}")
        elif name == "-W" and not value.startswith("error"):
            filters_known = False
    # Without one of its exceptions, `-Werror` would make failures that CI cannot have.
    return tuple(word for word in kept if filters_known or not word.startswith("-W"))[:MOST_OPTIONS]


def _named(runner: str, arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    words = iter(arguments)
    for word in words:
        if word == "--" and runner == "cargo":
            return
        written, joined, value = word.partition("=")
        if runner != "go" and re.match(r"-\w.", word):
            written, joined, value = word[:2], "=", word[2:].removeprefix("=")
        name = SYNONYMS[runner].get(written, written)
        if written == "--profile" and "nextest" in arguments:
            continue  # One of nextest's own.
        if name in ALLOWED[runner]:
            yield name, value if joined or ALLOWED[runner][name] is None else next(words, "")
