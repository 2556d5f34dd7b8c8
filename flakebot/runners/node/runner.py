"""JavaScript: each trial is a run of the package's own tool, with a script that selects, seeds and records.

Every tool gives each file a process or a module registry of its own, so only its own file's tests share one
with a test. Other files can still reach it through the disk.

Jest and Vitest take seconds to start. So in place of a fork, a tool that was kept alive runs the file again.
"""

import random
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from flakebot.model.ambient import Clock
from flakebot.model.condition import Condition
from flakebot.model.errors import CannotRun
from flakebot.model.failure import Failure
from flakebot.model.interventions import Resume, SlowClock, WholeSuite
from flakebot.model.profile import Profile
from flakebot.model.trial import Isolation, Order, Outcome, Seeds, Trial
from flakebot.runners import shell
from flakebot.runners.node.catalogue import Catalogue, Load
from flakebot.runners.node.expected import ExpectedOfNode
from flakebot.runners.node.ids import node_id, split_id, within
from flakebot.runners.node.packages import Package, Tool
from flakebot.runners.node.process import STARTUP_SECONDS, Launch, Ran
from flakebot.runners.node.repro import node_repro
from flakebot.runners.node.script import WATCHERS, moving, seeding, watching
from flakebot.runners.node.steps import Step
from flakebot.runners.node.trial import Judge
from flakebot.runners.programs.builds import require
from flakebot.runners.programs.runner import ProgramRunner
from flakebot.runners.programs.session import SessionStopped, ShellSession
from flakebot.runners.programs.worker import TrialSetting, make_folder
from flakebot.runners.protocol import Checkout, Recipe, Shell

TEST_TIMEOUT = 5000
"""Vitest's and Jest's default, in milliseconds."""
LEAST_LOADING = 2.0


