"""What can be wrong with a command. Each message is the reply, and `backticks` in it mark code."""

import difflib
from collections.abc import Iterable

from flakebot.model.errors import UserError
from flakebot.render.text import clip
from flakebot.server.commands.grammar import OPTIONS, USAGE, Verb


class Mistake(UserError):
    pass


class UnknownVerb(Mistake):
    def __init__(self, word: str) -> None:
        advice = _nearest(word, Verb) or f". The commands are {_listed(Verb)}"
        super().__init__(f"there is no command {_shown(word)}{advice}")


class UnknownOption(Mistake):
    def __init__(self, verb: Verb, word: str) -> None:
        known = [f"--{name}" for name in USAGE[verb].options]
        advice = _nearest(word, known) or f". It takes {_listed(known) or 'none'}"
        super().__init__(f"`{verb}` has no option {_shown(word)}{advice}")


class RepeatedOption(Mistake):
    def __init__(self, name: str) -> None:
        super().__init__(f"`--{name}` is given twice")


class MissingValue(Mistake):
    def __init__(self, name: str) -> None:
        super().__init__(f"`--{name}` needs a value: `--{name} {OPTIONS[name].value}`")


class BadValue(Mistake):
    def __init__(self, name: str, word: str, wanted: str) -> None:
        super().__init__(f"`--{name}` takes {wanted}, not {_shown(word)}")


class BadTest(Mistake):
    def __init__(self, word: str, why: str) -> None:
        super().__init__(f"{_shown(word)} cannot be a test's id: {why}")


class TooManyTests(Mistake):
    def __init__(self, verb: Verb, first_extra: str) -> None:
        most = USAGE[verb].most_tests
        allowed = {0: "no test", 1: "one test"}.get(most, f"at most {most} tests")
        super().__init__(
            f"`{verb}` takes {allowed}, so {_shown(first_extra)} is one too many. "
            "Remarks go on a line of their own"
        )


class Unclosed(Mistake):
    def __init__(self, rest: str) -> None:
        super().__init__(f"the quotation mark or backtick before {_shown(rest)} is never closed")


def _nearest(word: str, known: Iterable[str]) -> str:
    near = difflib.get_close_matches(word[:40].lower(), list(known), n=1, cutoff=0.65)
    return f"; did you mean `{near[0]}`?" if near else ""


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _shown(word: str) -> str:
    return f"`{clip(word, 100).replace('`', '').strip() or ' '}`"
