"""The lines that give a CI job a JUnit artifact."""

from pathlib import PurePosixPath

from flakebot.ci.workflows import TestJob
from flakebot.forges.values import Kind

# Gitea's API shows only artifacts of version 4, and GitHub's own action refuses to upload those to Gitea.
UPLOADERS: dict[Kind, str] = {
    "github": "actions/upload-artifact@v4",
    "gitea": "https://github.com/christopherhx/gitea-upload-artifact@v4",
}
HOW_TO_WRITE = {
    "pytest": "add `--junitxml=junit.xml` to the pytest command",
    "cargo": 'run `cargo nextest run`, with `junit.path = "junit.xml"` in its default profile',
    "node": "add a JUnit reporter that writes junit.xml, and keep the usual one beside it",
    "go": "run the tests with `gotestsum --junitfile junit.xml`",
}
STEP = """\
      - uses: {uploader}
        if: always()
        with:
          name: {name}
          path: "{path}"
          overwrite: true"""


def upload_advice(job: TestJob, forge: Kind) -> str | None:
    """None if the job needs no report, or already uploads one that the forge will show."""
    if job.runner == "unittest":
        return None  # It writes no report, and its log says all.
    invisible = forge == "gitea" and job.uploader is not None and "actions/upload-artifact" in job.uploader
    if job.uploader and not invisible:
        return None
    lines = [f"In {job.file}, job {job.key}:"]
    if invisible:
        lines.append(f"  Gitea's API cannot serve what {job.uploader} uploads. Replace that step with:")
    elif job.writes_report:
        lines.append("  add this last step, with the path of the report that the job writes:")
    else:
        how = HOW_TO_WRITE.get(job.runner or "", "have the tests write junit.xml")
        lines.append(f"  {how}, and add this last step:")
    roots = {variant.root for variant in job.variants or ()}
    folder = PurePosixPath(*roots) if len(roots) == 1 else PurePosixPath("**")
    report = "target/nextest/*/junit.xml" if job.runner == "cargo" else "junit.xml"
    # Each job of a matrix needs a name of its own, and the bot matches its words with the job's name.
    suffix = "".join(f"-${{{{ matrix.{axis} }}}}" for axis in job.axes or ())
    if job.axes is None:
        suffix = "-${{ strategy.job-index }}"
    step = STEP.format(uploader=UPLOADERS[forge], name=f"junit-{job.key}{suffix}", path=folder / report)
    return "\n".join([*lines, "", step])
