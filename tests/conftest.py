from hypothesis import settings

from flakebot.executors.cores import usable_cores
from tests.support import programs

programs.extend_path()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

pytest_plugins = ["tests.support.world_fixtures", "tests.support.postgres"]


def pytest_xdist_auto_num_workers():
    """The server's tests mostly wait, so one worker for each core would leave the cores half idle."""
    return min(2 * usable_cores(), 8)


def pytest_terminal_summary(terminalreporter):
    if lacking := list(programs.lacking()):
        terminalreporter.section("not installed, so the tests that need it do not run")
        terminalreporter.write_line("\n".join(lacking))
