"""A git repository on disk, and wheels that install with no index."""

import os
import subprocess
import zipfile


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *args, date="2024-01-01T00:00:00Z"):
        who = {"NAME": "Author", "EMAIL": "author@example.invalid", "DATE": date}
        env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in who.items()}
        env |= {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.check_output(["git", *args], cwd=self.folder, env=env, text=True).strip()

    def commit(self, files, message="Update", **when):
        """A value is the file's text, a `Path` for a link, or None to delete it."""
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                self.git("rm", "-rq", name)
            elif isinstance(content, str):
                path.write_text(content)
            else:
                path.symlink_to(content)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message, **when)
        return self.git("rev-parse", "HEAD")


def write_wheel(folder, name, files, version="1.0", requires=()):
    info = f"{name}-{version}.dist-info"
    contents = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + "".join(f"Requires-Dist: {each}\n" for each in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    contents[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*contents, f"{info}/RECORD"])
    with zipfile.ZipFile(os.path.join(folder, f"{name}-{version}-py3-none-any.whl"), "w") as wheel:
        for path, text in contents.items():
            wheel.writestr(path, text)
    return os.path.basename(wheel.filename)
