"""Real Podman, bubblewrap and PostgreSQL."""

import subprocess
from dataclasses import replace
from datetime import timedelta

import pytest

from flakebot.model.job_host import JobHost, Service
from flakebot.settings.project import Environment
from flakebot.workspaces.sandboxed import SetupFailed, manager, services
from flakebot.workspaces.sandboxed.images import full_name
from tests.server.workspaces.test_workspaces import Bench, commands, run
from tests.support.images import postgres_image
from tests.support.programs import need

ASK = "PGPASSWORD=$PASSWORD psql -At -U postgres"


@pytest.fixture
def bench(tmp_path):
    need("bwrap")
    return Bench(tmp_path)


def test_a_job_runs_in_its_image_and_each_process_has_services_of_its_own(bench, monkeypatch):
    monkeypatch.setattr(services, "RENEWAL_SECONDS", services.READY_SECONDS)
    commit = bench.origin.commit({"a": ""})
    with postgres_image() as image:
        database = Service(
            "db", image, {"POSTGRES_PASSWORD": "made-up"}, ((6543, 5432),), "pg_isready -h /run/postgresql"
        )
        host = JobHost(image, (database,), {"PASSWORD": "made-up", "HERE": "$GITHUB_WORKSPACE/a"})
        with bench.checkout(commit, commands("cat /name > built-in"), host=host) as checkout:
            assert run(checkout, "cat built-in; echo; id -u; ls $HERE >/dev/null").split() == [image, "0"]
            assert run(checkout, "ls /usr/bin/git /etc/os-release").count("No such file") == 2
            assert run(checkout, "touch /name /bin/a /a").count("Read-only") == 3
            assert (checkout.launcher.has("psql"), checkout.launcher.has("git")) == (True, False)
            assert run(checkout, "cat /proc/net/dev").count(":") == 1
            assert "made-up-key" not in run(checkout, "cat /proc/*/environ")

            count = f"{ASK} -h localhost -p 6543 -c 'select count(*) from mine'"
            create = f"{ASK} -h db -c 'create table mine ()'"
            assert run(checkout, f"{create}; {count}").split() == ["CREATE", "TABLE", "0"]
            assert "does not exist" in run(checkout, count)

            network = "ls -l /proc/self/ns/net"
            assert run(checkout, network).split()[-1] == run(checkout, network).split()[-1]

        unset = JobHost(services=(replace(database, env={}),))
        with (
            pytest.raises(SetupFailed, match=r"(?s)service db .* ended with status.*PASSWORD: is not set"),
            bench.checkout(commit, commands(), host=unset),
        ):
            pass
        left = subprocess.check_output(["podman", "ps", "--all", "--quiet", f"--filter=ancestor={image}"])
        assert not left
    bench.workspaces.prune(timedelta(0))
    assert not list(bench.folder.glob("data/images/*"))


def test_an_image_that_cannot_be_had_is_named(bench):
    need("podman")
    with (
        pytest.raises(SetupFailed, match="could not supply the image localhost/flakebot-absent"),
        bench.checkout(bench.origin.commit({}), host=JobHost("localhost/flakebot-absent")),
    ):
        pass


def test_with_no_engine_the_report_says_what_is_missing(bench, monkeypatch):
    monkeypatch.setattr(manager, "find_engine", lambda: None)
    commit, host = bench.origin.commit({}), JobHost("node:22", env={"A": "1"})
    with (
        pytest.raises(SetupFailed, match=r"(?s)node:22.*Podman or Docker.*containers = false"),
        bench.checkout(commit, host=host),
    ):
        pass
    with bench.checkout(commit, commands(), host=host) as checkout:
        assert "Podman or Docker" in checkout.notes[0]
    with bench.checkout(commit, Environment(runner="command", containers=False), host=host) as checkout:
        assert (run(checkout, "echo $A"), checkout.notes) == ("1", ())


def test_names_of_images():
    names = ["postgres:16", "a/b", "registry.example:5000/a:1", "oci:layout"]
    assert list(map(full_name, names)) == [
        "docker.io/library/postgres:16",
        "docker.io/a/b",
        "registry.example:5000/a:1",
        "docker.io/library/oci:layout",
    ]
    for wrong in ("--privileged", "dir:/etc", "a b", "${{ vars.IMAGE }}"):
        with pytest.raises(SetupFailed, match="not the name of an image"):
            full_name(wrong)
