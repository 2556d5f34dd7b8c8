"""Go: each package's test binary is built once, and trials run it directly.

An id is `folder::TestName/subtest`, without the folder for the root's package, or a folder for its
package as a whole. A bare name that the root's package lacks is looked for in the others.
"""

import contextlib
import difflib
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from flakebot.model.condition import Condition, Threads
from flakebot.model.errors import CannotRun
from flakebot.model.failure import Failure
from flakebot.model.interventions import Pause, RaceDetector, WholeSuite
from flakebot.model.profile import Profile
from flakebot.runners import shell
from flakebot.runners.compiled import pauses
from flakebot.runners.compiled.edits import EDITS, edits_source
from flakebot.runners.compiled.outline import own_files
from flakebot.runners.compiled.runner import CompiledRunner
from flakebot.runners.compiled.trial import BinaryTrials
from flakebot.runners.go import build, maps
from flakebot.runners.go.build import EditsDoNotBuild, GoPackage
from flakebot.runners.go.expected import ExpectedOfGo
from flakebot.runners.go.log import go_id
from flakebot.runners.go.repro import go_repro
from flakebot.runners.go.trial import GoTrials, arguments, selected, top
from flakebot.runners.programs.builds import DoesNotBuild
from flakebot.runners.programs.session import Program, ShellSession
from flakebot.runners.programs.worker import TrialSetting
from flakebot.runners.protocol import Checkout, Recipe, Shell

CPU_COUNTS = (1, 4, 16)


class GoRunner(CompiledRunner):
    name = "go"
    instruments = frozenset(kind.instrument for kind in (*EDITS, RaceDetector, WholeSuite))

    def __init__(self, checkout: Checkout, profile: Profile) -> None:
        super().__init__(checkout, profile)
        self._build_args, self._binary_args = build.split_args(profile.args)

    def tests(self, selection: Sequence[str]) -> list[str]:
        with self._builds.without_deadline() as session:
            found = [test for name in selection or ["./..."] for test in self._expand(name.strip(), session)]
            if len(found) == 1:
                # Built here, the binary costs nothing of the test's budget.
                with contextlib.suppress(DoesNotBuild):
                    self._binary(session, self._find(found[0], session)[0][0], Condition())
        return list(dict.fromkeys(found))

    def amplifiers(self, condition: Condition) -> list[Condition]:
        cpus = [condition.plus(Threads(count)) for count in CPU_COUNTS if count != condition.threads]
        racing = "-race" in self._args(condition)
        return cpus if racing else [*cpus, condition.plus(RaceDetector())]

    def repro(self, recipe: Recipe) -> str | None:
        if edits_source(recipe.condition):
            return None
        with self._builds.without_deadline() as session:
            try:
                found = self._find(recipe.test, session)
            except CannotRun:
                return None
        return shell.in_folder(" && ".join(self._repro(recipe, *pair) for pair in found), self._checkout.root)

    def shows(self, command: str, failure: Failure, condition: Condition, run: Shell) -> bool:
        return ExpectedOfGo(failure, condition, self._source).shown_by(run(command, {}))

    def _repro(self, recipe: Recipe, package: GoPackage, name: str) -> str:
        condition, env = recipe.condition, {**self._profile.env, **recipe.condition.env}
        args = [*self._binary_args, *arguments(package, name, condition)]
        if (shuffle := self._shuffles.get(_key(package, name, condition))) is not None:
            args.append(f"-test.shuffle={shuffle}")
        return go_repro(recipe, package, self._args(condition), args, env)

    def _packages(self, session: ShellSession) -> list[GoPackage]:
        def find(own: ShellSession) -> list[GoPackage]:
            return build.packages(own, self._go(), self._build_args, self._source)

        return self._builds.get("packages", find, session)

    def _go(self) -> Program:
        return build.go(self._checkout, self._profile.env)

    def _args(self, condition: Condition) -> tuple[str, ...]:
        if not (detector := condition.get(RaceDetector)):
            return self._build_args
        others = tuple(arg for arg in self._build_args if arg != "-race")
        return (*others, "-race") if detector.on else others

    def _binary(self, session: ShellSession, package: GoPackage, condition: Condition) -> str:
        args = self._args(condition)

        def make(own: ShellSession) -> str:
            return build.build(own, self._go(), self._checkout, package.folder, args)

        return self._builds.get((package.folder, args), make, session)

    def _edited(self, session: ShellSession, package: GoPackage, test: str, condition: Condition) -> str:
        pause = condition.get(Pause)

        def make(own: ShellSession) -> str:
            go = self._go()
            files = own_files(self._checkout.tree, self._checkout.root, ".go")
            attempt = partial(build.build_edited, own, go, self._checkout, package.folder, self._build_args)
            if pause:
                return attempt(pauses.with_pauses(files, test, pause))
            not_maps: set[tuple[str, int]] = set()
            while True:  # A package's errors show only once those that it imports compile.
                try:
                    return attempt(maps.with_seeded_maps(files, not_maps))
                except EditsDoNotBuild as error:
                    if maps.complaints(str(error)) <= not_maps:
                        raise
                    not_maps |= maps.complaints(str(error))

        return self._builds.get((package.folder, pause and (test, pause.after, pause.within)), make, session)

    def _find(self, test: str, session: ShellSession) -> list[tuple[GoPackage, str]]:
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

    def _expand(self, name: str, session: ShellSession) -> list[str]:
        path = posixpath.normpath(name.removesuffix("..."))
        inside = [p for p in self._packages(session) if path == "." or f"{p.folder}/".startswith(f"{path}/")]
        if found := [go_id(package.folder, test) for package in inside for test in package.tests]:
            return found
        if name.endswith("_test.go") and (text := self._source(path)):
            return [go_id(posixpath.dirname(path), test) for test in build.tests_in(text)]
        return [go_id(package.folder, test) for package, test in self._find(name, session)]

    def _members(self, session: ShellSession) -> Mapping[str, Mapping[str, str]]:
        return {p.folder: {go_id(p.folder, name): name for name in p.tests} for p in self._packages(session)}

    def _trials(self, setting: TrialSetting) -> Iterator[BinaryTrials]:
        request, condition = setting.request, setting.request.condition
        for package, name in self._find(request.test, setting.session):
            path = self._binary(setting.session, package, request.condition)
            if edits_source(condition):
                path = self._edited(setting.session, package, request.test, condition)
            if not name and not package.tests:
                continue  # It has no binary, and stands for its own build.
            flags = [
                "-test.paniconexit0",
                f"-test.timeout={request.timeout:.3f}s",
                *self._binary_args,
                "-test.v",
            ]
            argv = (path, *arguments(package, name, condition), *flags)
            # The race detector otherwise sleeps for a second before every exit.
            env = {"GORACE": "atexit_sleep_ms=0", **setting.env}
            program = Program(argv, setting.root / package.folder, tuple(env.items()))
            trials = GoTrials(setting, name, program, None, self._source, package)
            tops = list(dict.fromkeys(map(top, selected(package, name, condition))))
            yield self._siblings_first(trials, _key(package, name, condition), top(name), tops)


def _key(package: GoPackage, name: str, condition: Condition) -> tuple[str, ...]:
    return package.folder, name, condition.order, *selected(package, name, condition)
