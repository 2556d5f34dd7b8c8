"""Repro commands that need only the checkout. They repeat what `probe/unittest_trials.py` does."""

import json
import math
import shlex
from collections.abc import Mapping, Sequence

from flakebot.model.beside import SLACK_SECONDS, Beside
from flakebot.model.script import Script, indent
from flakebot.model.second_run import SecondRun
from flakebot.model.trial import Isolation, Order
from flakebot.runners import shell
from flakebot.runners.protocol import Recipe
from flakebot.runners.pytest.collection import paths_to_collect
from flakebot.runners.pytest.known import CollectionCache
from flakebot.runners.pytest.repro import burners, write_seeds
from flakebot.runners.unittest.ids import to_dotted
from flakebot.runners.unittest.invocation import Invocation

FLAT = """\
def flat(suite):
    return [suite] if isinstance(suite, unittest.TestCase) else [t for each in suite for t in flat(each)]"""
EACH_TEST = """\
class Repro(unittest.TestSuite):
    def __iter__(self):
        for test in super().__iter__():
{}
            yield test"""
TAKE_OVER = """\
run = unittest.TestSuite.run
def start(self, result):
    unittest.TestSuite.run = run
{}
unittest.TestSuite.run = start"""
LOOP = """\
for _ in range({repeats}):
    result._previousTestClass = None
    if not {run}.wasSuccessful(): break"""
# Django's workers inherit this only if they are forked.
TAKE_TURNS = """\
multiprocessing.set_start_method("fork")
folder = tempfile.TemporaryDirectory()
def say(word): os.makedirs(os.path.join(folder.name, word), exist_ok=True)
def wait(word):
    for _ in range({ticks}):
        if word not in os.listdir(folder.name): time.sleep(0.01)
def hold(frame, event, arg):
    if not frame.f_code.co_filename.endswith({file}): return None
    if event == "line" and frame.f_lineno == {line}:
        sys.settrace(None); say("held"); wait("done")
    return hold
def in_turn(suite, result, run=unittest.TestSuite.run):
    held = any(test.id() == {test} for test in suite)
    sys.settrace(hold) if held else wait("held")
    try: return run(suite, result)
    finally: say("held" if held else "done")
unittest.TestSuite.run = in_turn"""
HYPOTHESIS_SEED = "--hypothesis-seed="


def unittest_repro(
    recipe: Recipe, python: str, env: Mapping[str, str], call: Invocation, known: CollectionCache
) -> str | None:
    condition, script = recipe.condition, Script()
    script.imports = {"os", "runpy", "sys", "unittest"}
    if recipe.seeds and "hash" in recipe.pins:
        env = {"PYTHONHASHSEED": str(recipe.seeds.hash), **env}
    _write_interventions(recipe, script)
    if any("session." in line for line in script.collected):
        return None  # It is written for pytest's items.
    beside, again = condition.get(Beside), condition.get(SecondRun)
    in_one_process = condition.isolation is Isolation.BATCH and (recipe.repeats > 1 or condition.load > 0)
    if in_one_process and condition.load:
        script.collected.append(burners(recipe, script))

    irregular = {test: str(name) for said in known.said("irregular") for test, name in said.items()}
    tests = [*_siblings(recipe, known), recipe.test, *[recipe.test] * bool(again and not again.new_process)]
    names = [irregular.get(test) or to_dotted(test, call.top) for test in tests]
    # Django runs a test once, however often it is named.
    by_label = not condition.scope and irregular.keys().isdisjoint(tests) and len(set(names)) == len(names)
    chosen = None if by_label or condition.order is Order.SUITE else names
    if beside:
        arguments = call.for_labels([to_dotted(beside.test, call.top), names[-1]], ["--parallel=2"])
        _take_turns(beside, call, script)
    elif by_label and condition.order is not Order.SUITE:
        arguments = call.for_labels(names)
    else:
        arguments = call.arguments(paths_to_collect(recipe.test, condition))
    if not beside and (chosen or in_one_process or script.collected or script.each_test):
        _take_over(script, chosen, recipe.repeats if in_one_process else 1)

    words = ["-c", _text(script, call, arguments)] if script.needed else [*call.program, *arguments]
    command = shell.with_env(shlex.join([python, *words]), env)
    if call.top != "." and arguments[0] != "discover":
        command = f"PYTHONPATH={shlex.quote(call.top)}${{PYTHONPATH:+:$PYTHONPATH}} {command}"
    if again and again.new_process:
        command = f"({command} && {command})"
    if in_one_process:
        return command
    return shell.under_load(shell.until_failure(command, recipe.repeats), condition)


def _write_interventions(recipe: Recipe, script: Script) -> None:
    write_seeds(recipe, script)
    for intervention in recipe.condition.interventions:
        if not isinstance(intervention, Beside | SecondRun):
            intervention.write(script)
    for seed in (word.removeprefix(HYPOTHESIS_SEED) for word in script.options):
        script.collected.append(f"import hypothesis.core; hypothesis.core.global_force_seed = {int(seed)}")
    if recipe.timeout:
        script.need("faulthandler")
        script.each_test.append(f"faulthandler.dump_traceback_later({recipe.timeout:.0f}, exit=True)")


def _siblings(recipe: Recipe, known: CollectionCache) -> list[str]:
    """A file stands for its tests, as far as the target."""
    found: list[str] = []
    for name in recipe.condition.siblings:
        lists = ([t for t in tests if t.startswith(f"{name}::")] for tests in known.said("tests"))
        tests = [name] if "::" in name else next(filter(None, lists), [])
        found += tests[: tests.index(recipe.test)] if "::" not in name and recipe.test in tests else tests
    return found


def _take_over(script: Script, chosen: Sequence[str] | None, repeats: int) -> None:
    script.need("copy")
    tests = f"[t for name in {json.dumps(chosen)} for t in flat(self) if t.id() == name]"
    run = f"run({'Repro' if script.each_test else 'unittest.TestSuite'}(map(copy.copy, tests)), result)"
    loop = LOOP.format(repeats=repeats, run=run) if repeats > 1 else run
    body = [f"tests = {tests if chosen else 'flat(self)'}", *script.collected, loop]
    script.hooks.append(FLAT)
    if script.each_test:
        script.hooks.append(EACH_TEST.format(indent(indent(indent("\n".join(script.each_test))))))
    script.hooks.append(TAKE_OVER.format(indent("\n".join(body))))


def _take_turns(beside: Beside, call: Invocation, script: Script) -> None:
    script.need("multiprocessing, os, tempfile, time")
    hold, ticks = beside.hold, 100 * math.ceil(beside.seconds + SLACK_SECONDS)
    file, test = json.dumps("/" + hold.file.rpartition("../")[2]), json.dumps(to_dotted(hold.test, call.top))
    script.before.append(TAKE_TURNS.format(ticks=ticks, file=file, line=hold.line, test=test))


def _text(script: Script, call: Invocation, arguments: Sequence[str]) -> str:
    *module, program = call.program
    imports, argv = f"import {', '.join(sorted(script.imports))}", json.dumps([program, *arguments])
    # Under `-c`, the project's folder is on the path only as long as no test leaves it.
    start = ["sys.path[0] = os.getcwd()", f"sys.argv[:] = {argv}"]
    run = f'runpy.{"run_module" if module else "run_path"}({json.dumps(program)}, run_name="__main__")'
    return "\n".join(["", *script.first, imports, *script.before, *script.hooks, *start, run, ""])