class NodeRunner(ProgramRunner):
    name = "node"
    instruments = frozenset({*WATCHERS, Clock.instrument, Resume.instrument, WholeSuite.instrument})
    serial = seeded = True

    def __init__(self, checkout: Checkout, profile: Profile) -> None:
        super().__init__(checkout, profile)
        self._catalogue = Catalogue(checkout.tree / checkout.root, self._source)
        self._forks = any(package.tool is not Tool.NODE for package in self._catalogue.found)
        self.isolations = (Isolation.FORK, Isolation.PROCESS) if self._forks else (Isolation.PROCESS,)
        self._loading = LEAST_LOADING
        """The most seconds that a tool has taken to start and compile."""

    def tests(self, selection: Sequence[str]) -> list[str]:
        with self._builds.without_deadline() as session:
            load = partial(self._load, session)
            found = [
                test for name in selection or ["."] for test in self._catalogue.expand(name.strip(), load)
            ]
        return list(dict.fromkeys(found))

    def scopes(self, test: str, changed: Sequence[str]) -> list[tuple[str, ...]]:
        file = split_id(test)[0]
        return [(file,), (".",)] if file else [(".",)]

    def amplifiers(self, condition: Condition) -> list[Condition]:
        return []

    def repro(self, recipe: Recipe) -> str | None:
        with self._builds.without_deadline() as session:
            load = partial(self._load, session)
            try:
                steps = self._steps(recipe.test, recipe.condition, recipe.seeds or Seeds(0, 0, 0), load)
                usual = self._catalogue.names(self._catalogue.find(recipe.test, load)[0], load)
            except CannotRun:
                return None
        env = {**self._profile.env, **recipe.condition.env}
        return shell.in_folder(node_repro(recipe, steps, usual, self._profile.args, env), self._checkout.root)

    def shows(self, command: str, failure: Failure, condition: Condition, run: Shell) -> bool:
        return ExpectedOfNode(failure, condition, self._source).shown_by(run(command, {}))

    def _prepare(self, setting: TrialSetting) -> Callable[[Seeds], Trial]:
        request, load = setting.request, partial(self._load, setting.session)
        if suite := request.condition.get(WholeSuite):
            return lambda seeds: self._run_many(setting, suite.orders[seeds.test], seeds)
        file, names = self._catalogue.find(request.test, load)
        alone = request.condition.runs_first or "" in names
        resume = request.condition.get(Resume)
        first: list[str] | None = None

        def judge(step: Step, seeds: Seeds, kept: bool = True) -> Judge:
            return Judge(self._run(setting, step, seeds, kept), seeds, self._source, not self._forks)

        def before(steps: Sequence[Step], seeds: Seeds) -> list[str]:
            ran = (judge(step, seeds, kept=not resume).ran for step in steps)
            begun = (e for each in ran for e in each.events if e.kind == "begin" and e.file != file)
            return [node_id(event.file, event.name) for event in begun]

        def run_one(seeds: Seeds) -> Trial:
            nonlocal first
            try:
                *earlier, last = self._steps(request.test, request.condition, seeds, load)
                if resume and not last.files:
                    earlier, last = [last], Step(last.package, {file: None})
                if first is None or not resume:
                    first = before(earlier, seeds._replace(test=resume.seed) if resume else seeds)
                own = judge(last, seeds)
            except CannotRun as error:
                return Trial(Outcome.NOT_RUN, seeds, note=str(error))
            trial = own.trial(request.test, file, names, alone)
            return replace(trial, siblings=(*first, *own.before(file, names))) if trial.failure else trial

        return run_one

    def _run_many(self, setting: TrialSetting, tests: Sequence[str], seeds: Seeds) -> Trial:
        parts: list[tuple[str, Trial]] = []
        for step in self._in_order(tests, partial(self._load, setting.session), last_apart=False):
            try:
                judge = Judge(self._run(setting, step, seeds, kept=False), seeds, self._source)
            except SessionStopped:
                break
            own = [(test, *split_id(test)) for test in tests if split_id(test)[0] in step.files]
            began = {(e.file, e.name): (at, e.seconds) for at, e in enumerate(judge.ran.events)}
            for test, file, name in sorted(own, key=lambda each: began.get(each[1:], (0,))):
                if (trial := judge.trial(test, file, [name])).outcome is not Outcome.NOT_RUN:
                    parts.append((test, replace(trial, seconds=began.get((file, name), (0, 0.0))[1])))
        return Trial(
            Outcome.PASSED if len(parts) == len(tests) else Outcome.NOT_RUN, seeds, parts=tuple(parts)
        )

    def _steps(self, test: str, condition: Condition, seeds: Seeds, load: Load) -> list[Step]:
        """The last has the test."""
        file, names = self._catalogue.find(test, load)
        package, own = self._catalogue.package(file), [node_id(file, name) for name in names]
        if condition.order is Order.SUITE:
            if "." not in condition.scope:
                return [Step(package, {file: None})]
            if package.tool is not Tool.NODE:
                return [Step(replace(package, paths=package.paths and (*package.paths, file)), {})]
            earlier = [each for each in self._catalogue.node_files(package) if each < file]
            return [Step(package, {each: None}) for each in (*earlier, file)]
        before = list(condition.siblings)
        if condition.order is Order.SHUFFLED:
            others = [node_id(file, name) for name in self._catalogue.names(file, load) if name not in names]
            dice = random.Random(seeds.test)
            # Last is the place that most tests can spoil. Another escapes a test that cleans up.
            before = dice.sample(others, min(dice.randint(0, 3 * len(others)), len(others)))
        return self._in_order([*before, *own], load)

    def _in_order(self, tests: Sequence[str], load: Load, last_apart: bool = True) -> list[Step]:
        """With `last_apart`, the last test's file waits for the others, which a tool runs side by side."""
        last = split_id(tests[-1])[0] if tests else ""
        by_file: dict[str, list[str]] = {}
        for file, name in map(split_id, tests):
            if file == last or self._source(file) is not None:  # Base may lack a file that head has.
                by_file.setdefault(file, []).append(name)
        groups: dict[tuple[Package, str], dict[str, Sequence[str] | None]] = {}
        for file in sorted(by_file, key=lambda file: file == last):
            package, names = self._catalogue.package(file), by_file[file]
            apart = package.tool is Tool.NODE or (last_apart and file == last)
            if package.tool is Tool.NODE and last_apart:  # A subtest runs with its parent.
                known = self._catalogue.names(file, load) if file == last else []
                names = [next((each for each in known if within(name, each)), name) for name in names]
            groups.setdefault((package, file if apart else ""), {})[file] = None if "" in names else names
        return [Step(package, files) for (package, _), files in groups.items()]

    def _run(self, setting: TrialSetting, step: Step, seeds: Seeds, kept: bool) -> Ran:
        condition, options = setting.request.condition, list(self._profile.args)
        if (slow := condition.get(SlowClock)) and slow.factor > 1 and step.package.tool is not Tool.NODE:
            options.append(f"--testTimeout={TEST_TIMEOUT * slow.factor}")
        launch = self._launch(setting.session, setting.root, setting.temporary)
        launch = replace(launch, env=setting.env, options=options)
        plan = {**seeding(seeds), **moving(condition), **watching(condition)}
        kept &= condition.isolation is not Isolation.PROCESS and step.package.tool is not Tool.NODE
        # The limit is for the test's own time, which leaves out compiling.
        compiling = 3 * self._loading * (1 + condition.load) if self._forks else 0.0
        return launch.run(step, plan, setting.request.timeout + compiling, kept)

    def _load(self, asker: ShellSession, step: Step) -> Ran:
        def load(session: ShellSession) -> Ran:
            require("node", self._checkout)
            folder = self._checkout.scratch / "listing" / uuid.uuid4().hex
            make_folder(self._checkout, folder)
            launch = self._launch(session, self._checkout.tree / self._checkout.root, folder)
            launch = replace(launch, env={"TMPDIR": str(folder.parent), **self._profile.env})
            ran = replace(launch, options=self._profile.args).run(step, {"order": None}, STARTUP_SECONDS)
            self._loading = max(self._loading, ran.result.seconds)
            return ran

        return self._builds.get((step.package, *step.files), load, asker)

    def _launch(self, session: ShellSession, root: Path, folder: Path) -> Launch:
        depth = len(Path(self._checkout.root).parts)
        tree = root.parents[depth - 1] if depth else root
        return Launch(session, tree, root, folder, self._checkout.launcher.environ.get("PATH", ""))
