"""Go: each package's test binary is built once, and trials run it directly.

An id is `folder::TestName/subtest`, without the folder for the root's package, or a folder for its
package as a whole. A bare name that the root's package lacks is looked for in the others.
"""

import contextlib
import difflib
import posixpath
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from flakebot.model.condition import Condition, Threads
from flakebot.model.errors import CannotRun
from flakebot.model.failure import Failure
from flakebot.model.interventions import Pause, RaceDetector
from flakebot.model.profile import Profile
from flakebot.model.trial import Isolation, Order, Outcome, Seeds, Trial
from flakebot.runners import shell
from flakebot.runners.compiled import pauses
from flakebot.runners.compiled.edits import (
    EDITS,
    edit_variables,
    edits_source,
    quietly_until_failure,
    shuffle_that_ends_with,
    worst,
)
from flakebot.runners.compiled.outline import own_files
from flakebot.runners.go import build, maps
from flakebot.runners.go.build import Package, ProbeDoesNotBuild
from flakebot.runners.go.expected import ExpectedOfGo
from flakebot.runners.go.log import go_id
from flakebot.runners.go.trial import GRACE, GoTrials, arguments, read_output, selected, top
from flakebot.runners.programs.builds import Builds, DoesNotBuild
from flakebot.runners.programs.session import Program, Session
from flakebot.runners.programs.worker import Place, SessionWorker, source_of
from flakebot.runners.protocol import Checkout, Recipe, Shell

CPU_COUNTS = (1, 4, 16)


