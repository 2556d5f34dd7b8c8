"""Finding a module's packages and tests, and building their test binaries."""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from flakebot.model.errors import CannotRun
from flakebot.reports.sites import Source
from flakebot.runners.programs.builds import DoesNotBuild, require
from flakebot.runners.programs.session import Program, ShellSession
from flakebot.runners.protocol import Checkout

TEST = re.compile(r"^func ((?:Test|Example|Fuzz)(?![a-z])\w*)\(", re.MULTILINE)
FORMAT = "flakebot\t{{.Dir}}{{range .TestGoFiles}}\t{{.}}{{end}}{{range .XTestGoFiles}}\t{{.}}{{end}}"
OWN_FAULT = re.compile(r"\.go:\d+:\d+: |^# |import cycle", re.MULTILINE)
NOT_OWN_FAULT = re.compile(r"dial tcp|lookup disabled|C compiler \S+ not found|no space left|requires cgo")

# Flags of `go test` that belong to the binary, and whether each takes a value. All others go to the build.
BINARY_FLAGS = {
    **dict.fromkeys(("count", "cpu", "parallel", "shuffle", "skip", "timeout"), True),
    **dict.fromkeys(("short", "failfast", "v"), False),
}


class EditsDoNotBuild(CannotRun):
    """The fault is in flakebot's edits, so it is no failure of the test."""


@dataclass(frozen=True, slots=True)
class GoPackage:
    folder: str
    """Relative to the project's root."""
    tests: tuple[str, ...]
    """In the order in which they run."""


def split_args(args: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Arguments of `go test`, as those for the build and those for the binary."""
    build: list[str] = []
    binary: list[str] = []
    rest = iter(args)
    for arg in rest:
        flag, equals, value = arg.lstrip("-").removeprefix("test.").partition("=")
        if arg == "-args":
            binary += rest
        elif not arg.startswith("-") or flag not in BINARY_FLAGS:
            build.append(arg)
        elif BINARY_FLAGS[flag] or equals:
            binary.append(f"-test.{flag}={value if equals else next(rest, '')}")
        else:
            binary.append(f"-test.{flag}")
    return tuple(build), tuple(binary)


def go(checkout: Checkout, env: Mapping[str, str]) -> Program:
    require("go", checkout)
    return Program(("go",), (checkout.tree / checkout.root).resolve(), tuple(env.items()))


def packages(session: ShellSession, program: Program, args: Sequence[str], source: Source) -> list[GoPackage]:
    """Read from the source, because `go test -list` would build every package."""
    ending = session.run(program, ["list", "-e", "-find", *args, "-f", FORMAT, "./..."])
    if ending.status != 0:
        raise CannotRun(f"go could not list the packages: {ending.output.strip()[-2000:]}")
    found = []
    for line in ending.output.split("\n"):
        mark, *fields = line.split("\t")
        if mark == "flakebot" and fields and fields[0]:
            folder = os.path.relpath(fields[0], program.cwd)
            texts = (source(f"{folder}/{file}") or "" for file in fields[1:])
            found.append(GoPackage(folder, tuple(name for text in texts for name in tests_in(text))))
    return found


def tests_in(text: str) -> list[str]:
    # Go compiles an example that states no output, and does not run it.
    checked = "// output:" in text.lower() or "// unordered output:" in text.lower()
    return [n for n in TEST.findall(text) if n != "TestMain" and (checked or not n.startswith("Example"))]


def build(
    session: ShellSession, program: Program, checkout: Checkout, folder: str, args: Sequence[str]
) -> str:
    name = hashlib.sha256(repr((folder, args)).encode()).hexdigest()[:12]
    path = checkout.scratch / "go" / f"{name}.test"
    ending = session.run(program, ["test", "-c", "-vet=off", "-o", str(path), *args, f"./{folder}"])
    said = ending.output.strip()
    if ending.status == 0:
        return str(path)
    if OWN_FAULT.search(said) and not NOT_OWN_FAULT.search(said):
        raise DoesNotBuild(said)
    raise CannotRun(f"go could not build the tests: {said[-2000:]}")


def build_edited(
    session: ShellSession,
    program: Program,
    checkout: Checkout,
    folder: str,
    args: Sequence[str],
    edits: Mapping[str, str],
) -> str:
    """With other text for some files. `-e` lifts the limit on the number of errors."""
    home = Path(tempfile.mkdtemp(dir=checkout.scratch))
    overlay = {str(program.cwd / file): str(home / f"{number}.go") for number, file in enumerate(edits)}
    for path, text in zip(overlay.values(), edits.values(), strict=True):
        session.write(Path(path), text)
    session.write(home / "overlay.json", json.dumps({"Replace": overlay}))
    try:
        return build(
            session, program, checkout, folder, [*args, "-gcflags=./...=-e", f"-overlay={home}/overlay.json"]
        )
    except DoesNotBuild as error:
        said = str(error)
        for number, file in enumerate(edits):
            said = re.sub(rf"\S*{re.escape(home.name)}/{number}\.go", file.replace("\\", "/"), said)
        raise EditsDoNotBuild(said) from None
