"""Rust: cargo builds once, and trials run the test binaries themselves.

An id is a test's name as libtest prints it, which stands for that name in every binary; the name after
nextest's id of one binary; a target's main file, for that binary as a whole; or `Cargo.toml`, for the build.
"""

import difflib
import posixpath
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence

from flakebot.model.ambient import PreloadedClock
from flakebot.model.condition import Condition, Threads
from flakebot.model.errors import CannotRun
from flakebot.model.failure import Failure
from flakebot.model.interventions import Pause, WholeSuite
from flakebot.model.profile import Profile
from flakebot.model.question import NEXTEST
from flakebot.model.trial import Order
from flakebot.runners import shell
from flakebot.runners.cargo import build, maps, nextest
from flakebot.runners.cargo.build import PACKAGE_FLAGS, TARGET_FLAGS, Binary, has_flag
from flakebot.runners.cargo.expected import ExpectedOfCargo
from flakebot.runners.cargo.log import THE_BUILD
from flakebot.runners.cargo.repro import cargo_repro
from flakebot.runners.cargo.trial import CargoTrials, arguments, selected
from flakebot.runners.compiled import pauses
from flakebot.runners.compiled.edits import EDITS, edits_source
from flakebot.runners.compiled.outline import own_files
from flakebot.runners.compiled.runner import CompiledRunner
from flakebot.runners.compiled.trial import BinaryTrials
from flakebot.runners.programs.builds import DoesNotBuild
from flakebot.runners.programs.session import ShellSession
from flakebot.runners.programs.worker import TrialSetting
from flakebot.runners.protocol import Checkout, Recipe, Shell

THREAD_COUNTS = (2, 4, 16)
OWN_FLAGS = ("--test-threads", "--format", "--color")


