"""cargo's `runner` setting: the project's own, and a script of ours in its place."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from flakebot.model.errors import CannotRun
from flakebot.runners.programs.session import Program, ShellSession

EXECUTABLE = re.compile(r"^ +Executable `(.*)`$", re.MULTILINE)
HOST = re.compile(r"^host: (\S+)", re.MULTILINE)
SCRIPT = "CARGO_RUNNER_SCRIPT"


@dataclass(frozen=True, slots=True)
class TargetRunner:
    """The program that cargo starts each test binary with, such as an emulator."""

    words: tuple[str, ...] = ()
    """Empty if the project names none."""
    triple: str = ""

    def seen_from(self, folder: Path, tree: Path) -> "TargetRunner":
        """A script of the project's is then each copy's own, and the user's in a repro."""
        if not self.words or not Path(self.words[0]).is_relative_to(tree):
            return self
        return TargetRunner((f"./{os.path.relpath(self.words[0], folder)}", *self.words[1:]), self.triple)

    @property
    def binary(self) -> str:
        """How a script starts its test binary."""
        return f'{shlex.join(self.words)} "$0"'.lstrip()

    def replaced_by(self, script: str) -> tuple[tuple[str, ...], dict[str, str]]:
        """The arguments and variables with which cargo hands each binary to a script, as `$0`."""
        if not self.words:
            return ("--config", f'target."cfg(all())".runner={json.dumps(["sh", "-c", script])}'), {}
        # Only a variable overrides every form of the setting, and cargo splits it at each space.
        name = f"CARGO_TARGET_{re.sub('[-.]', '_', self.triple).upper()}_RUNNER"
        return (), {name: f'sh -c eval${{IFS}}"${SCRIPT}"', SCRIPT: script}


def runner_of(session: ShellSession, root: Path, args: Sequence[str], env: Mapping[str, str]) -> TargetRunner:
    """It may be set in many places, so cargo is asked. That builds the tests."""
    cargo, built = Program(("cargo",), root, tuple(env.items())), env["CARGO_TARGET_DIR"]
    loud = (arg for arg in args if arg not in ("-q", "--quiet"))
    found = EXECUTABLE.search(session.run(cargo, ("test", "--no-run", "-v", *loud)).output)
    if not found or found[1].startswith(built):
        return TargetRunner()
    # cargo quotes the arguments, but not the program.
    starts = [found[1][: space.start()] for space in re.finditer(" ", found[1])]
    if not (program := next(filter(os.path.isfile, starts), "".join(starts[:1]))):
        return TargetRunner()
    try:
        *words, binary = shlex.split(found[1].removeprefix(program))
    except ValueError:
        raise CannotRun(f"cargo's `runner` setting is not understood: {found[1]}") from None
    target = Path(os.path.relpath(binary, built)).parts[:-3]  # The rest is `debug/deps/NAME`.
    triple = "".join(target or HOST.findall(session.run(cargo, ["-vV"]).output))
    return TargetRunner((program, *words), triple)
