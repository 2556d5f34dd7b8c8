"""The functions and global variables of Rust or Go source, and what each test reaches.

Calls are followed by name, with no types, so a reach may be too wide. It says which experiment to run
and what to call its result, and is never evidence by itself.
"""

import bisect
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from flakebot.reports.sites import files_of

MAX_FILES = 3000
NOT_OWN = {"target", "vendor", "node_modules", "testdata"}

TEXT = r"//[^\n]*|/\*.*?\*/|'(?:\\.|[^'\\])'|\"(?:\\.|[^\"\\])*\""
NOT_CODE = {
    ".rs": re.compile(rf'\br(#*)".*?"\1|{TEXT}', re.DOTALL),
    ".go": re.compile(rf"`[^`]*`|{TEXT}", re.DOTALL),
}
FUNCTION = re.compile(r"\bfn (\w+)|^[ \t]*func (?:\([^()]*?(\w+)(?:\[[^\]]*\])?\) )?(\w+)[(\[]", re.MULTILINE)
OWNER = re.compile(r"^[ \t]*impl\b(?:<[^{]*?>)? (?:[^{]*? for )?(?:\w+::)*(\w+)[^{;]*\{", re.MULTILINE)
STATIC = re.compile(r"(?<!')\bstatic (?:mut |ref )?(\w+)\s*:([^=\n]*)")
THREAD_LOCAL = re.compile(r"thread_local!\s*[{(]")
VARIABLES = re.compile(r"^var (?:\((.*?)^\)|([^\n]*))", re.MULTILINE | re.DOTALL)
MENTION = re.compile(r"(?:(\w+)::|(\.))?\b([A-Za-z_]\w*)(\s*\(|::<)?")
BRACKET = re.compile(r"[(){}\[\];]")


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    owner: str
    """The type that it is a method of."""
    file: str
    start: int
    """Just after the body's opening brace."""
    body: str
    """With comments and strings blanked out."""
    is_test: bool


@dataclass(frozen=True, slots=True)
class Global:
    name: str
    declared: str
    """What follows the name: its type, or its value."""
    site: str


@dataclass(frozen=True, slots=True)
class Reach:
    functions: tuple[Function, ...]
    """The test first."""
    calls: frozenset[str]
    variables: Mapping[str, str]
    """Each global that is mentioned, with the first site."""


def own_files(tree: Path, within: str, suffix: str) -> dict[str, str]:
    root, read = tree / within, files_of(tree, within)
    found: dict[str, str] = {}
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if name not in NOT_OWN and not name.startswith("."))
        for name in sorted(names):
            path = os.path.relpath(os.path.join(folder, name), root)
            if name.endswith(suffix) and len(found) < MAX_FILES and (text := read(path)):
                found[path] = text
    return found


def blank(file: str, text: str) -> str:
    """Only the code, with every character where it was."""
    return NOT_CODE[file[-3:]].sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text)


class SourceOutline:
    def __init__(self, files: Mapping[str, str]) -> None:
        self.files = files
        self.functions: dict[str, list[Function]] = {}
        self.globals: dict[str, Global] = {}
        self._lines = {file: [end.end() for end in re.finditer("\n", text)] for file, text in files.items()}
        for file, text in files.items():
            code = blank(file, text)
            for function in _functions(file, code):
                self.functions.setdefault(function.name, []).append(function)
            for name, declared, at in _globals(file, code):
                self.globals.setdefault(name, Global(name, declared.strip(), self.site(file, at)))

    def site(self, file: str, offset: int) -> str:
        return f"{file}:{bisect.bisect_right(self._lines[file], offset) + 1}"

    def tests(self, test: str) -> list[Function]:
        """Ids are `binary module::name` in Rust, and `folder::Name/subtest` in Go."""
        where, _, name = test.rpartition("::")
        found = [f for f in self.functions.get(name.rpartition(" ")[2].partition("/")[0], ()) if f.is_test]
        parts = set(re.split(r"::|/", where))
        nearness = [len(parts & set(f.file[:-3].split("/"))) for f in found]
        return [f for f, near in zip(found, nearness, strict=True) if near == max(nearness)]

    def reach(self, test: str) -> Reach:
        functions, calls, variables = self.tests(test), set(), {}
        seen = set(functions)
        for function in functions:
            for mention in MENTION.finditer(function.body):
                owner, dot, name, called = mention.groups()
                if name in self.globals and name not in variables:
                    variables[name] = self.site(function.file, function.start + mention.start(3))
                if called:
                    calls.add(name)
                if called or not dot:
                    new = [f for f in self._callees(function, owner, bool(dot), name) if f not in seen]
                    seen.update(new)
                    functions += new
        return Reach(tuple(functions), frozenset(calls), variables)

    def _callees(self, caller: Function, owner: str | None, dot: bool, name: str) -> list[Function]:
        named = [function for function in self.functions.get(name, ()) if not function.is_test]
        if dot:
            return [function for function in named if function.owner or function.file.endswith(".go")]
        owner = caller.owner if owner == "Self" else owner if owner and owner[0].isupper() else ""
        named = [function for function in named if function.owner == owner]
        return [function for function in named if function.file == caller.file] or named


def _functions(file: str, code: str) -> Iterator[Function]:
    ends = closings(code)
    owners = [(found.end(), ends.get(found.end() - 1, 0), found[1]) for found in OWNER.finditer(code)]
    for found in FUNCTION.finditer(code):
        opening = _body(code, found.end() - (1 if found[3] else 0), ends)
        if opening is None:
            continue
        name = found[1] or found[3]
        if found[1]:
            owner = next((name for start, end, name in owners if start <= found.start() < end), "")
            attributes = re.split(r"[{};]", code[max(found.start() - 300, 0) : found.start()])[-1]
            is_test = bool(re.search(r"#\[(?:\w+::)*r?s?test\b", attributes))
        else:
            owner, is_test = found[2] or "", file.endswith("_test.go") and name.startswith("Test")
        yield Function(name, owner, file, opening + 1, code[opening + 1 : ends[opening]], is_test)


def closings(code: str) -> dict[int, int]:
    """From each opening bracket to the one that closes it."""
    ends, open_ = {}, []
    for bracket in BRACKET.finditer(code):
        if bracket[0] in "({[":
            open_.append(bracket.start())
        elif bracket[0] != ";" and open_:
            ends[open_.pop()] = bracket.start()
    return ends


def _body(code: str, at: int, ends: Mapping[int, int]) -> int | None:
    while (bracket := BRACKET.search(code, at)) and bracket.start() in ends:
        if bracket[0] == "{" and not code.endswith(("interface", "struct"), 0, bracket.start()):
            return bracket.start()
        at = ends[bracket.start()] + 1
    return None


def _globals(file: str, code: str) -> Iterator[tuple[str, str, int]]:
    if file.endswith(".rs"):
        ends = closings(code)
        local = [range(found.end(), ends.get(found.end() - 1, 0)) for found in THREAD_LOCAL.finditer(code)]
        for found in STATIC.finditer(code):
            if not any(found.start() in span for span in local):
                yield found[1], found[2], found.start()
        return
    for block in VARIABLES.finditer(code):
        for found in re.finditer(
            r"^(?:\t| {0,4})([A-Za-z]\w*)([^\n]*)", block[1] or block[2] or "", re.MULTILINE
        ):
            yield found[1], found[2], block.start(1 if block[1] else 2) + found.start(1)
