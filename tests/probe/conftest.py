import sys
from pathlib import Path

import pytest

from flakebot.model.profile import Profile
from flakebot.runners.pytest.runner import PytestRunner
from tests.support.trials import Project

PLUGINS = Path(sys.prefix, "plugins")


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """Makes a project that loads just the named modules as plugins."""

    def make(files, *plugins):
        env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        if plugins:
            if not PLUGINS.is_dir():
                pytest.skip("`make install` installs the plugins")
            env |= {"PYTHONPATH": str(PLUGINS), "PYTEST_PLUGINS": ",".join(plugins)}
        folder = tmp_path_factory.mktemp("project").resolve()
        made = Project(PytestRunner, folder, files, Profile(env=env), python=sys.executable)
        made.activate = f"export PATH={Path(sys.executable).parent}:$PATH; "
        return made

    return make
