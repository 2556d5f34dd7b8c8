"""What runs outside the sandbox follows no link that the project's code left in its folders."""

from dataclasses import replace

import pytest

from flakebot.model.errors import CannotRun
from flakebot.model.profile import Profile
from flakebot.runners.command.runner import CommandRunner
from flakebot.runners.compiled.outline import own_files
from flakebot.runners.launcher import LocalLauncher
from flakebot.runners.programs.worker import source_of
from tests.support.trials import checkout_of


class Confined(LocalLauncher):
    """Every program fails, as it does in a sandbox for a path that leads out of it."""

    def start(self, argv, **options):
        return super().start(["false"], **options)


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    return tmp_path / "outside"


def test_only_the_launcher_makes_a_workers_folders(tmp_path, outside):
    checkout = replace(checkout_of(tmp_path / "head", {"a": ""}, command="true"), launcher=Confined())
    (checkout.scratch / "worker").symlink_to(outside)
    with pytest.raises(CannotRun, match="cannot make a folder"):
        CommandRunner(checkout, Profile()).worker(checkout.tree, checkout.scratch / "worker" / "scratch")
    assert not list(outside.iterdir())


def test_source_is_not_read_through_a_root_that_became_a_link(tmp_path, outside):
    checkout = checkout_of(tmp_path / "head", {"kept/a.rs": "ours"})
    (outside / "a.rs").write_text("not ours")
    (checkout.tree / "swapped").symlink_to(outside)
    assert [source_of(replace(checkout, root=root))("a.rs") for root in ("kept", "swapped")] == ["ours", None]
    assert [own_files(checkout.tree, root, ".rs") for root in ("kept", "swapped")] == [{"a.rs": "ours"}, {}]
