"""The fake GitHub's routes for accounts, code, pull requests and webhooks."""

import base64
import subprocess
import tempfile
from pathlib import Path

from tests.support.github_routing import (
    RANKS,
    Listing,
    R,
    Refusal,
    found,
    in_state,
    route,
)
from tests.support.github_state import next_id, user
from tests.support.world import git


@route("GET", "/user")
def me(_, ask):
    if ask.by.endswith("[bot]"):
        raise Refusal(403, "Resource not accessible by integration")
    return user(ask.by) | {"user_view_type": "public"}


@route("GET", "/app", needs="jwt")
def app(_, ask):
    return {"slug": "flakebot", "permissions": ask.hub.app_rights, "events": ask.hub.app_events}


@route("GET", R + "/installation", needs="jwt")
def installation(repo, ask):
    found("flakebot[bot]" in repo.rights)
    return {"id": ask.hub.installation, "account": user(ask.owner) | {"name": ask.owner}}


@route("POST", "/app/installations/{installation_id}/access_tokens", needs="jwt", status=201)
def access_token(_, ask):
    found(int(ask.installation_id) == ask.hub.installation)
    return ask.hub.installation_token()


@route("GET", R)
def repository(repo, ask):
    rank = 0 if ask.by.endswith("[bot]") else RANKS.index(repo.rights.get(ask.by, "read"))
    rights = {"pull": rank >= 1, "push": rank >= 2, "admin": rank >= 3}
    return repo.link | {"default_branch": "main", "permissions": rights}


@route("GET", R + "/collaborators/{username}/permission", needs="write")
def permission(repo, ask):
    found(ask.username in ask.hub.tokens)
    return {"permission": repo.rights.get(ask.username, "none" if repo.link["private"] else "read")}


@route("GET", R + "/git/ref/{ref}")
def ref(repo, ask):
    return {"object": {"sha": found(repo.branches.get(ask.ref.removeprefix("heads/")))}}


@route("GET", R + "/git/commits/{commit_sha}")
def commit(repo, ask):
    sha, *parents = repo.git("log", "-1", "--format=%H %P", found(repo.commit(ask.commit_sha))).split()
    return {"sha": sha, "parents": [{"sha": parent} for parent in parents]}


@route("GET", R + "/git/trees/{tree_sha}")
def tree(repo, ask):
    names = repo.git("ls-tree", "-z", "--name-only", found(repo.commit(ask.tree_sha))).split("\0")
    return {"tree": [{"path": name} for name in names if name], "truncated": False}


@route("GET", R + "/commits")
def commits(repo, ask):
    shas = repo.git("rev-list", f"--until={ask.query['until']}", found(repo.commit(ask.query["sha"])))
    return Listing([{"sha": sha} for sha in shas.split()])


@route("GET", R + "/compare/{basehead}")
def compare(repo, ask):
    sides = [found(repo.commit(side)) for side in ask.basehead.split("...")]
    return {"merge_base_commit": {"sha": repo.git("merge-base", *sides)}}


@route("GET", R + "/contents/{path}")
def contents(repo, ask):
    name = f"{found(repo.commit(ask.query.get('ref', 'main')))}:{ask.path}"
    shown = subprocess.run(["git", "cat-file", "blob", name], cwd=repo.folder, capture_output=True)
    if shown.returncode:
        found(b"bad file" in shown.stderr)
        return []
    small = len(shown.stdout) <= 1024 * 1024
    text = base64.encodebytes(shown.stdout).decode() if small else ""
    return {
        "type": "file",
        "sha": repo.git("rev-parse", name),
        "size": len(shown.stdout),
        "encoding": "base64" if small else "none",
        "content": text,
    }


@route("PUT", R + "/contents/{path}", needs="write")
def put_contents(repo, ask):
    branch, parent = ask.body["branch"], found(repo.branches.get(ask.body["branch"]))
    if (repo.git("ls-tree", "--object-only", parent, ask.path) or None) != ask.body.get("sha"):
        raise Refusal(409, f"{ask.path} does not match")
    with tempfile.TemporaryDirectory() as folder:
        file, index = Path(folder, "file"), {"GIT_INDEX_FILE": f"{folder}/index"}
        file.write_bytes(base64.b64decode(ask.body["content"]))
        entry = f"100644,{repo.git('hash-object', '-w', file)},{ask.path}"
        git(repo.folder, "read-tree", parent, env=index)
        git(repo.folder, "update-index", "--add", "--cacheinfo", entry, env=index)
        tree = git(repo.folder, "write-tree", env=index)
    made = repo.git("commit-tree", tree, "-p", parent, "-m", ask.body["message"])
    repo.git("update-ref", f"refs/heads/{branch}", made)
    repo.pushed(ask.by)
    return {"commit": {"sha": made}}


@route("POST", R + "/git/refs", needs="write", status=201)
def create_ref(repo, ask):
    if repo.commit(ask.body["ref"]):
        raise Refusal(422, "Reference already exists")
    repo.git("update-ref", ask.body["ref"], found(repo.commit(ask.body["sha"])))
    repo.pushed(ask.by)
    return {"ref": ask.body["ref"], "object": {"sha": ask.body["sha"]}}


@route("GET", R + "/pulls")
def pulls(repo, ask):
    listed = in_state(repo.pulls, ask)
    return Listing([pull for pull in listed if ask.query.get("head") in (None, pull["head"]["label"])])


@route("GET", R + "/commits/{commit_sha}/pulls")
def pulls_of_commit(repo, ask):
    return Listing([pull for pull in repo.pulls.values() if pull["merge_commit_sha"] == ask.commit_sha])


@route("GET", R + "/pulls/{pull_number}")
def pull(repo, ask):
    return found(repo.pulls.get(int(ask.pull_number)))


@route("POST", R + "/pulls", status=201)
def open_pull(repo, ask):
    owner, _, branch = ask.body["head"].rpartition(":")
    source = ask.hub.repos[f"{owner}/{repo.name.partition('/')[2]}"] if owner else repo
    return repo.open_pull(ask.by, ask.body["title"], ask.body.get("body"), source, branch, ask.body["base"])


@route("PUT", R + "/pulls/{pull_number}/merge", needs="write")
def merge(repo, ask):
    repo.merge(pull(repo, ask), ask.by)
    return {"merged": True}


@route("GET", R + "/hooks", needs="admin")
def hooks(repo, _):
    return Listing(repo.hooks)


@route("POST", R + "/hooks", needs="admin", status=201)
def create_hook(repo, ask):
    config = ask.body["config"]
    if any(hook["config"]["url"] == config["url"] for hook in repo.hooks):
        raise Refusal(422, "Validation Failed: Hook already exists on this repository")
    repo.hooks.append({**ask.body, "id": next_id(), "_secret": config.pop("secret")})
    return repo.hooks[-1]
