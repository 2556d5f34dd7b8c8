"""flakebot runs on what it declares, though its own tests have much more installed."""

import subprocess
import sys

IMPORT_ALL = """
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys("pytest _pytest hypothesis scipy torch matplotlib jsonschema".split()))
import flakebot
for module in pkgutil.walk_packages(flakebot.__path__, "flakebot."):
    if not any(part in module.name for part in (".probe.", ".migrations.", ".__main__", ".divergence.plot")):
        importlib.import_module(module.name)
"""


def test_every_module_imports_without_the_development_packages():
    ran = subprocess.run([sys.executable, "-c", IMPORT_ALL], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
