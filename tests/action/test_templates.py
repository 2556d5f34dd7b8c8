"""The workflows in config/."""

import re
import shutil
import subprocess

import yaml

from tests.support.composite import ACTION, ROOT
from tests.support.programs import need
from tests.support.world import git

TEMPLATES = sorted(ROOT.glob("config/*-git*.yml"))


def test_actionlint_finds_nothing(tmp_path):
    """Used from the same repository, the action has its own file and its inputs checked too."""
    git(tmp_path, "init", "--quiet")
    shutil.copy(ROOT / "action.yml", tmp_path)
    (workflows := tmp_path / ".github/workflows").mkdir(parents=True)
    assert len(TEMPLATES) == 8
    for template in TEMPLATES:
        text = re.sub(r"\S*OWNER/flakebot@REF", "./", template.read_text())
        # Only Gitea takes an action by its web address.
        (workflows / template.name).write_text(text.replace("uses: https://github.com/", "uses: "))
    done = subprocess.run([need("actionlint")], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_expression_is_pasted_into_a_script_and_no_task_has_a_checkout():
    jobs = [job for path in TEMPLATES for job in yaml.safe_load(path.read_text())["jobs"].values()]
    for steps in (ACTION["runs"]["steps"], *(job["steps"] for job in jobs)):
        has_task = any("task" in step.get("with", {}) for step in steps)
        for step in steps:
            assert "${{" not in step.get("run", "")
            assert not (has_task and "checkout" in step.get("uses", ""))
