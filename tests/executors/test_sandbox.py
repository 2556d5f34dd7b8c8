"""What code in the sandbox can see and do. All secrets here are made up by the test."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from flakebot.runners.launcher import kill, run_to_end
from flakebot.sandbox import Limits, NoSandbox, Sandbox, View
from flakebot.sandbox.toolchains import installation
from flakebot.sandbox.view import PROBE
from tests.support.programs import need

MIB = 1024**2
PLAIN = Sandbox()
PYTHON = Path(sys.executable).resolve()


@pytest.fixture
def tree(tmp_path):
    need("bwrap")
    (tmp_path / "data/tree").mkdir(parents=True)
    return tmp_path / "data/tree"


def launcher(tree, sandbox=PLAIN, **view):
    return sandbox.launcher(View([tree], installation(PYTHON), **view))


def shell(tree, script, sandbox=PLAIN, env=None):
    return run_to_end(launcher(tree, sandbox), ["sh", "-c", script], cwd=tree, env=env or {}, timeout=120)


def python(tree, code, limits=PLAIN.limits, **view):
    inside = launcher(tree, Sandbox(limits), **view)
    return run_to_end(inside, [str(PYTHON), "-ISc", code], cwd=tree, env={}, timeout=120)


def test_the_token_is_in_no_environment_inside(tree, monkeypatch):
    monkeypatch.setenv("FLAKEBOT_TOKEN", "made-up-token")
    seen = shell(tree, "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline", env={"GIVEN": "yes"}).output
    assert "GIVEN=yes" in seen
    assert "made-up-token" not in seen


def test_only_its_own_processes_are_there(tree):
    assert shell(tree, "echo /proc/[0-9]*").output.split() == ["/proc/1", "/proc/2"]


def test_the_data_folder_home_and_settings_are_out_of_sight(tree, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in (
        "data/flakebot.db",
        "data/other/code.py",
        "home/.netrc",
        "bot.toml",
        "weights",
        "data/tree/own",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"<{name}>")
    read_all = f"find {tmp_path}/ -type f -exec cat {{}} +; cat {tmp_path}/bot.toml"

    assert shell(tree, read_all).output.count("<") == 1
    # They stay hidden even if the operator shows the folder that they lie in.
    careless = Sandbox(hidden=[tmp_path / "data", tmp_path / "bot.toml"], visible=[tmp_path])
    seen = shell(tree, read_all, careless).output
    assert seen.count("<") == 2
    assert "<weights>" in seen
    assert "<data/tree/own>" in seen


def test_a_hidden_folder_does_not_show_through_a_link(tree, tmp_path):
    (tmp_path / "shared/keys").mkdir(parents=True)
    (tmp_path / "shared/keys/app.pem").touch()
    (tmp_path / "link").symlink_to(tmp_path / "shared")
    sandbox = Sandbox(hidden=[tmp_path / "shared/keys"], visible=[tmp_path / "link"])
    assert shell(tree, f"cd {tmp_path}/link && find .", sandbox).output.split() == [".", "./keys"]


def test_it_writes_only_to_its_own_folders(tree, tmp_path):
    (tmp_path / "shown").mkdir()
    places = f"{tree} /tmp /dev/shm / /dev /usr /etc {PROBE} {tmp_path}/shown"
    script = f"for d in {places}; do test -d $d || echo no $d; test -w $d && echo $d; done; touch made"
    seen = shell(tree, script, Sandbox(visible=[tmp_path / "shown"])).output
    assert seen.split() == [str(tree), "/tmp", "/dev/shm"]
    assert (tree / "made").exists()


def test_it_has_no_capabilities(tree):
    assert shell(tree, "grep -E 'CapEff|NoNewPrivs' /proc/self/status").output.split()[1::2] == [
        "0" * 16,
        "1",
    ]


def test_trials_have_a_loopback_of_their_own_and_setup_has_the_hosts(tree):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"""
import socket
with socket.create_server(("localhost", 0)) as own:
    socket.create_connection(own.getsockname())