class GoRunner:
    name = "go"
    isolations: tuple[Isolation, ...] = (Isolation.PROCESS,)
    instruments = frozenset(kind.instrument for kind in (*EDITS, RaceDetector))
    serial = seeded = sees_reads = False

    def __init__(self, checkout: Checkout, profile: Profile) -> None:
        self._checkout, self._profile = checkout, profile
        self._builds, self._source = Builds(checkout), source_of(checkout)
        self._build_args, self._binary_args = build.split_args(profile.args)
        self._shuffles: dict[tuple[str, ...], int] = {}

    def worker(self, tree: Path, scratch: Path) -> SessionWorker:
        return SessionWorker(self._checkout, self._profile, self._builds, self._prepare, tree, scratch)

    def tests(self, selection: Sequence[str]) -> list[str]:
        with self._builds.patiently() as session:
            found = [test for name in selection or ["./..."] for test in self._expand(name.strip(), session)]
            if len(found) == 1:
                # Built here, the binary costs nothing of the test's budget.
                with contextlib.suppress(DoesNotBuild):
                    self._binary(session, self._find(found[0], session)[0][0], Condition())
        return list(dict.fromkeys(found))

    def scopes(self, test: str, changed: Sequence[str]) -> list[tuple[str, ...]]:
        return [(".",)]

    def with_options(self, options: Sequence[str]) -> dict[str, str]:
        return {}

    def amplifiers(self, condition: Condition) -> list[Condition]:
        cpus = [condition.plus(Threads(count)) for count in CPU_COUNTS if count != condition.threads]
        racing = "-race" in self._args(condition)
        return cpus if racing else [*cpus, condition.plus(RaceDetector())]

    def repro(self, recipe: Recipe) -> str | None:
        if edits_source(recipe.condition):
            return None
        with self._builds.patiently() as session:
            try:
                found = self._find(recipe.test, session)
            except CannotRun:
                return None
        return shell.in_folder(" && ".join(self._repro(recipe, *pair) for pair in found), self._checkout.root)

    def shows(self, command: str, failure: Failure, condition: Condition, run: Shell) -> bool:
        return ExpectedOfGo(failure, condition, self._source).shown_by(run(command, {}))

    def _repro(self, recipe: Recipe, package: Package, name: str) -> str:
        condition, env = recipe.condition, {**self._profile.env, **recipe.condition.env}
        args = [*self._binary_args, *arguments(package, name, condition)]
        if condition.order is Order.SHUFFLED:
            args.append(f"-test.shuffle={recipe.seeds.test if recipe.seeds else 'on'}")
        elif (shuffle := self._shuffles.get(_key(package, name, condition))) is not None:
            args.append(f"-test.shuffle={shuffle}")
        if recipe.timeout:
            args.append(f"-test.timeout={recipe.timeout:.2f}s")
        go, folder = (
            ["go", "test", *self._args(condition)],
            posixpath.join(".", package.folder).rstrip("/.") or ".",
        )
        if recipe.repeats == 1 and not condition.load:
            return shell.with_env(shlex.join([*go, "-count=1", folder, *args]), env)
        # `-count` would repeat inside one process, where a test meets what it left behind.
        building = shell.with_env(f'{shlex.join(go)} -c -o "$t" {shlex.quote(folder)}', env)
        loop = quietly_until_failure(shell.with_env(f'"$t" {shlex.join(args)}', env), recipe.repeats)
        steps = [
            building,
            *([] if folder == "." else [f"cd {shlex.quote(folder)}"]),
            shell.under_load(loop, condition),
        ]
        return f"""(export t="$(mktemp)"; trap 'rm -f "$t"' EXIT; {" && ".join(steps)})"""

    def _packages(self, session: Session) -> list[Package]:
        def find(own: Session) -> list[Package]:
            return build.packages(own, self._go(), self._build_args, self._source)

        return self._builds.get("packages", find, session)

    def _go(self) -> Program:
        return build.go(self._checkout, self._profile.env)

    def _args(self, condition: Condition) -> tuple[str, ...]:
        if not (detector := condition.get(RaceDetector)):
            return self._build_args
        others = tuple(arg for arg in self._build_args if arg != "-race")
        return (*others, "-race") if detector.on else others

    def _binary(self, session: Session, package: Package, condition: Condition) -> str:
        args = self._args(condition)

        def make(own: Session) -> str:
            return build.build(own, self._go(), self._checkout, package.folder, args)

        return self._builds.get((package.folder, args), make, session)

    def _edited(self, session: Session, package: Package, test: str, condition: Condition) -> str:
        after = pause.after if (pause := condition.get(Pause)) else None

        def make(own: Session) -> str:
            go = self._go()
            files = own_files(self._checkout.tree, self._checkout.root, ".go")
            attempt = partial(build.build_edited, own, go, self._checkout, package.folder, self._build_args)
            if after is not None:
                return attempt(pauses.with_pauses(files, test, after))
            not_maps: set[tuple[str, int]] = set()
            while True:  # A package's errors show only once those that it imports compile.
                try:
                    return attempt(maps.with_seeded_maps(files, not_maps))
                except ProbeDoesNotBuild as error:
                    if maps.complaints(str(error)) <= not_maps:
                        raise
                    not_maps |= maps.complaints(str(error))

        return self._builds.get((package.folder, after, test if after is not None else ""), make, session)

    def _find(self, test: str, session: Session) -> list[tuple[Package, str]]:
        packages = self._packages(session)
        if whole := [package for package in packages if package.folder == posixpath.normpath(test)]:
            return [(whole[0], "")]
        folder, name = ("", test) if build.TEST.match(f"func {top(test)}(") else test.partition("::")[::2]
        having = [package for package in packages if top(name) in package.tests]
        found = [package for package in having if package.folder == posixpath.normpath(folder)]
        found = found or ([] if folder else having)
        if not found:
            known = [go_id(package.folder, name) for package in packages for name in package.tests]
            close = difflib.get_close_matches(test, known, 1)
            raise CannotRun(f"go has no test {test}" + (f"; did you mean {close[0]}?" if close else ""))
        return [(package, name.replace(" ", "_")) for package in found]

    def _expand(self, name: str, session: Session) -> list[str]:
        path = posixpath.normpath(name.removesuffix("..."))
        inside = [p for p in self._packages(session) if path == "." or f"{p.folder}/".startswith(f"{path}/")]
        if found := [go_id(package.folder, test) for package in inside for test in package.tests]:
            return found
        if name.endswith("_test.go") and (text := self._source(path)):
            return [go_id(posixpath.dirname(path), test) for test in build.tests_in(text)]
        return [go_id(package.folder, test) for package, test in self._find(name, session)]

    def _prepare(self, place: Place) -> Callable[[Seeds], Trial]:
        request = place.request
        runs, condition = [], request.condition
        for package, name in self._find(request.test, place.session):
            path = self._binary(place.session, package, request.condition)
            if edits_source(condition):
                path = self._edited(place.session, package, request.test, condition)
            if not name and not package.tests:
                continue  # It has no binary, and stands for its own build.
            flags = [
                "-test.paniconexit0",
                f"-test.timeout={request.timeout:.3f}s",
                *self._binary_args,
                "-test.v",
            ]
            argv = (path, *arguments(package, name, request.condition), *flags)
            # The race detector otherwise sleeps for a second before every exit.
            env = {"GORACE": "atexit_sleep_ms=0", **place.env}
            program = Program(argv, place.root / package.folder, tuple(env.items()))
            shuffle = self._siblings_first(place, package, name, program)
            runs.append(GoTrials(place, package, name, program, shuffle, self._source))

        def run_one(seeds: Seeds) -> Trial:
            env = edit_variables(condition, seeds)
            return worst([run(seeds, env) for run in runs]) if runs else Trial(Outcome.PASSED, seeds)

        return run_one

    def _siblings_first(self, place: Place, package: Package, name: str, program: Program) -> int | None:
        """Listed siblings must run before the test, wherever they stand in the source."""
        condition = place.request.condition
        tops = list(dict.fromkeys(map(top, selected(package, name, condition))))
        if condition.order is not Order.LISTED or tops[-1:] in ([], [top(name)]):
            return None

        def order(seed: int) -> list[str]:
            ending = place.session.run(
                program, [f"-test.shuffle={seed}"], timeout=place.request.timeout + GRACE
            )
            return [test for test in read_output(ending.output).began if "/" not in test]

        key = _key(package, name, condition)
        if key not in self._shuffles:
            self._shuffles[key] = shuffle_that_ends_with(top(name), len(tops) - 1, order)
        return self._shuffles[key]


def _key(package: Package, name: str, condition: Condition) -> tuple[str, ...]:
    return package.folder, name, condition.order, *selected(package, name, condition)
