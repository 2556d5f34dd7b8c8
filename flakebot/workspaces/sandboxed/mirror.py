"""A bare copy of a repository, and the questions that git can answer from it."""

import base64
import io
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from flakebot.model.bisection import LoggedCommit
from flakebot.model.errors import CannotRun, UserError
from flakebot.settings.authorities import authorities_for_git
from flakebot.workspaces.disk import raise_if_full
from flakebot.workspaces.folders import hold, remove
from flakebot.workspaces.gitdir import FOR_EACH_REF, GitHistory, write_gitdir
from flakebot.workspaces.lineage import lineage
from flakebot.workspaces.sandboxed.errors import FetchFailed, GitFailed, UnknownCommit

TIMEOUT = 1800
MAX_FILE_BYTES = 4 * 1024 * 1024
COMMIT_ID = re.compile(r"[0-9a-f]{40}")
INHERITED = re.compile(r"PATH|GIT_SSL_\w+|SSL_CERT_\w+|(https?|all|no)_proxy", re.IGNORECASE)
NO_SUCH_OBJECT = re.compile(r"not our ref|couldn't find remote ref|unadvertised object")
SETTINGS = {
    # A pack arrives whole or not at all, so a commit that is present has all its files and history.
    "fetch.unpackLimit": "1",
    "gc.autoDetach": "false",
    # A redirect would take the token along.
    "http.followRedirects": "false",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "120",
}


@dataclass(frozen=True, slots=True)
class Commit:
    sha: str
    author: str
    time: datetime
    subject: str