class CargoRunner(CompiledRunner):
    name = "cargo"
    instruments = frozenset(kind.instrument for kind in (*EDITS, PreloadedClock, WholeSuite))

    def __init__(self, checkout: Checkout, profile: Profile) -> None:
        super().__init__(checkout, profile)
        split = profile.args.index("--") if "--" in profile.args else len(profile.args)
        self._cargo_args, self._binary_args = profile.args[:split], profile.args[split + 1 :]
        if has_flag(self._binary_args, (*OWN_FLAGS, "-q", "--quiet")):
            raise CannotRun(f"flakebot sets {', '.join(OWN_FLAGS)} itself; for the first, use `threads`")

    def tests(self, selection: Sequence[str]) -> list[str]:
        wanted = [name.strip() for name in selection]
        with self._builds.without_deadline() as session:
            try:
                return list(dict.fromkeys(t for name in wanted or ["."] for t in self._expand(name, session)))
            except DoesNotBuild:
                return wanted or [THE_BUILD]  # Trials will fail as builds, which may be a regression.

    def amplifiers(self, condition: Condition) -> list[Condition]:
        if condition.order is Order.ALONE:
            return []
        return [condition.plus(Threads(count)) for count in THREAD_COUNTS if count != condition.threads]

    def repro(self, recipe: Recipe) -> str | None:
        env = {**self._profile.env, **recipe.condition.env}
        if edits_source(recipe.condition) or (_as_nextest(env) and recipe.condition.order is Order.SHUFFLED):
            return None
        with self._builds.without_deadline() as session:
            try:
                found = self._find(recipe.test, session)
            except (DoesNotBuild, CannotRun):
                found = []
        commands = [self._repro(recipe, binary, name, env) for binary, name in found]
        building = shell.with_env(shlex.join(["cargo", "test", "--no-run", *self._cargo_args]), env)
        return shell.in_folder(" && ".join(commands) or building, self._checkout.root)

    def shows(self, command: str, failure: Failure, condition: Condition, run: Shell) -> bool:
        return ExpectedOfCargo(failure, condition, self._source).shown_by(run(command, {}))

    def _repro(self, recipe: Recipe, binary: Binary, name: str, env: dict[str, str]) -> str:
        condition, args = recipe.condition, self._args_for(binary)
        if name and _as_nextest(env):
            others = nextest.company(binary, name, condition, 0)
            among = nextest.among(binary.runner.binary, self._binary_args, *others) if any(others) else ""
            return cargo_repro(recipe, args, [*self._binary_args, "--exact", name], env, binary.runner, among)
        shuffle = self._shuffles.get(_key(binary, name, condition)) if condition.threads == 1 else None
        rest = [*self._binary_args, *arguments(binary, name, condition, shuffle)]
        return cargo_repro(recipe, args, rest, env, binary.runner)

    def _binaries(self, session: ShellSession, wanted: Callable[[Binary], object]) -> list[Binary]:
        """What plain `cargo test` builds and, only if that is not enough, the rest of the workspace."""
        found = list(filter(wanted, self._build(session, self._cargo_args)))
        in_workspace = "[workspace" in (self._source(THE_BUILD) or "")
        if found or not in_workspace or has_flag(self._cargo_args, PACKAGE_FLAGS):
            return found
        return list(filter(wanted, self._build(session, (*self._cargo_args, "--workspace"))))

    def _build(self, session: ShellSession, args: tuple[str, ...]) -> list[Binary]:
        checkout, env = self._checkout, self._profile.env
        return self._builds.get(args, lambda own: build.build(own, checkout, args, env), session)

    def _find(self, test: str, session: ShellSession) -> list[tuple[Binary, str]]:
        if test == THE_BUILD:
            self._binaries(session, lambda _: False)
            return []
        if "(line " in test:
            raise CannotRun(f"{test} is a documentation test, which has no binary to run again")
        if test.endswith(".rs"):
            found = self._binaries(session, lambda binary: f"/{binary.source}".endswith(f"/{test}"))
            name = ""
        else:
            target, _, name = test.rpartition(" ")
            found = self._binaries(session, lambda b: name in b.tests and target in ("", b.nextest_id))
        if not found:
            known = [name for binary in self._binaries(session, bool) for name in binary.tests]
            close = [t for t in known if t.endswith(f"::{name}")] or difflib.get_close_matches(name, known, 1)
            raise CannotRun(f"cargo builds no test {test}" + (f"; did you mean {close[0]}?" if close else ""))
        return [(binary, name) for binary in found]

    def _expand(self, name: str, session: ShellSession) -> list[str]:
        path = posixpath.normpath(name)

        def matching(binary: Binary) -> list[str]:
            if path == "." or f"{binary.source}/".startswith(f"{path}/"):
                return list(binary.tests)
            return [test for test in binary.tests if f"{test}::".startswith(f"{name.rstrip(':')}::")]

        found = [test for binary in self._binaries(session, matching) for test in matching(binary)]
        if not found:
            self._find(name, session)
        return found or [name]

    def _members(self, session: ShellSession) -> Mapping[str, Mapping[str, str]]:
        binaries = self._binaries(session, lambda binary: binary.tests)
        return {binary.source: {name: name for name in binary.tests} for binary in binaries}

    def _trials(self, setting: TrialSetting) -> Iterator[BinaryTrials]:
        request, condition = setting.request, setting.request.condition
        for binary, name in self._find(request.test, setting.session):
            if edits_source(condition):
                binary = self._edited(setting.session, binary, name, condition)
            program = binary.program(setting.root, setting.env)
            if _as_nextest(setting.env) and (name or condition.get(WholeSuite)):
                yield nextest.NextestTrials(
                    setting, name, program, None, self._source, binary, self._binary_args
                )
                continue
            args = [*self._binary_args, *arguments(binary, name, condition, None)]
            trials: BinaryTrials = CargoTrials(setting, name, program, None, self._source, binary, args)
            if condition.threads == 1:
                trials = self._siblings_first(
                    trials, _key(binary, name, condition), name, selected(binary, name, condition)
                )
            yield trials

    def _edited(self, session: ShellSession, binary: Binary, name: str, condition: Condition) -> Binary:
        checkout = self._checkout
        pause = condition.get(Pause)

        def make(own: ShellSession) -> list[Binary]:
            if not pause:
                edits = maps.with_seeded_maps(binary.source, self._source(binary.source) or "")
            else:
                edits = pauses.with_pauses(own_files(checkout.tree, checkout.root, ".rs"), name, pause)
            return build.build_edited(own, checkout, self._args_for(binary), self._profile.env, edits)

        built = self._builds.get((binary.path, pause and (name, pause.after, pause.within)), make, session)
        return next(edited for edited in built if edited.source == binary.source)

    def _args_for(self, binary: Binary) -> list[str]:
        args = self._cargo_args
        package = ["-p", binary.package] if binary.folder != "." and not has_flag(args, PACKAGE_FLAGS) else []
        return [*args, *package, *(() if has_flag(args, TARGET_FLAGS) else binary.selector)]


def _as_nextest(env: Mapping[str, str]) -> bool:
    return NEXTEST.items() <= env.items()


def _key(binary: Binary, name: str, condition: Condition) -> tuple[str, ...]:
    return binary.path, name, condition.order, *selected(binary, name, condition)
