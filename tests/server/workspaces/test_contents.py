"""Submodules and LFS files, from a real Gitea."""

import base64
import hashlib

import httpx
import pytest

from flakebot.sandbox import Sandbox
from flakebot.workspaces.sandboxed import DEFAULT_BRANCH, Workspaces
from flakebot.workspaces.sandboxed.contents import address
from tests.server.workspaces.test_workspaces import FORK, PULL, commands, run
from tests.support.gitea_world import GiteaWorld
from tests.support.programs import need
from tests.support.world import git


def in_lfs(world, content, upload=True):
    oid = hashlib.sha256(content).hexdigest()
    if upload:
        url = f"{world.url}/{world.repo}.git/info/lfs/objects/{oid}/{len(content)}"
        httpx.put(
            url, content=content, auth=("owner", world.tokens["owner"]), trust_env=False
        ).raise_for_status()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"


def with_submodules(world, modules, branch="main"):
    for path, (_, commit) in modules.items():
        (world.folder / path).mkdir(exist_ok=True)
        git(world.folder, "update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    listed = (
        f'[submodule "{path}"]\r\npath = {path}\r\nurl = {url}\r\n' for path, (url, _) in modules.items()
    )
    return world.commit({".gitmodules": "".join(listed)}, branch)


def test_submodules_and_lfs_files_come_without_a_credential_and_only_to_those_who_may(gitea_world, tmp_path):
    need("bwrap")
    world = gitea_world
    with GiteaWorld(world.server, private=False) as public, GiteaWorld(world.server) as private:
        lfs = {"model.bin": in_lfs(world, b"weights "), "lost.bin": in_lfs(world, b"lost", upload=False)}
        world.commit({".gitattributes": "*.bin filter=lfs", **lfs})
        modules = {
            "open": (f"git@127.0.0.1:{public.repo}.git", public.commit({"a": "open "})),
            "closed": (f"../../{private.repo}.git", private.commit({"a": "closed"})),
        }
        tip = with_submodules(world, modules)
        added = with_submodules(
            world, modules | {"new": (f"{public.url}/{public.repo}", modules["open"][1])}, "b"
        )

        def seen(commit, scope, allowed):
            workspaces = Workspaces(tmp_path, Sandbox(), private_submodules=allowed)
            mirror = workspaces.mirror(world.repo, f"{world.url}/{world.repo}.git", lambda: world.token)
            mirror.tip("main")
            with workspaces.checkout(mirror, commit, commands(), scope, trusted=tip) as checkout:
                lacks = [path for flaw in checkout.flaws for path in flaw.paths]
                return run(checkout, "cat model.bin open/a closed/a 2>/dev/null"), lacks

        assert seen(tip, DEFAULT_BRANCH, [private.repo]) == ("weights open closed", ["lost.bin"])
        assert seen(tip, FORK, [private.repo]) == ("weights open", ["closed", "lost.bin"])
        assert seen(added, PULL, []) == ("weights open", ["closed", "new", "lost.bin"])

    secrets = [world.token.encode(), base64.b64encode(f"x-access-token:{world.token}".encode())]
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert files and not any(secret in content for content in files for secret in secrets)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("../lib.git", "https://forge.example/git/a/lib.git"),
        ("git@forge.example:b/lib.git", "https://forge.example/git/b/lib.git"),
        ("ssh://git@other.example:22/b/lib", "https://other.example/b/lib"),
        ("/srv/lib", None),
        ("file:///srv/lib", None),
        ("--upload-pack=x", None),
    ],
)
def test_a_submodules_address(url, expected):
    assert address("https://forge.example/git/a/shop.git", url) == expected
