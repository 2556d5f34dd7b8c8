"""Getting the recorder into whichever pytest a command starts.

It comes as an installed plugin would, from a folder on PYTHONPATH. So a command that drops that variable
only goes unrecorded, where one that was told to import a plugin would break.

If `pytest` is a word of the command and no `PYTHONHASHSEED` is set, one is drawn, so that it is known.
"""

import json
import os
import random
from collections.abc import Mapping, Sequence
from pathlib import Path

PROBE = Path(__file__).parents[1] / "probe"
INFO = "flakebot_recorder-1.dist-info"
# It must load on any Python and any pytest, and do nothing on those that the probe does not support.
PLUGIN = """\
import os, sys

ENVIRON = dict(os.environ)


def pytest_configure(config):
    try:
        import importlib.util, pytest

        if sys.version_info >= (3, 9) and pytest.version_tuple >= (7,):
            spec = importlib.util.spec_from_file_location(
                "_flakebot_recording", {init!a}, submodule_search_locations=[{probe!a}]
            )
            sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec))
            importlib.import_module(spec.name + ".recorder").start(config, {folder!a}, ENVIRON)
    except Exception:
        pass
"""
# tox passes on only the variables that it is told to. These are its sections in INI and in TOML.
TOX_SECTIONS = ("testenv", "env_run_base", "tool.tox.env_run_base")

Excused = Mapping[str, Sequence[Sequence[str]]]
"""For a test, by its absolute path: the kind, function and statement of each failure, or just `died`."""


def recording_variables(
    folder: Path, records: Path, command: Sequence[str], environ: Mapping[str, str], excused: Excused
) -> dict[str, str]:
    """Writes the plugin into `folder`. It will write into `records`."""
    # In a script, processes that would each have had a hash seed of their own would share ours.
    is_pytest = any(os.path.basename(word) == "pytest" for word in command)
    own_hash_seed = is_pytest and not environ.get("PYTHONHASHSEED")
    # Only here is it certain that the folder reaches pytest.
    bare = os.path.basename(command[0]) == "pytest" or list(command[1:3]) == ["-m", "pytest"]
    named = bare and bool(environ.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD")) and not environ.get("PYTEST_PLUGINS")
    orders = {"records": str(records), "own_hash_seed": own_hash_seed, "named": named, "excused": excused}
    files = {
        "flakebot_recorder.py": PLUGIN.format(
            init=str(PROBE / "__init__.py"), probe=str(PROBE), folder=str(folder)
        ),
        f"{INFO}/METADATA": "Metadata-Version: 2.1\nName: flakebot-recorder\nVersion: 1\n",
        f"{INFO}/entry_points.txt": "[pytest11]\nflakebot_recorder = flakebot_recorder\n",
        "orders.json": json.dumps(orders),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)

    variables = {"PYTHONPATH": os.pathsep.join(filter(None, [environ.get("PYTHONPATH"), str(folder)]))}
    if named:
        variables["PYTEST_PLUGINS"] = "flakebot_recorder"
    if own_hash_seed:
        variables["PYTHONHASHSEED"] = str(random.SystemRandom().randrange(1, 1 << 31))
    if not is_pytest and not environ.get("PYTHONPATH"):
        overrides = (f"{section}.pass_env+=PYTHONPATH" for section in TOX_SECTIONS)
        variables["TOX_OVERRIDE"] = ";".join(filter(None, [environ.get("TOX_OVERRIDE"), *overrides]))
    return variables
