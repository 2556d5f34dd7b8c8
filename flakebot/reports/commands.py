"""The commands that a log echoes, and which of them the output that follows belongs to."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from flakebot.reports.options import CommandLine

MOST_COMMANDS = 50
MOST_OPTIONS = 40
MAX_COMMAND = 4096
# A new step of GitHub, Gitea or GitLab; and one command of `sh -x`, tox, nox or hatch.
STEP = re.compile(r"(?:Run|\$) ")
TRACE = re.compile(r"\++ |(?:\S+ ){1,2}commands\[\d+\](?:>| \|| \S+>) |nox > |cmd \[\d+\] \| ")
ASSIGNMENT = re.compile(r"\w+=")
FAIL_FAST = re.compile(r"--?(?:test\.)?failfast(?:=true)?")
# Programs that run the command in their arguments.
WRAPPER = re.compile(
    r"python[\d.]*|pypy3?|uvx?|poetry|pdm|hatch|pipenv|pixi|conda|mamba|micromamba|coverage|xvfb-run|timeout"
    r"|time|env|sudo|nice|exec|docker|podman|if|then|else|do|!"
)
NOT_A_RUN = frozenset({"install", "add", "pip", "--no-run", "--version"})


class EchoedCommand(NamedTuple):
    options: tuple[str, ...] = ()
    fail_fast: bool = False
    """Go's `-failfast`, of which its output says nothing."""


class Commands:
    openings: tuple[str, ...] = ("Run ", "$ ", "+ ")

    def __init__(self, runners: Mapping[str, CommandLine]) -> None:
        self._runners = runners
        self._programs = {program: name for name, line in runners.items() for program in line.programs}
        self._hints = [hint for line in runners.values() for hint in line.hint.split("|")]
        self.variables = {line.variable: name for name, line in runners.items() if line.variable}
        self.unfinished = ""
        """A command that goes on in the next line."""
        self._waiting: dict[str, list[Sequence[str]]] = {}
        """For each runner, the arguments of the commands that may be running."""
        self._begun: set[str] = set()
        self._added: dict[str, list[str]] = {}
        """For each runner, the arguments in its variable."""

    def feed(self, line: str) -> None:
        line = line.strip()
        if self.unfinished:
            line, self.unfinished = f"{self.unfinished} {line}"[:MAX_COMMAND], ""
        step = STEP.match(line)
        if step:
            self._waiting, self._added = {}, {}
        self._note_variable(line, ": ")
        if not self.mentions_a_runner(line) and not any(name in line for name in self.variables):
            return
        if line.endswith("\\"):
            self.unfinished = line[:-1]
            return
        traced = TRACE.match(line)
        prefix = step or traced
        for words in self._simple_commands(line[prefix.end() if prefix else 0 :]):
            self._note(words, running=bool(traced))

    def mentions_a_runner(self, line: str) -> bool:
        return "test" in line and any(hint in line for hint in self._hints)

    def next_run(self, runner: str) -> EchoedCommand:
        """For output that marks where each run begins."""
        self._begun.add(runner)
        waiting = self._waiting.get(runner) or [[]]
        return self._command(runner, waiting.pop(0) if len(waiting) > 1 else waiting[0])

    def any_run(self, runner: str) -> EchoedCommand:
        """For output that does not: only what holds whichever of a script's commands is running."""
        self._begun.add(runner)
        first, *others = (self._command(runner, words) for words in self._waiting.get(runner) or [[]])
        shared = tuple(word for word in first.options if all(word in other.options for other in others))
        return EchoedCommand(shared, any(command.fail_fast for command in (first, *others)))

    def _command(self, runner: str, arguments: Sequence[str]) -> EchoedCommand:
        options = self._runners[runner].options([*self._added.get(runner, ()), *arguments])
        return EchoedCommand(tuple(options[:MOST_OPTIONS]), any(map(FAIL_FAST.fullmatch, arguments)))

    def _note(self, words: list[str], running: bool) -> None:
        for word in words:
            self._note_variable(word, "=")
        runner, command = self._test_run(words)
        if not runner:
            return
        if running or runner in self._begun:
            self._begun.discard(runner)
            self._waiting.pop(runner, None)
        waiting = self._waiting.setdefault(runner, [])
        # A step's title repeats the first line of its script.
        if waiting[-1:] != [command] and len(waiting) < MOST_COMMANDS:
            waiting.append(command)

    def _note_variable(self, text: str, separator: str) -> None:
        name, found, value = text.partition(separator)
        if found and name in self.variables:
            self._added[self.variables[name]] = _words(value)

    def _simple_commands(self, line: str) -> Iterator[list[str]]:
        first = line.split(maxsplit=1)[0] if line else ""
        program = first.rpartition("/")[2]
        # Splitting is slow, and most lines that mention a runner are no command.
        if (
            program in (*self._programs, "cd", "export")
            or WRAPPER.fullmatch(program)
            or "=" in first
            or "&&" in line
        ):
            for separator, words in groupby(_words(line), lambda word: bool(re.fullmatch(r"[;&|]+", word))):
                if not separator:
                    yield list(words)

    def _test_run(self, words: Sequence[str]) -> tuple[str, Sequence[str]]:
        """The runner and its arguments, if these words run tests."""
        programs = [
            (n, word.rpartition("/")[2]) for n, word in enumerate(words) if not ASSIGNMENT.match(word)
        ]
        if not programs or not (programs[0][1] in self._programs or WRAPPER.fullmatch(programs[0][1])):
            return "", ()
        for place, program in programs:
            if runner := self._programs.get(program):
                rest, needed = words[place + 1 :], self._runners[runner].programs[program]
                if (not needed or set(needed) & set(rest[:3])) and NOT_A_RUN.isdisjoint(words):
                    return runner, rest
        return "", ()


def _words(text: str) -> list[str]:
    lexer = shlex.shlex(text, posix=True, punctuation_chars=";&|")
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return []
