"""Commands through the real sandbox and engine."""

import sysconfig

from flakebot.server.engines import SandboxedEngines, open_workspaces
from tests.support.programs import need
from tests.support.world import until

PACKAGES = sysconfig.get_path("purelib")
MODEL = "import numpy\n\ndef scale():\n    return numpy.ones(3) * {}\n"
TESTS = "from model import scale\n\ndef test_scale():\n    assert scale().any()\n"
PROJECT = {
    ".flakebot.toml": f"""
[environments.linux]
runner = "pytest"
setup = []
env = {{ PYTHONPATH = "{PACKAGES}", PYTEST_DISABLE_PLUGIN_AUTOLOAD = "1" }}

[profiles.default]
seed = 1
jobs = 1
""",
    "model.py": MODEL.format(2),
    "test_model.py": TESTS,
}


def test_soak_finds_the_changed_test_and_diverge_the_changed_function(github_world, start_bot):
    need("bwrap")
    world = github_world
    bot = start_bot(world, sandbox_paths=PACKAGES)
    bot.stop()
    bot.lab = SandboxedEngines(open_workspaces(bot.core.settings))
    bot.start()
    world.commit(PROJECT)
    added = TESTS + "\ndef test_two():\n    assert scale()[0] == 2\n"
    pull = world.open_pull({"model.py": MODEL.format(2.5), "test_model.py": added})

    world.comment(pull.number, "/bot soak --runs 3\n/bot diverge test_model.py::test_scale --base")
    until(lambda: len(world.bot_said(pull.number)) == 2, "both replies")
    until(lambda: not bot.store.jobs.unfinished(), "both answers", 600)
    soak, diverge = world.bot_said(pull.number)
    assert "test_model.py::test_two" in soak and "3/3" in soak and "test_scale" not in soak
    assert "model.py" in diverge and "0.5" in diverge and not bot.errors()
