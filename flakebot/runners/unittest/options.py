"""The options of unittest and Django that are taken over from a log."""

import re
from collections.abc import Iterator, Sequence

from flakebot.reports.options import NAME, CommandLine

FOLDER = r"\.|(?:\./)?\w[\w-]{0,60}(?:/\w[\w-]{0,60}){0,8}/?"
# These two say how the run went, and no trial takes them.
FAIL_FAST, PARALLEL = "--failfast", "--parallel"
SHUFFLE = "--shuffle"
POSITIONAL = ("-s", "-p", "-t")


class UnittestCommandLine(CommandLine):
    def named(self, arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
        words, names = [], iter(POSITIONAL if arguments[:1] == ["discover"] else ())
        for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
            if word.startswith("-"):
                names = iter(())
            if word in (PARALLEL, SHUFFLE) and not following.isdigit():
                words.append(f"{word}=auto")
            elif re.fullmatch(r"-[vqbcfr]{2,}", word):
                words += (f"-{letter}" for letter in word[1:])
            else:
                words += [word] if word == "discover" else [*filter(None, [next(names, "")]), word]
        return super().named(words)


COMMAND_LINE = UnittestCommandLine(
    programs={"unittest": (), **dict.fromkeys(("manage.py", "django-admin", "django"), ("test",))},
    hint=" unittest|manage.py|django",
    allowed={
        "--start-directory": FOLDER,
        "--top-level-directory": FOLDER,
        "--pattern": r"[\w*?.-]{1,60}",
        # Kept so that the gate sees it. `with_options` takes only the project's own.
        "--settings": r"\w{1,60}(?:\.\w{1,60}){0,8}",
        "--tag": NAME,
        "--exclude-tag": NAME,
        "--reverse": None,
        "--debug-mode": None,
        SHUFFLE: r"\d{1,19}",
        FAIL_FAST: None,
        PARALLEL: r"auto|\d{1,4}",
    },
    synonyms={
        "-s": "--start-directory",
        "-t": "--top-level-directory",
        "-p": "--pattern",
        "-r": "--reverse",
        "-f": FAIL_FAST,
    },
)
