"""The manual's `console` blocks: reading them, running their commands, and comparing the output."""

import re
import shlex
import subprocess

from demo.example import AUTHOR
from tests.support.projects import ENVIRON, FEW_TRIALS

MARK = "-- next command --"
NUMBER = r"\b[0-9a-f]{10,}\b|\d+(?:[.,]\d+)*"
# The seed fixes the outcomes, and the budget is for a machine so busy that the default would end first.
FLAKEBOT = f"""
flakebot() {{
  name=$1; shift
  case $name in
    run) set -- --seed 1 --budget 300 "$@" ;;
    triage | verify | scan | bisect | fix) set -- --seed 1 --budget 300 --jobs 1 "$@" ;;
  esac
  {shlex.join(FEW_TRIALS)} "$name" "$@"
}}
"""


def read(page):
    """Each command of the page, with the output that it shows."""
    blocks = re.findall(r"```console\n(.*?)```", page.read_text(), re.DOTALL)
    steps = [step.partition("\n") for block in blocks for step in re.split(r"(?m)^\$ ", block)[1:]]
    return [(command, shown) for command, _, shown in steps]


def run(commands, folder, home, env):
    """In one shell, as a reader would, and so outside CI. Returns what each command printed."""
    mark = f"\nstatus=$?; echo '{MARK}'; (exit $status)\n"
    outside = {
        name: value for name, value in ENVIRON.items() if not re.match("CI|GIT|JENKINS|FLAKEBOT", name)
    }
    done = subprocess.run(
        ["sh", "-c", f"exec 2>&1{FLAKEBOT}{mark.join(commands)}"],
        cwd=folder,
        env=outside | AUTHOR | {"HOME": str(home), "COLUMNS": "200", **env},
        stdout=subprocess.PIPE,
        text=True,
        timeout=1200,
    )
    return done.stdout.split(MARK)


def missing(shown, output):
    """The first stretch between two `…` that the output lacks. Wrapping and numbers may differ.

    A command that shows nothing must print nothing, and an exit status must be the same.
    """
    output, at = " ".join(output.split()), 0
    if shown.strip().isdigit() or not shown.strip():
        return "" if shown.strip() == output else shown.strip() or "no output"
    for stretch in (" ".join(each.split()) for each in shown.split("…")):
        pattern = re.compile(f"(?:{NUMBER})".join(map(re.escape, re.split(NUMBER, stretch))))
        if not (found := pattern.search(output, at)):
            return stretch
        at = found.end()
    return ""
