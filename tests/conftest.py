from hypothesis import settings

from tests.support import programs

programs.extend_path()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

pytest_plugins = ["tests.support.world_fixtures", "tests.support.postgres"]


def pytest_terminal_summary(terminalreporter):
    if lacking := list(programs.lacking()):
        terminalreporter.section("not installed, so the tests that need it do not run")
        terminalreporter.write_line("\n".join(lacking))
