"""Repro commands that need only the checkout and pytest. They repeat what `probe/seeding.py` does."""

import re
import shlex
from collections.abc import Mapping, Sequence

from flakebot.model.beside import Beside
from flakebot.model.script import Script, code_of, indent
from flakebot.model.second_run import SecondRun
from flakebot.model.trial import Isolation, Order
from flakebot.probe.children import sitecustomize
from flakebot.probe.seeding import CHILDREN, ENTROPY, INSTANCES, RANDOMLY, seed_for
from flakebot.probe.states import NUMPY, RANDOM, TORCH, restoring
from flakebot.runners import shell
from flakebot.runners.protocol import Recipe
from flakebot.runners.pytest.known import CollectionCache
from flakebot.runners.pytest.selection import select, unmask

FOLLOW_CHILDREN = """\
folder = tempfile.TemporaryDirectory()
module = {"__file__": os.path.join(folder.name, "sitecustomize.py"), "__name__": "children"}
with open(module["__file__"], "w") as file: file.write(source)
exec(source, module)
children = random.Random(0)
module["follow"](lambda: children.getrandbits(32))"""
# For each generator: what it imports, how it is prepared, and how it is seeded.
GENERATORS = {
    NUMPY: ("numpy.random", "", "numpy.random.seed({})"),
    RANDOM: ("random", "", "random.seed({})"),
    TORCH: ("torch", "", "torch.manual_seed({})"),
    ENTROPY: (
        "os, random",
        "entropy = random.Random()\nos.urandom = random._urandom = entropy.randbytes",
        "entropy.seed({})",
    ),
    INSTANCES: (
        "random",
        "seeds, seed = random.Random(), random.Random.seed\n"
        "random.Random.seed = lambda r, a=None, *_: seed(r, seeds.getrandbits(32) if a is None else a)",
        "seeds.seed({})",
    ),
    CHILDREN: ("os, random, tempfile", FOLLOW_CHILDREN, "children.seed({})"),
}
KEPT = re.compile(r"([A-Za-z_][\w.]*)\.[A-Za-z_]\w*", re.ASCII)
LOOP = """\
def pytest_runtestloop(self, session):
{prepare}    for _ in range({repeats}):
        for item, following in zip(session.items, session.items[1:] + [None]):
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        if session.testsfailed: break
    return True"""


def pytest_repro(
    recipe: Recipe, python: str, env: Mapping[str, str], args: Sequence[str], known: CollectionCache
) -> str:
    condition, script = recipe.condition, Script()
    arguments = [*args, *unmask(recipe, script, known), *select(recipe, script, known)]
    # pytest-randomly would reorder and reseed the tests.
    randomly = any(startup.get("randomly") for startup in known.said("startup"))
    if recipe.seeds and "hash" in recipe.pins:
        env = {"PYTHONHASHSEED": str(recipe.seeds.hash), **env}
    if randomly and condition.siblings:
        arguments.insert(0, "--randomly-dont-reorganize")
    if randomly and recipe.seeds and RANDOMLY in recipe.pins:
        arguments.insert(0, f"--randomly-seed={recipe.seeds.test}")
    write_seeds(recipe, script)
    for intervention in condition.interventions:
        intervention.write(script)
    if recipe.timeout:
        script.need("faulthandler, os")
        script.before.append("stderr = os.dup(2)")
        alarm = f"faulthandler.dump_traceback_later({recipe.timeout:.0f}, file=stderr, exit=True)"
        script.hooks.append(f"def pytest_runtest_setup(self):\n    {alarm}")
    in_one_process = condition.isolation is Isolation.BATCH and (recipe.repeats > 1 or condition.load > 0)
    if in_one_process:
        prepare = indent(burners(recipe, script)) + "\n" if condition.load else ""
        script.hooks.append(LOOP.format(prepare=prepare, repeats=recipe.repeats))

    arguments = [*script.options, *arguments]
    scripted = script.needed
    serial = (scripted or condition.order is not Order.ALONE) and not condition.get(Beside)
    if serial and any(startup.get("distributed") for startup in known.said("startup")):
        arguments.append("-n0")  # xdist's workers would not get the script, or keep to the order.
    command = shlex.join(
        [python, "-c", script.text(arguments)] if scripted else [python, "-m", "pytest", *arguments]
    )
    command = shell.with_env(command, env)
    if (again := condition.get(SecondRun)) and again.new_process:
        command = f"({command} && {command})"
    return (
        command
        if in_one_process
        else shell.under_load(shell.until_failure(command, recipe.repeats), condition)
    )


def write_seeds(recipe: Recipe, script: Script) -> None:
    if not recipe.seeds:
        return
    if f"import {NUMPY}" in recipe.pins and any(pin.startswith(ENTROPY) for pin in recipe.pins):
        script.need(NUMPY)  # It draws entropy as it is imported, which must not count.
    if any(pin.startswith(CHILDREN) for pin in recipe.pins):
        script.before.append(f'source = r"""{code_of(sitecustomize)}\n"""')
    for name, (modules, prepare, seed) in GENERATORS.items():
        early, late = f"{name} at import" in recipe.pins, name in recipe.pins
        if early or late:
            script.need(modules)
            script.before += filter(None, [prepare])
        if early:
            script.before.append(seed.format(seed_for(name, recipe.seeds.startup)))
        if late and name in recipe.seeds.states:
            script.collected.append(restoring(name, recipe.seeds.states[name]))
        elif late:
            script.collected.append(seed.format(seed_for(name, recipe.seeds.test)))
    for pin in sorted(recipe.pins):
        name = pin.removesuffix(" at import")
        if name not in GENERATORS and (kept := KEPT.fullmatch(name)):
            # Imported no sooner than it must be: pytest warns of a plugin that was imported before it.
            lines = script.collected if name == pin else script.before
            number = recipe.seeds.test if name == pin else recipe.seeds.startup
            lines.append(f"import {kept[1]}; {seeding_call(name, number)}")


def seeding_call(generator: str, seed: int) -> str | None:
    """What sets a generator as a trial's seed did. There is nothing for the system's entropy."""
    if generator in (ENTROPY, INSTANCES, CHILDREN):
        return None
    call = GENERATORS[generator][2] if generator in GENERATORS else generator + ".seed({})"
    return call.format(seed_for(generator, seed))


def burners(recipe: Recipe, script: Script) -> str:
    script.need("os, subprocess")
    pin = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n" if recipe.condition.one_core else ""
    return (
        f'{pin}burn = ["sh", "-c", "exec >/dev/null 2>&1; while kill -0 $PPID; do :; done"]\n'
        f"self.burners = [subprocess.Popen(burn, start_new_session=True) "
        f"for _ in range({recipe.condition.load})]"
    )
