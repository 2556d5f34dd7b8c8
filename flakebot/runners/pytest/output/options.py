"""The options of pytest that are taken over from a log."""

import builtins
import re
from collections.abc import Sequence

from flakebot.reports.options import NAME, CommandLine

NUMBER = r"\d{1,9}"
WARNINGS = "|".join(name for name in dir(builtins) if name.endswith("Warning"))
# Python imports the module of any other category.
FILTER = (
    r"(?:error|ignore|always|default|module|once)"
    rf"(?::[\w .,'-]{{0,100}}(?::(?:{WARNINGS}|pytest\.Pytest\w{{0,60}})?"
    r"(?::[\w.]{0,100}(?::\d{0,6})?)?)?)?"
)


class PytestCommandLine(CommandLine):
    def options(self, arguments: Sequence[str]) -> list[str]:
        # Without one of its exceptions, `-Werror` would make failures that CI cannot have.
        filters_known = all(
            value.startswith("error") or re.fullmatch(FILTER, value, re.ASCII)
            for name, value in self.named(arguments)
            if name == "-W"
        )
        return [word for word in super().options(arguments) if filters_known or not word.startswith("-W")]


COMMAND_LINE = PytestCommandLine(
    programs={"pytest": (), "py.test": ()},
    hint="py",
    allowed={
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
    synonyms={"--pythonwarnings": "-W", "--override-ini": "-o"},
    variable="PYTEST_ADDOPTS",
)
