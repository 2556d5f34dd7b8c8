"""Building a checkout's Rust tests, and learning from cargo itself how each binary is to be run."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from flakebot.model.errors import CannotRun
from flakebot.runners.cargo.launch import TargetRunner, runner_of
from flakebot.runners.programs.builds import DoesNotBuild, require
from flakebot.runners.programs.session import Program, ShellSession
from flakebot.runners.protocol import Checkout

TARGET_FLAGS = ("--lib", "--bin", "--test", "--example", "--bench", "--all-targets")
PACKAGE_FLAGS = ("-p", "--package", "--workspace", "--all")
OWN_FAULTS = ("could not compile", "failed to run custom build command", "failed to parse manifest")
RECORD = "\0flakebot\0"

# cargo runs this in place of each binary, in the folder and with the variables that the binary would get.
# A binary with a harness of its own might ignore `--list` and run, so it has to mention libtest's flags.
DESCRIBE = (
    r'printf "\0flakebot\0%s\0%s\0" "$0" "$PWD"; env -0; printf "\0"; '
    r'if grep -qaF test-threads "$0"; then {binary} --list --format terse; fi; printf "\0flakebot\0"'
)


@dataclass(frozen=True, slots=True)
class Binary:
    path: str
    source: str
    """The target's main file, relative to the project's root."""
    package: str
    selector: tuple[str, ...]
    """The flags with which `cargo test` runs only this target of the package."""
    folder: str
    """The package's folder, relative to the project's root."""
    env: Mapping[str, str]
    tests: tuple[str, ...]
    runner: TargetRunner = TargetRunner()

    @property
    def nextest_id(self) -> str:
        kind, *name = self.selector
        prefix = "" if kind == "--test" else f"{kind[2:]}/"
        return f"{self.package}::{prefix}{name[0]}" if name else self.package

    def program(self, root: Path, env: Mapping[str, str]) -> Program:
        folder = (root / self.folder).resolve()
        own = {"CARGO_MANIFEST_DIR": str(folder), "CARGO_MANIFEST_PATH": str(folder / "Cargo.toml")}
        # A backtrace takes a hundred times as long as a small test, and signatures do not use it.
        variables = {**self.env, **own, "RUST_BACKTRACE": "0", **env}
        return Program((*self.runner.words, self.path), folder, tuple(variables.items()))


def has_flag(args: Sequence[str], flags: tuple[str, ...]) -> bool:
    return any(arg.partition("=")[0].removesuffix("s") in flags or arg in flags for arg in args)


def build_edited(
    session: ShellSession,
    checkout: Checkout,
    args: Sequence[str],
    env: Mapping[str, str],
    edits: Mapping[str, str],
) -> list[Binary]:
    """In copies of the tree and of what is already built, so that only what was edited compiles again."""
    home = Path(tempfile.mkdtemp(dir=checkout.scratch))
    copy = replace(checkout, tree=home / "tree", scratch=home)
    for source, target in (checkout.tree, copy.tree), (checkout.scratch / "cargo", home / "cargo"):
        session.run(Program(("cp", "-ax", str(source), str(target)), home))
    for file, text in edits.items():
        session.write(copy.tree / copy.root / file, text)
    try:
        return build(session, copy, args, env)
    except DoesNotBuild as error:
        raise CannotRun(f"the source does not build with flakebot's edits: {error}") from None


def build(
    session: ShellSession, checkout: Checkout, args: Sequence[str], env: Mapping[str, str]
) -> list[Binary]:
    require("cargo", checkout)
    root = (checkout.tree / checkout.root).resolve()
    env = {**env, "CARGO_TARGET_DIR": str(checkout.scratch / "cargo"), "CARGO_TERM_COLOR": "never"}
    targets = () if has_flag(args, TARGET_FLAGS) else ("--tests",)
    runner = runner_of(session, root, (*args, *targets), env)
    flags, ours = runner.replaced_by(DESCRIBE.format(binary=runner.binary))
    command = ("test", "--message-format=json", *flags, *args, *targets)
    ending = session.run(Program(("cargo",), root, tuple((env | ours).items())), command, keep=128 * 2**20)
    pieces = ending.output.split(RECORD)
    lines = "\n".join(pieces[::2]).split("\n")
    messages = list(_messages(lines))
    if ending.status != 0:
        errors = [m["message"]["rendered"] for m in messages if m.get("message", {}).get("level") == "error"]
        said = "\n".join(line for line in lines if not line.startswith("{")).strip()[-2000:]
        if errors or any(fault in said for fault in OWN_FAULTS):
            raise DoesNotBuild("\n".join(errors) or said)
        raise CannotRun(f"cargo could not build the tests: {said}")
    targets_of = {m["executable"]: m["target"] for m in messages if m.get("executable")}
    # A shell drops variables with a hyphen in their name, so these never reach the script.
    programs = {
        f"CARGO_BIN_EXE_{m['target']['name']}": m["executable"]
        for m in messages
        if m.get("executable") and not m["profile"]["test"] and m["target"]["kind"] == ["bin"]
    }
    inherited, passing = checkout.launcher.environ, ("PWD", "OLDPWD", "_", *ours)
    binaries = []
    for record in pieces[1::2]:
        described, _, listing = record.rpartition("\0\0")
        path, folder, *variables = described.split("\0")
        given = dict(variable.partition("=")[::2] for variable in variables)
        added = {k: v for k, v in given.items() if inherited.get(k) != v and k not in passing}
        target = targets_of[path]
        binaries.append(
            Binary(
                path,
                os.path.relpath(target["src_path"], root),
                given.get("CARGO_PKG_NAME", ""),
                _selector(target),
                os.path.relpath(folder, root),
                {**programs, **added},
                tuple(line.removesuffix(": test") for line in listing.split("\n") if line.endswith(": test")),
                runner.seen_from(Path(folder), checkout.tree.resolve()),
            )
        )
    return binaries


def _messages(lines: Sequence[str]) -> Iterator[dict[str, Any]]:
    for line in lines:
        if line.startswith('{"reason":"compiler-'):
            try:
                yield json.loads(line)
            except ValueError:
                continue  # A procedural macro can print anything.


def _selector(target: dict[str, Any]) -> tuple[str, ...]:
    kind = target["kind"][0]
    return (f"--{kind}", target["name"]) if kind in ("test", "bin", "example", "bench") else ("--lib",)
