"""Starts a worker in the user's interpreter: `python boot.py REPLY_FD`.

This folder is loaded as a package under a private name, so the interpreter needs no flakebot
installed, and a project that is itself called flakebot is not shadowed.
"""

import importlib
import importlib.util
import os
import sys

PACKAGE = "_flakebot_probe"

if __name__ == "__main__":
    folder = os.path.dirname(os.path.abspath(__file__))
    # As under `python -m pytest`, the project's root comes first.
    sys.path[:] = [os.getcwd(), *(entry for entry in sys.path if entry != folder)]
    spec = importlib.util.spec_from_file_location(
        PACKAGE, os.path.join(folder, "__init__.py"), submodule_search_locations=[folder]
    )
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{PACKAGE}.worker").main(int(sys.argv[1]))
