"""Really executing a dispatched job from the workflow's own text, as far as that needs no network."""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import yaml

from tests.support.world import git

TEMPLATES = Path(__file__).parents[2] / "config"


def template(kind):
    return (TEMPLATES / f"workflow-{kind}.yml").read_text()


def execute(world, job):
    """Runs the steps and ends the job. What the steps named `Install...` would install is there already."""
    text = re.sub(
        r"\$\{\{ inputs\.(\w+) }}", lambda m: job.inputs.get(m[1], "") or "''", template(world.kind)
    )
    (steps,) = (each["steps"] for each in yaml.load(text, yaml.BaseLoader)["jobs"].values())
    log, artifacts, result = "", {}, "success"
    with tempfile.TemporaryDirectory() as temporary:
        tree, scripts = Path(temporary, "tree"), sysconfig.get_path("scripts")
        Path(temporary, "flakebot").mkdir()
        Path(temporary, "flakebot/bin").symlink_to(scripts)
        env = os.environ | {"RUNNER_TEMP": temporary, "VIRTUAL_ENV": sys.prefix, "HOME": temporary}
        for step in steps:
            uses, given = step.get("uses", ""), step.get("with", {})
            if "checkout" in uses:
                git(temporary, "clone", "--quiet", "--no-checkout", str(world.folder), "tree")
                git(tree, "checkout", "--quiet", given["ref"])
                if os.geteuid() == 0:  # As in a `container:` job, where root meets the runner's files.
                    subprocess.run(["chown", "-R", "1001", tree], check=True)
            elif "upload-artifact" in uses and (tree / given["path"]).exists():
                artifacts[given["name"]] = {given["path"]: (tree / given["path"]).read_bytes()}
            elif "run" in step and not step["name"].startswith("Install") and result == "success":
                if step.get("if") == "inputs.merge != ''" and not job.inputs.get("merge"):
                    continue
                command = ["bash", "-e", "-c", step["run"]]
                done = subprocess.run(
                    command,
                    cwd=tree,
                    env=env | step.get("env", {}),
                    capture_output=True,
                    text=True,
                    timeout=600,
                )
                log += done.stdout + done.stderr
                result = "failure" if done.returncode else "success"
    print(log)
    job.finish(result, log, artifacts)