print(socket.socket().connect_ex({server.getsockname()}) == 0)"""
        assert python(tree, code).output == "False\n"
        assert python(tree, code, network=True).output == "True\n"


def test_variables_reach_only_the_inside(tree):
    process = launcher(tree).start(["cat"], cwd=tree, env={"KEY": "made-up"}, stdin=subprocess.PIPE)
    outside = [Path(f"/proc/{process.pid}/{name}").read_bytes() for name in ("cmdline", "environ")]
    process.communicate()
    assert b"made-up" not in b"".join(outside)
    assert shell(tree, "echo ${#BIG}", env={"BIG": "x" * 100_000}).output == "100000\n"
    with pytest.raises(ValueError, match="null byte"):
        shell(tree, "true", env={"KEY": "a\0b"})


def test_a_missing_program_is_the_same_error_as_outside(tree):
    with pytest.raises(FileNotFoundError):
        launcher(tree).start(["no-such-program"], cwd=tree, env={})


def test_it_gets_the_callers_descriptors_and_cores_and_outlives_the_callers_thread(tree):
    core = max(os.sched_getaffinity(0))
    ours, theirs = socket.socketpair()
    code = f"import os; os.read(0, 1); os.write({theirs.fileno()}, str(os.sched_getaffinity(0)).encode())"

    def start():
        os.sched_setaffinity(0, [core])
        argv = [str(PYTHON), "-ISc", f"print(flush=True); {code}"]
        pipes = {"stdin": subprocess.PIPE, "output": subprocess.PIPE}
        process = launcher(tree).start(argv, cwd=tree, env={}, pass_fds=[theirs.fileno()], **pipes)
        process.stdout.readline()
        return process

    with ours:
        with theirs, ThreadPoolExecutor(1) as pool:
            process = pool.submit(start).result()
        process.communicate(b"x")
        assert (process.returncode, ours.recv(100)) == (0, str({core}).encode())


# Each of these ends by itself, with status 0, if the limit fails to stop it.
HOLD = "import os, threading, time\n{}\ntime.sleep(30)"
EXCESSES = {
    "one process": (Limits(memory=60 * MIB), "memory limit", "x = b'x' * 100 * 2**20"),
    "many processes": (
        Limits(memory=60 * MIB),
        "memory limit",
        "os.fork(); os.fork(); x = b'x' * 25 * 2**20",
    ),
    "files in memory": (
        Limits(memory=60 * MIB),
        "memory limit",
        "for n in range(80): open(f\"{['/tmp', '/dev/shm'][n % 2]}/{n}\", 'w').write('x' * 2**20)",
    ),
    "forks": (
        Limits(processes=10),
        "10 processes",
        "try: [os.fork() for _ in range(5)]\nexcept OSError: pass",
    ),
    "threads": (
        Limits(processes=10),
        "10 processes",
        "for _ in range(20): threading.Thread(target=time.sleep, args=[30]).start()",
    ),
    "output": (Limits(output=MIB), "output limit", "print('x' * 2**21, flush=True)"),
    "time": (Limits(seconds=0.2), "time limit", ""),
}


@pytest.mark.parametrize("excess", EXCESSES)
def test_limits_stop_it_and_say_so(tree, excess):
    limits, named, code = EXCESSES[excess]
    finished = python(tree, HOLD.format(code), limits)
    assert finished.status not in (0, None)
    assert named in finished.output


def test_a_file_cannot_grow_past_the_limit(tree):
    python(tree, "open('big', 'w').write('x' * 2**21)", Limits(file_size=MIB))
    assert (tree / "big").stat().st_size == MIB


def test_shared_and_reserved_memory_are_no_excess(tree):
    code = """
import mmap, os, time
reserved, shared = mmap.mmap(-1, 2**29, mmap.MAP_PRIVATE), b"x" * 30 * 2**20
os.fork(); os.fork(); time.sleep(0.3)"""
    assert python(tree, code, Limits(memory=100 * MIB)).status == 0


def ends_soon(reader):
    """Whether every process that holds the other end is gone, well before its own 100 s are up."""
    reader.settimeout(60)
    return reader.recv(1) == b""


STRAY = ["sh", "-c", "setsid sleep 100 & echo; read line"]


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_what_it_started_ends_with_it(tree, ending):
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            process = launcher(tree).start(
                STRAY, cwd=tree, env={}, stdin=subprocess.PIPE, output=theirs.fileno()
            )
        assert ours.recv(1) == b"\n"
        if ending == "kill":
            kill(process)
        process.communicate()
        assert ends_soon(ours)


BOT = """
import sys
from pathlib import Path
from flakebot.sandbox import Sandbox, View
from flakebot.sandbox.limiter_client import limiter_client
argv = ["sh", "-c", "sleep 100 & echo; wait"]
process = Sandbox(enabled={}).launcher(View([Path.cwd()])).start(argv, cwd=Path.cwd(), env={{}}, output=1)
print(limiter_client().process.pid, file=sys.stderr, flush=True)
process.wait()
"""


@pytest.mark.parametrize(
    ("victims", "enabled"), [("bot", True), ("limiter", True), ("limiter bot", True), ("bot", False)]
)
def test_nothing_survives_kill_9(tree, victims, enabled):
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            command = [sys.executable, "-c", BOT.format(enabled)]
            bot = subprocess.Popen(command, cwd=tree, stdout=theirs, stderr=subprocess.PIPE)
        with bot:
            pids = {"bot": bot.pid, "limiter": int(bot.stderr.readline())}
            assert ours.recv(1) == b"\n"
            for victim in victims.split():
                os.kill(pids[victim], signal.SIGKILL)
            assert ends_soon(ours)


def test_nothing_is_left_if_the_bot_dies_before_the_limiter_hears_of_a_sandbox(tree):
    dying = f"import os, socket; socket.send_fds = lambda *_: os._exit(9)\n{BOT.format(True)}"
    done = subprocess.run([sys.executable, "-c", dying], cwd=tree, stdout=subprocess.PIPE, timeout=60)
    assert done.returncode == 9  # And the pipe has no writer left, or this would have timed out.


def test_the_opt_out_needs_no_bubblewrap_and_still_clears_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("FLAKEBOT_TOKEN", "made-up-token")
    Sandbox(enabled=False).check()
    seen = shell(tmp_path, "env", Sandbox(enabled=False)).output
    assert "PATH=" in seen
    assert "made-up-token" not in seen


def test_the_check_says_why_there_is_no_sandbox(tree, tmp_path, monkeypatch):
    Sandbox().check()
    with pytest.raises(NoSandbox, match="weights, which does not exist"):
        Sandbox(visible=[tmp_path / "weights"]).check()
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NoSandbox, match="install the package bubblewrap"):
        Sandbox().check()
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace'; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(NoSandbox, match=r"No permissions.*seccomp"):
        Sandbox().check()


@pytest.mark.parametrize("command", ["cargo --version", "go version", "node --version", "cmake --version"])
def test_toolchains_work_inside(tree, command):
    need(command.split()[0])
    assert shell(tree, command).status == 0