class Mirror:
    """Only `fetch` and `tip` use the network. A commit that was not fetched raises `UnknownCommit`."""

    def __init__(self, home: Path, url: str, token: Callable[[], str | None]) -> None:
        self.home = home
        """The repository's own folder, for the mirror and all that is made from it."""
        self._folder = home / "mirror"
        self._git_dir = self._folder / "git"
        self.objects = self._git_dir / "objects"
        self.url = url
        self.token = token

    def in_use(self) -> AbstractContextManager[int]:
        """Marks the time of use, and keeps pruning away meanwhile."""
        return hold(self._folder)

    def fetch(self, *commits: str) -> None:
        """Make sure of these commits, given by full id; a fork's too. With none, update every branch."""
        for commit in commits:
            if not COMMIT_ID.fullmatch(commit):
                raise UnknownCommit(f"{commit!r} is not a full commit id")
        if not commits:
            self._fetch("+refs/heads/*:refs/heads/*")
        elif missing := [commit for commit in commits if not self.has(commit)]:
            self._fetch(*(f"+{commit}:refs/kept/{commit}" for commit in missing))
        else:
            os.utime(self._folder)

    def tip(self, branch: str) -> str:
        """Fetch a branch, and return its newest commit."""
        ref = f"refs/heads/{branch}"
        if "\0" in ref or self._run("check-ref-format", ref).returncode:
            raise UnknownCommit(f"{branch!r} is not a branch's name")
        self._fetch(f"+{ref}:{ref}")
        return self.resolve(ref)

    def has(self, commit: str) -> bool:
        return self._find(commit) is not None

    def resolve(self, name: str) -> str:
        """The full id for a short one, a branch or a tag."""
        if (commit := self._find(name)) is None:
            raise UnknownCommit(f"the repository has no commit {name!r}")
        return commit

    def merge_base(self, one: str, other: str) -> str | None:
        return self._text("merge-base", self.resolve(one), self.resolve(other), no=1) or None

    def is_ancestor(self, ancestor: str, commit: str) -> bool:
        """Whether `commit` contains `ancestor`. Every commit contains itself."""
        return self.merge_base(ancestor, commit) == self.resolve(ancestor)

    def parents(self, commit: str) -> list[str]:
        return self._text("rev-parse", f"{self.resolve(commit)}^@").split()

    def first_parent(self, commit: str) -> str | None:
        return next(iter(self.parents(commit)), None)

    def tree_id(self, commit: str) -> str:
        return self._text("rev-parse", f"{self.resolve(commit)}^{{tree}}")

    def merge(self, base: str, head: str) -> str:
        """The commit that CI tests for a pull request. It has the same id on every worker."""
        base, head = self.resolve(base), self.resolve(head)
        if self.is_ancestor(base, head):
            return head
        merged = self._run("merge-tree", "--write-tree", "--no-messages", base, head)
        if merged.returncode:
            raise_if_full(self.home, merged.stderr.decode(errors="replace"))
            why = merged.stderr.decode(errors="replace").strip() or "they conflict"
            why = "it takes git 2.38 or later" if why.startswith("usage:") else why
            raise CannotRun(f"{head[:10]} cannot be merged into {base[:10]}: {why}")
        who = {"NAME": "flakebot", "EMAIL": "flakebot@localhost", "DATE": "2000-01-01T00:00:00Z"}
        env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in who.items()}
        tree = merged.stdout.decode().strip()
        return self._git("commit-tree", tree, "-p", base, "-p", head, "-m", "Merge", env=env).decode().strip()

    def changed_paths(self, base: str, head: str) -> list[str]:
        """Paths that differ between the two trees. A renamed file is there under both names."""
        return self._fields("diff-tree", "-r", "-z", "--name-only", self.resolve(base), self.resolve(head))

    def commits(self, base: str, head: str, limit: int = 100) -> list[Commit]:
        """What `head` has and `base` lacks, newest first."""
        span = f"{self.resolve(base)}..{self.resolve(head)}"
        log = self._git("log", "-z", f"-{limit}", "--format=%H%n%an%n%ct%n%s", span).decode(errors="replace")
        rows = (entry.split("\n", 3) for entry in log.split("\0") if entry)
        return [Commit(sha, who, datetime.fromtimestamp(int(at), UTC), said) for sha, who, at, said in rows]

    def lineage(self, head: str, good: str | None) -> list[LoggedCommit]:
        return lineage(lambda *args: self._git(*args).decode(errors="replace"), head, good)

    def changed_since(self, commit: str, since: datetime) -> list[str]:
        """Files of `commit` that changed after `since`, the latest first."""
        log = ("log", "-z", "--format=", "--name-only", "--no-renames", "--first-parent", "-m")
        touched = self._fields(*log, f"--since=@{since.timestamp():.0f} +0000", self.resolve(commit))
        present = self.files(commit)
        return [path for path in dict.fromkeys(touched) if path in present]

    def as_of(self, commit: str, moment: datetime) -> str | None:
        """Where the branch that ends in `commit` stood at that moment. None if it is younger."""
        before = f"--before=@{moment.timestamp():.0f} +0000"
        return self._text("rev-list", "-1", "--first-parent", before, self.resolve(commit)) or None

    def files(self, commit: str) -> dict[str, str]:
        """Every path in the commit, with a text that changes when the file does."""
        entries = (entry.partition("\t") for entry in self._fields("ls-tree", "-rz", self.resolve(commit)))
        return {path: identity for identity, _, path in entries}

    def read(self, commit: str, path: str) -> bytes | None:
        """A file's content, or None if there is no such file. Links inside the tree are followed."""
        if "\n" in path:
            return None
        ask = os.fsencode(f"{self.resolve(commit)}:{path}\n")
        found = self._git("cat-file", "--batch-check", "--follow-symlinks", stdin=ask)
        if not (blob := re.fullmatch(rb"([0-9a-f]+) blob (\d+)\n", found)):
            return None
        if int(blob[2]) > MAX_FILE_BYTES:
            raise UserError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 1024**2} MiB")
        return self._git("cat-file", "blob", blob[1].decode())

    def link_texts(self, commit: str, paths: Sequence[str]) -> dict[str, str]:
        """What each of these links says."""
        files = self.files(commit) if paths else {}
        ids = "".join(f"{files[path].split()[2]}\n" for path in paths)
        said, texts = io.BytesIO(self._git("cat-file", "--batch", stdin=ids.encode()) if paths else b""), {}
        for path in paths:
            texts[path] = os.fsdecode(said.read(int(said.readline().split()[2]) + 1)[:-1])
        return texts

    def lfs_pointers(self, commit: str) -> list[str]:
        """The files whose content lies in Git LFS."""
        commit = self.resolve(commit)
        if not self._git("grep", "-lF", "filter=lfs", commit, "--", "*.gitattributes", no=1):
            return []
        found = self._git("grep", "-lzI", "^version https://git-lfs.github.com/spec/", commit, no=1)
        return [
            name.removeprefix(f"{commit}:") for name in found.decode(errors="replace").split("\0") if name
        ]

    def submodule_urls(self, commit: str) -> dict[str, str]:
        """By their paths, as `.gitmodules` gives them."""
        blob = f"{self.resolve(commit)}:.gitmodules"
        listed = self._run("config", "--no-includes", "-z", "--blob", blob, "--list").stdout
        given = dict(entry.partition("\n")[::2] for entry in listed.decode(errors="replace").split("\0"))
        names = (key.removesuffix(".path") for key in given if re.fullmatch(r"submodule\..+\.path", key))
        return {given[f"{name}.path"].rstrip("/"): given.get(f"{name}.url", "") for name in names}

    def export(self, commit: str, tree: Path) -> None:
        """Write the commit's files, with no `.git`. `git archive` would drop those marked export-ignore."""
        tree.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=tree.parent) as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_WORK_TREE": str(tree)}
            self._git("read-tree", "--reset", "-u", self.resolve(commit), env=env)

    def add_git(self, commit: str, tree: Path, branch: str | None) -> None:
        """Give the commit's files a `.git`. No git is run in the tree, since set-up may have written it."""
        commit = self.resolve(commit)
        refs = self._text(*FOR_EACH_REF, "refs/tags", "refs/heads").replace(
            " refs/heads/", " refs/remotes/origin/"
        )
        with tempfile.TemporaryDirectory(dir=tree.parent) as scratch:
            self._git("read-tree", commit, env={"GIT_INDEX_FILE": f"{scratch}/index"})
            index = Path(scratch, "index").read_bytes()
        remove(tree / ".git")
        named = branch and f"refs/heads/{branch}"
        write_gitdir(tree, GitHistory(self.objects, refs, commit, named, files={"index": index}))

    def _fetch(self, *refspecs: str) -> None:
        settings, secrets = {"http.followRedirects": "initial"}, []
        if token := self.token():
            secrets = [token, base64.b64encode(f"x-access-token:{token}".encode()).decode()]
            settings = {"http.extraHeader": f"Authorization: Basic {secrets[1]}"}
        with self.in_use(), hold(self.home / "locks/fetch", alone=True) as lock:
            self._repair()
            # git inherits the lock, so that one which outlives a killed bot still keeps others out.
            fetch = ("fetch", "--quiet", "--prune", "--no-write-fetch-head", "--", self.url, *refspecs)
            done = self._run(*fetch, settings=settings, pass_fds=[lock])
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            for secret in secrets:
                said = said.replace(secret, "***")
            raise (UnknownCommit if NO_SUCH_OBJECT.search(said) else FetchFailed)(f"git fetch: {said}")

    def _repair(self) -> None:
        """Create the mirror, or clear away the locks of a git that was killed."""
        if not self._git_dir.exists():
            draft = self._folder / "draft"
            remove(draft)
            self._git("init", "--quiet", "--bare", "--template=", env={"GIT_DIR": str(draft)})
            draft.rename(self._git_dir)
        for stale in (*self._git_dir.glob("*.lock"), *self._git_dir.glob("refs/**/*.lock")):
            stale.unlink()

    def _find(self, name: str) -> str | None:
        if "\0" in name or not self._git_dir.exists():
            return None
        verify = ("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}")
        found = self._text(*verify, no=1)
        return found if COMMIT_ID.fullmatch(found) else None

    def _text(self, *args: str, no: int = 0) -> str:
        return self._git(*args, no=no).decode(errors="replace").strip()

    def _fields(self, *args: str) -> list[str]:
        return [field for field in self._git(*args).decode(errors="replace").split("\0") if field]

    def _git(self, *args: str, no: int = 0, stdin: bytes = b"", env: Mapping[str, str] = {}) -> bytes:
        """`no` is the exit status by which this command says that there is no answer."""
        done = self._run(*args, stdin=stdin, env=env)
        if done.returncode not in (0, no):
            raise_if_full(self.home, done.stderr.decode(errors="replace"))
            raise GitFailed(f"git {args[0]}: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def _run(
        self,
        *args: str,
        stdin: bytes = b"",
        env: Mapping[str, str] = {},
        settings: Mapping[str, str] = {},
        pass_fds: Sequence[int] = (),
    ) -> subprocess.CompletedProcess[bytes]:
        # Settings travel in the environment, which unlike the arguments only our own user can read.
        # The operator's git settings stay out: a repository could call on their filters.
        config = {**SETTINGS, **settings}
        environ = {
            **authorities_for_git(),
            **{name: value for name, value in os.environ.items() if INHERITED.fullmatch(name)},
            "GIT_DIR": str(self._git_dir),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_CONFIG_COUNT": str(len(config)),
            **{f"GIT_CONFIG_KEY_{n}": key for n, key in enumerate(config)},
            **{f"GIT_CONFIG_VALUE_{n}": value for n, value in enumerate(config.values())},
            **env,
        }
        try:
            return subprocess.run(
                ["git", *args],
                env=environ,
                input=stdin,
                capture_output=True,
                timeout=TIMEOUT,
                pass_fds=pass_fds,
            )
        except subprocess.TimeoutExpired:
            raise GitFailed(f"git {args[0]} did not end in {TIMEOUT} s") from None
