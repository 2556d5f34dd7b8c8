"""The commands of a `run:` script, and which of them wait for an earlier one to pass."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_HERE_DOCUMENT = re.compile(r"(<<-?[ \t]*['\"]?(\w+)['\"]?[^\n]*)\n(?:.*?\n)??[ \t]*\2(?=\n|\Z)", re.DOTALL)
_PIECE = re.compile(
    r"""(?P<comment>(?<![^\s;])\#[^\n]*) | (?P<end>&&|\|\||;;|[;\n]) | (?P<pipe>\|&?)
    | (?P<open>[$<>]\() | (?P<close>\)) | '[^']*' | "(?:[^"\\]|\\.)*" | \\. | .""",
    re.VERBOSE | re.DOTALL,
)
_KEYWORD = re.compile(
    r"(?:(if|then|elif|else|fi|for|while|until|do|done|case|esac|time|[{}!])(?:\s+|$)|\(\s*)"
)
_OPENS = ("if", "case", "for", "while", "until")
_LOOPS = ("for", "while", "until")


@dataclass(frozen=True, slots=True)
class ShellCommand:
    stages: tuple[str, ...]
    """More than one for a pipeline."""
    branches: tuple[tuple[int, int], ...] = ()
    """Each `if` or `case` around it, by number, and the branch that it is in."""
    in_loop: bool = False
    is_condition: bool = False
    is_fallback: bool = False
    """It follows `||`."""
    is_tolerated: bool = False
    """The script goes on if it fails."""

    def __str__(self) -> str:
        return " | ".join(self.stages)


def commands(script: str) -> list[ShellCommand]:
    found: list[ShellCommand] = []
    blocks: list[tuple[str, int, int]] = []
    before, lenient, asking = "", False, False
    for number, (stages, end) in enumerate(_pipelines(script)):
        first, *rest = stages
        if blocks and blocks[-1][0] == "case":
            first = re.sub(r"^[^\s()]*\)\s*", "", first)
        while keyword := _KEYWORD.match(first):
            word, first = keyword[1], first[keyword.end() :]
            if word in _OPENS:
                blocks.append((word, number, 0))
            elif word in ("elif", "else") and blocks:
                blocks[-1] = (*blocks[-1][:2], number)
            elif word in ("fi", "done", "esac") and blocks:
                blocks.pop()
            asking = word in ("if", "elif", "while", "until") or (asking and word not in ("then", "do"))
            if word == "for":
                first = ""
            elif word == "case":
                first = re.sub(r"^.*?\bin\b\s*([^\s()]*\)\s*)?", "", first)
        if option := re.match(r"set\s+([-+])\w*e", first):
            lenient = option[1] == "+"
        if first.strip("})") or rest:
            found.append(
                ShellCommand(
                    (first, *rest),
                    branches=tuple(block[1:] for block in blocks if block[0] not in _LOOPS),
                    in_loop=any(block[0] in _LOOPS for block in blocks),
                    is_condition=asking,
                    is_fallback=before == "||",
                    is_tolerated=lenient or asking or end == "||",
                )
            )
        if end == ";;" and blocks:
            blocks[-1] = (*blocks[-1][:2], number + 1)
        before = end
    return found


def after(found: Sequence[ShellCommand], index: int) -> list[ShellCommand]:
    """What runs once that command has passed: not its fallback, nor another branch of its `if`."""
    taken = dict(found[index].branches)
    later = list(found[index + 1 :])
    while later and later[0].is_fallback:
        del later[0]
    return [each for each in later if all(taken.get(block, way) == way for block, way in each.branches)]


def _pipelines(script: str) -> Iterator[tuple[list[str], str]]:
    """Each with the sign that ends it. A substitution stays part of its command."""
    text = _HERE_DOCUMENT.sub(r"\1", script.replace("\r\n", "\n")).replace("\\\n", " ")
    stages: list[list[str]] = [[]]
    depth = 0
    for piece in _PIECE.finditer(f"{text}\n"):
        kind = piece.lastgroup
        depth = max(depth + (kind == "open") - (kind == "close"), 0)
        is_last = piece.end() > len(text)
        if kind == "pipe" and not depth:
            stages.append([])
        elif is_last or (kind == "end" and not depth):
            words = [" ".join("".join(stage).split()) for stage in stages]
            # A line may end in `|`, `&&` or `||`, and go on below.
            if words[-1] or is_last or piece[0] != "\n":
                yield words, piece[0]
                stages = [[]]
        elif kind != "comment":
            stages[-1].append(piece[0])
